//! Calls of the C library's `sqrt`. One instruction gives the same result, but for a negative operand it does not set `errno`.

use coro_ir::{FunctionHints, Inst, Type};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{BlockArg, InstBuilder};

use super::{Lowered, Lowering};
use crate::abi::machine_type;

impl Lowering<'_> {
    /// The function's name, if that is what this call is.
    pub(super) fn as_square_root(&self, call: Inst) -> Option<&'static str> {
        let (body, module) = (self.body, &self.program.module);
        let (callee, data) = (body.direct_callee(call)?, &body[call]);
        let (&[_, operand], &[result], []) = (&data.args[..], &data.results[..], &data.edges[..])
        else {
            return None;
        };
        let name = match (body.ty(operand), body.ty(result)) {
            (Type::F32, Type::F32) => "sqrtf",
            (Type::F64, Type::F64) => "sqrt",
            _ => return None,
        };
        let is_the_librarys = &*module[callee].name == name
            && !module[callee].is_defined()
            && !module.function(callee)?.hints.contains(FunctionHints::NO_BUILTIN);
        is_the_librarys.then_some(name)
    }

    pub(super) fn lower_square_root(&mut self, call: Inst, name: &'static str) -> Lowered {
        let data = &self.body[call];
        let (ty, operand) = (self.body.ty(data.args[1]), self.value(data.args[1]));
        let (done, slow) = (self.new_block(), self.new_block());
        self.cursor.func.layout.set_cold(slow);
        let (zero, root) = (self.constant(ty, 0), self.ins().sqrt(operand));
        let is_negative = self.ins().fcmp(FloatCC::LessThan, operand, zero);
        self.ins().brif(is_negative, slow, &[], done, &[BlockArg::Value(root)]);
        self.switch_to(slow);
        let root = self.call_library(name, &[(ty, operand)], ty)?;
        self.ins().jump(done, &[BlockArg::Value(root)]);
        self.switch_to(done);
        let root = self.add_param(done, machine_type(ty));
        self.define(&data.results, &[root]);
        Ok(())
    }
}
