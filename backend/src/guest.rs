//! Gives a module's functions back as Cranelift's IR, for the user's own module to compile.
//!
//! They take nothing from an operating system: no machine code of ours, no unwind tables and no thread-local. What would
//! be a C function has the target's default convention.

use coro_clif::{External, Import, clif_signature};
use coro_ir::cfg::Cfg;
use coro_ir::{Body, Definition, Edge, Global, Loc, Module, Op, SecondaryMap, Symbol};
use cranelift_codegen::ir::{self, AliasRegionData, SourceLoc, UserExternalName, UserFuncName};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_module::{self as clif, DataDescription, FuncId, FuncOrDataId, ModuleRelocTarget};
use rustc_hash::FxHashMap;
use target_lexicon::Architecture;

use crate::program::{Program, Referent, Role};
use crate::{Error, Options, Target, lower, target};

/// What ties a module to the Cranelift module that it came from.
#[derive(Default)]
pub struct Origin {
    /// The user's names for symbols. The other definitions are private, and the other declarations the runtime's.
    pub imports: FxHashMap<Symbol, Import>,
    /// The definitions that the user has declared.
    pub functions: FxHashMap<Symbol, FuncId>,
    pub locations: FxHashMap<Loc, SourceLoc>,
    pub regions: FxHashMap<u32, AliasRegionData>,
    /// Takes an exception's two payloads, and throws it on.
    pub rethrow: Option<FuncId>,
}

/// What lowering needs of an [`Origin`].
pub(crate) struct Guest {
    pub call_conv: CallConv,
    pub names: SecondaryMap<Symbol, Option<Import>>,
    pub locations: FxHashMap<Loc, SourceLoc>,
    pub regions: FxHashMap<u32, AliasRegionData>,
    pub rethrow: Option<(Import, ir::Signature)>,
}

impl Guest {
    /// Also says whether a relative call reaches it.
    pub fn name(
        &self,
        referent: Referent,
        function: &mut ir::Function,
    ) -> (ir::ExternalName, bool) {
        let library = match referent {
            Referent::Symbol(symbol) if let Some(import) = &self.names[symbol] => {
                return (import.external.name_in(function), import.colocated);
            }
            Referent::Library("memcpy") => ir::LibCall::Memcpy,
            Referent::Library("memmove") => ir::LibCall::Memmove,
            Referent::Library("memset") => ir::LibCall::Memset,
            _ => unreachable!("nothing in Cranelift's IR is lowered to {referent:?}"),
        };
        (ir::ExternalName::LibCall(library), false)
    }
}

/// The IR's addresses have 64 bits, its bytes are little-endian, and its atomics need to know the processor.
pub fn check_isa(isa: &dyn TargetIsa) -> Result<Target, Error> {
    match isa.triple().architecture {
        _ if isa.pointer_bits() != 64 => None,
        Architecture::X86_64 | Architecture::X86_64h => Some(Target::X86_64),
        Architecture::Aarch64(_) if isa.endianness() == ir::Endianness::Little => {
            Some(Target::Aarch64)
        }
        _ => None,
    }
    .ok_or_else(|| {
        Error::new(format!(
            "unsupported target `{}`: coroutines need x86-64 or AArch64",
            isa.triple()
        ))
    })
}

