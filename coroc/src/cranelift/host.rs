//! Defines the host's closures in the user's own module.

use std::collections::{HashMap, HashSet};

use coro_backend::cranelift_codegen::ir::{
    self, AbiParam, Function, InstBuilder, StackSlotData, StackSlotKind, UserFuncName, types,
};
use coro_backend::cranelift_module::{FuncId, FuncOrDataId, Linkage, Module};
use coro_clif::clif_type;
use coro_ir::Protocol;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use super::selection::Selection;
use crate::typed::{CELL_BYTES, HostFunction};
use crate::{Error, Host, Result};

#[derive(Default)]
pub(super) struct HostFunctions {
    /// Those that the module has not declared yet.
    waiting: Vec<HostFunction>,
    protocols: HashMap<String, Protocol>,
    defined: HashSet<String>,
    /// Those whose declarations have been reported as wrong.
    mismatched: HashSet<String>,
}

impl HostFunctions {
    pub fn add(&mut self, host: &Host) {
        for function in host.functions.iter().filter(|it| !self.defined.contains(&it.name)) {
            self.waiting.retain(|earlier| earlier.name != function.name);
            self.waiting.push(function.clone());
            self.protocols.remove(&function.name);
            self.protocols
                .extend(function.shape.protocol.clone().map(|it| (function.name.clone(), it)));
        }
    }

    pub fn protocol(&self, name: &str) -> Option<Protocol> {
        self.protocols.get(name).cloned()
    }

    /// For each function that is waiting, the declaration that it can define.
    ///
    /// A module cannot take a wrong declaration back. So after the first batch, that stops only those that use it.
    pub fn check(
        &mut self,
        selection: &Selection,
        module: &dyn Module,
    ) -> Result<Vec<Option<FuncId>>> {
        let is_used = |name: &str| matches!(module.get_name(name), Some(FuncOrDataId::Func(id)) if selection.refers_to(id));
        let mut ids = Vec::new();
        for function in &self.waiting {
            ids.push(match declaration_of(function, module) {
                Ok(id) => id,
                Err(error)
                    if self.mismatched.insert(function.name.clone()) || is_used(&function.name) =>
                {
                    return Err(error);
                }
                Err(_) => None,
            });
        }
        Ok(ids)
    }

    pub fn define(
        &mut self,
        ids: Vec<Option<FuncId>>,
        module: &mut dyn Module,
    ) -> Result<Vec<(FuncId, Function)>> {
        let mut defined = Vec::new();
        for (function, id) in std::mem::take(&mut self.waiting).into_iter().zip(ids) {
            let Some(id) = id else {
                self.waiting.push(function);
                continue;
            };
            let signature = module.declarations().get_function_decl(id).signature.clone();
            // An import cannot be defined, and this makes it a local function.
            let declared = module.declare_function(&function.name, Linkage::Local, &signature);
            declared.map_err(|error| Error::new(error.to_string()))?;
            let mut body =
                Function::with_name_signature(UserFuncName::user(0, id.as_u32()), signature);
            call_closure(&mut body, &function, module);
            defined.push((id, body));
            self.defined.insert(function.name.clone());
            // The code may run for as long as the process does.
            std::mem::forget(function);
        }
        Ok(defined)
    }
}

fn declaration_of(function: &HostFunction, module: &dyn Module) -> Result<Option<FuncId>> {
    let name = &function.name;
    let id = match module.get_name(name) {
        None => return Ok(None),
        Some(FuncOrDataId::Func(id)) => id,
        Some(FuncOrDataId::Data(_)) => {
            return Err(Error::new(format!(
                "`{name}` is data in the module, but a function in Rust"
            )));
        }
    };
    let declaration = module.declarations().get_function_decl(id);
    if declaration.linkage != Linkage::Import {
        return Err(Error::new(format!("`{name}` is the host's, so the module has to import it")));
    }
    if !may_be_jit(module) {
        let message = format!("`{name}` is a closure of this process, which only a JIT can call");
        return Err(Error::new(message).with_help("link an `extern \"C\"` function of that name"));
    }
    let agree = |ours: &[coro_ir::Type], theirs: &[AbiParam]| {
        theirs.iter().all(|it| it.purpose == ir::ArgumentPurpose::Normal)
            && ours.iter().map(|&ty| clif_type(ty)).eq(theirs.iter().map(|it| it.value_type))
    };
    let (ours, theirs) = (&function.shape, &declaration.signature);
    if !agree(&ours.params, &theirs.params) || !agree(&ours.results, &theirs.returns) {
        return Err(Error::new(format!(
            "`{name}` is `{theirs}` in the module, but `{ours}` in Rust"
        )));
    }
    Ok(Some(id))
}

/// A module does not say what kind it is, but a JIT's code is for this machine and is not position-independent.
fn may_be_jit(module: &dyn Module) -> bool {
    let (triple, host) = (module.isa().triple(), target_lexicon::Triple::host());
    !module.isa().flags().is_pic()
        && (triple.architecture, triple.operating_system)
            == (host.architecture, host.operating_system)
}

/// Puts the arguments in a row of cells, as [`HostFunction`]'s entry takes them.
fn call_closure(body: &mut Function, function: &HostFunction, module: &dyn Module) {
    let mut context = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(body, &mut context);
    let block = b.create_block();
    b.append_block_params_for_function_params(block);
    b.switch_to_block(block);
    let size = CELL_BYTES * function.shape.params.len().max(1) as u32;
    let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, size, CELL_BYTES.ilog2() as u8);
    let slot = b.create_sized_stack_slot(slot);
    for (position, &ty) in function.shape.params.iter().enumerate() {
        let mut value = b.block_params(block)[position];
        if ty == coro_ir::Type::I1 {
            // To Cranelift any byte but zero is true, and to Rust only one is.
            value = b.ins().icmp_imm_u(ir::condcodes::IntCC::NotEqual, value, 0);
        }
        b.ins().stack_store(types::I64, value, slot, (position as u32 * CELL_BYTES) as i32);
    }
    let [entry, closure] = [function.aborting_entry, function.closure_address()]
        .map(|address| b.ins().iconst(types::I64, address as i64));
    let (cells, mut signature) = (b.ins().stack_addr(types::I64, slot, 0), module.make_signature());
    signature.params = vec![AbiParam::new(types::I64); 2];
    let signature = b.import_signature(signature);
    b.ins().call_indirect(signature, entry, &[closure, cells]);
    let results = function.shape.results.iter();
    let results: Vec<_> =
        results.map(|&ty| b.ins().stack_load(types::I64, clif_type(ty), slot, 0)).collect();
    b.ins().return_(&results);
    b.seal_all_blocks();
    b.finalize(module.target_config());
}
