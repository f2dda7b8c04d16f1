//! The intrinsics that ask the processor about itself. Cranelift has none of them, so each is a stub.

use coro_ir::{InstData, Intrinsic, Type};
use cranelift_codegen::ir::{InstBuilder, types};

use super::{Lowered, Lowering, Values};
use crate::program::Referent;
use crate::target::Stub;

impl Lowering<'_> {
    pub(super) fn lower_query(&mut self, data: &InstData, intrinsic: Intrinsic) -> Lowered {
        if (self.machine.query)(intrinsic).is_none() {
            return Err(self.error(format!("this target has no `{intrinsic}`")));
        }
        let (body, stub) = (self.body, Referent::Stub(Stub::Query(intrinsic)));
        let arguments: Vec<_> = data.args.iter().map(|&it| (body.ty(it), self.value(it))).collect();
        let mut results = Values::new();
        if intrinsic == Intrinsic::X86Cpuid {
            for pair in self.call_routine(stub, &arguments, &[Type::I64; 2])? {
                let high = self.ins().ushr_imm_u(pair, 32);
                results.extend([pair, high].map(|word| self.ins().ireduce(types::I32, word)));
            }
        } else {
            let types: Vec<Type> = data.results.iter().map(|&result| body.ty(result)).collect();
            results = self.call_routine(stub, &arguments, &types)?;
        }
        self.define(&data.results, &results);
        Ok(())
    }
}