/// Declares the private functions and the runtime's in `into`, defines the private data there, and gives the body of
/// every function.
pub fn functions(
    mut module: Module,
    origin: Origin,
    into: &mut dyn clif::Module,
) -> Result<Vec<(FuncId, ir::Function)>, Error> {
    let (target, call_conv) = (check_isa(into.isa())?, into.isa().default_call_conv());
    if origin.rethrow.is_none() {
        for symbol in module.bodies().map(|(symbol, _)| symbol).collect::<Vec<_>>() {
            let body = module.function_mut(symbol).and_then(|function| function.body.as_mut());
            drop_cleanups(body.expect("it has a body"));
        }
    }
    let isa = target::with_our_settings(into.isa(), &Options::default())?;
    let mut program = Program::new(module, target, isa, &[]);
    let (mut names, mut ids, mut globals) = (SecondaryMap::new(), Vec::new(), Vec::new());
    for (symbol, data) in program.module.symbols() {
        let (role, stated) = (program.roles[symbol], origin.imports.get(&symbol));
        let id = match (&data.definition, role, origin.functions.get(&symbol)) {
            (_, Role::Unused, _) => continue,
            (_, _, Some(&id)) => Some(FuncOrDataId::Func(id)),
            (Definition::Function(function), Role::Defined, _) => {
                let signature = clif_signature(&function.signature, call_conv);
                Some(FuncOrDataId::Func(into.declare_anonymous_function(&signature)?))
            }
            (Definition::Function(function), _, _) if stated.is_none() => {
                let signature = clif_signature(&function.signature, call_conv);
                Some(FuncOrDataId::Func(into.declare_function(
                    &data.name,
                    clif::Linkage::Import,
                    &signature,
                )?))
            }
            (Definition::Global(global), Role::Defined, _) => {
                Some(FuncOrDataId::Data(into.declare_anonymous_data(!global.constant, false)?))
            }
            _ => None,
        };
        names[symbol] = stated.cloned().or(id.map(|id| import_of(into, id)));
        match id.filter(|_| role == Role::Defined) {
            Some(FuncOrDataId::Func(id)) => ids.push((symbol, id)),
            Some(FuncOrDataId::Data(id)) => globals.push((symbol, id)),
            None => {}
        }
    }
    for (symbol, id) in globals {
        into.define_data(
            id,
            &describe(program.module.global(symbol).expect("it is a global"), &names),
        )?;
    }
    let rethrow = origin.rethrow.map(|id| {
        (
            import_of(into, FuncOrDataId::Func(id)),
            into.declarations().get_function_decl(id).signature.clone(),
        )
    });
    let Origin { locations, regions, .. } = origin;
    program.guest = Some(Guest { call_conv, names, locations, regions, rethrow });
    let lower = |(symbol, id): (Symbol, FuncId)| {
        let mut function = ir::Function::new();
        // The module has no name for a private function, so a listing or an error takes it from here.
        function.name = match origin.functions.contains_key(&symbol) {
            true => UserFuncName::user(FUNCTIONS, id.as_u32()),
            false => UserFuncName::testcase(&*program.module[symbol].name),
        };
        // Locations are kept as offsets from the first, and an offset of -1 would read as none.
        function.params.ensure_base_srcloc(SourceLoc::new(0));
        lower::lower(&program, symbol, &mut function)?;
        Ok((id, function))
    };
    ids.into_iter().map(lower).collect()
}

/// A table of the compiler's own, such as a routine's.
fn describe(global: &Global, names: &SecondaryMap<Symbol, Option<Import>>) -> DataDescription {
    let contents = global.initializer.as_ref().expect("the global is defined");
    let (mut description, mut bytes) = (DataDescription::new(), contents.bytes.clone());
    bytes.resize(global.size as usize, 0);
    description.set_align(global.align);
    description.define(bytes.into());
    for to in &contents.relocations {
        let Some(Import { external: External::User(name), .. }) = &names[to.symbol] else {
            unreachable!("a table refers only to what the module defines");
        };
        let target =
            description.import_global_value(ModuleRelocTarget::user(name.namespace, name.index));
        description.write_data_addr(to.offset as u32, target, to.addend);
    }
    description
}

/// The namespaces of cranelift-module's names.
const FUNCTIONS: u32 = 0;
const DATA: u32 = 1;

/// How cranelift-module itself would refer to it.
fn import_of(module: &dyn clif::Module, id: FuncOrDataId) -> Import {
    let declarations = module.declarations();
    let (namespace, index, linkage) = match id {
        FuncOrDataId::Func(id) => {
            (FUNCTIONS, id.as_u32(), declarations.get_function_decl(id).linkage)
        }
        FuncOrDataId::Data(id) => (DATA, id.as_u32(), declarations.get_data_decl(id).linkage),
    };
    let external = External::User(UserExternalName::new(namespace, index));
    Import { external, colocated: linkage.is_final() }
}

/// Removes the landing pads that only clean up. With no way to throw an exception on, nothing can enter them.
fn drop_cleanups(body: &mut Body) {
    for block in body.live_blocks().collect::<Vec<_>>() {
        let call = body.terminator(block);
        let pad = body[call].has_handler().then(|| body[call].edges[Edge::UNWIND].block);
        let landing = pad.map(|pad| &body[body[pad].insts[0]].op);
        if matches!(landing, Some(Op::LandingPad(pad)) if pad.clauses.is_empty()) {
            let mut edges = std::mem::take(&mut body[call].edges);
            edges.truncate(Edge::UNWIND);
            body.terminate(block, Op::Jump, &[], edges, body[call].loc);
        }
    }
    body.remove_unreachable_blocks(&Cfg::new(body));
}
