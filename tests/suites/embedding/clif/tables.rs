//! Cranelift's tables of call sites, which a collector or an unwinder reads as it walks the stack.

use std::cell::RefCell;
use std::collections::HashMap;

use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::{CompiledCode, Context, FinalizedMachExceptionHandler as Handler};
use cranelift_module::Module;

use super::Program;

#[derive(Clone)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "there is no unwinder"))]
pub struct CallSite {
    /// From the stack pointer up to the frame pointer. It is known only where there are roots or handlers.
    pub frame_size: usize,
    /// The places of the references, above the stack pointer.
    pub roots: Vec<usize>,
    /// Each handler's tag, unless it is the default, and its address.
    pub handlers: Vec<(Option<u32>, usize)>,
    /// The callee-saved registers that the function has saved, each with its place below the frame pointer.
    pub saved: Vec<(usize, usize)>,
}

thread_local!(static SITES: RefCell<HashMap<usize, CallSite>> = RefCell::default());

/// It is `None` outside compiled code.
pub fn site_at(return_address: usize) -> Option<CallSite> {
    SITES.with_borrow(|sites| sites.get(&return_address).cloned())
}

impl Program {
    /// Compiles a batch as a runtime with tables would: through `lower`.
    pub fn define_with_tables(&mut self, text: &str) {
        let mut compiled = Vec::new();
        for (id, function) in self.lower(text).unwrap_or_else(|error| panic!("{error}")).functions {
            let mut context = Context::for_function(function);
            self.module.define_function(id, &mut context).unwrap();
            compiled.push((id, context.take_compiled_code().unwrap()));
        }
        self.module.finalize_definitions().unwrap();
        for (id, code) in compiled {
            register(self.module.get_finalized_function(id) as usize, &code);
        }
    }
}

fn register(start: usize, code: &CompiledCode) {
    let (mut saved, mut depth) = (Vec::new(), 0);
    for (_, step) in &code.buffer.unwind_info {
        match *step {
            UnwindInst::DefineNewFrame { offset_downward_to_clobbers, .. } => {
                depth = offset_downward_to_clobbers
            }
            UnwindInst::SaveReg { clobber_offset, reg } => {
                saved.push((reg.hw_enc().into(), (depth - clobber_offset) as usize));
            }
            _ => {}
        }
    }
    for site in code.buffer.call_sites() {
        let map = code.buffer.user_stack_maps().iter().find(|map| map.0 == site.ret_addr);
        let handlers = site.exception_handlers.iter().map(|handler| match *handler {
            Handler::Tag(tag, offset) => (Some(tag.as_u32()), start + offset as usize),
            Handler::Default(offset) => (None, start + offset as usize),
            Handler::Context(_) => panic!("coroc refuses contexts"),
        });
        let entry = CallSite {
            frame_size: site.frame_offset.or(map.map(|map| map.1)).unwrap_or(0) as usize,
            roots: map
                .into_iter()
                .flat_map(|map| map.2.entries())
                .map(|(_, offset)| offset as usize)
                .collect(),
            handlers: handlers.collect(),
            saved: saved.clone(),
        };
        SITES.with_borrow_mut(|sites| sites.insert(start + site.ret_addr as usize, entry));
    }
}
