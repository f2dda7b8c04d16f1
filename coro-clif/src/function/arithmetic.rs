//! Constants, and the arithmetic that means the same in both IRs.

use coro_ir::{BinaryOp, CastOp, Const, FloatCond, IntCond, Op, Type, Value};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstructionData as Data, Opcode};

use super::Translator;
use crate::pointers;
use crate::types::{Refusal, ir_type};

impl Translator<'_, '_> {
    /// Gives false, and emits nothing, if the IR has no such instruction.
    pub(super) fn arithmetic(&mut self, inst: ir::Inst) -> Refusal<bool> {
        let &[result] = self.function.dfg.inst_results(inst) else { return Ok(false) };
        let translated = match self.constant(inst) {
            Some(bits) => {
                Some(self.builder.body.constant(self.type_of(result)?, Const::Bits(bits)))
            }
            None => self.scalar(inst, result)?,
        };
        self.values[result] = translated;
        Ok(translated.is_some())
    }

    fn constant(&self, inst: ir::Inst) -> Option<u128> {
        let dfg = &self.function.dfg;
        Some(match dfg.insts[inst] {
            Data::UnaryImm { imm, .. } => (imm.bits() as u64).into(),
            Data::UnaryIeee16 { imm, .. } => imm.bits().into(),
            Data::UnaryIeee32 { imm, .. } => imm.bits().into(),
            Data::UnaryIeee64 { imm, .. } => imm.bits().into(),
            Data::UnaryConst { constant_handle, .. } => {
                let bytes = dfg.constants.get(constant_handle).iter().rev();
                bytes.fold(0, |bits, &byte| bits << 8 | u128::from(byte))
            }
            _ => return None,
        })
    }

    fn scalar(&mut self, inst: ir::Inst, result: ir::Value) -> Refusal<Option<Value>> {
        let dfg = &self.function.dfg;
        let ty = ir_type(dfg.value_type(result))?;
        let Some(&first) = dfg.inst_args(inst).first() else { return Ok(None) };
        let from = ir_type(dfg.value_type(first))?;
        let is_native_float = matches!(from, Type::F32 | Type::F64);
        if let Some((base, offset)) = pointers::offset_of(self.function, inst)
            && self.is_address(result)
        {
            let operands =
                [self.value_as(base, Type::Ptr), self.builder.body.int(Type::I64, offset)];
            return Ok(Some(self.builder.compute(Op::PtrAdd, &operands, None)));
        }
        Ok(match dfg.insts[inst] {
            Data::Binary { opcode, args } if from.is_int() => self.integer(opcode, ty, args),
            Data::Binary { opcode, args } if is_native_float => {
                float_operation(opcode).map(|op| self.binary(Op::Binary(op), ty, args))
            }
            Data::IntCompare { cond, args, .. } if from.is_int() => {
                // A comparison of addresses lets neither escape.
                let has_address = args.iter().any(|&arg| self.is_address(arg));
                let compared = if has_address { Type::Ptr } else { from };
                let holds = self.binary(Op::ICmp(int_condition(cond)), compared, args);
                Some(self.builder.cast(CastOp::ZExt, holds, ty))
            }
            Data::FloatCompare { cond, args, .. } if is_native_float => {
                let holds = self.binary(Op::FCmp(float_condition(cond)), from, args);
                Some(self.builder.cast(CastOp::ZExt, holds, ty))
            }
            Data::Ternary { opcode: Opcode::Select, args: [condition, a, b] } if ty.is_int() => {
                let ty = self.type_of(result)?;
                let operands =
                    [self.is_true(condition), self.value_as(a, ty), self.value_as(b, ty)];
                Some(self.builder.compute(Op::Select, &operands, None))
            }
            Data::Unary { opcode, arg } if from.is_int() && ty.is_int() => {
                let op = match opcode {
                    Opcode::Uextend => CastOp::ZExt,
                    Opcode::Sextend => CastOp::SExt,
                    Opcode::Ireduce => CastOp::Trunc,
                    _ => return Ok(None),
                };
                let value = self.value_as(arg, from);
                Some(self.builder.cast(op, value, ty))
            }
            _ => None,
        })
    }

    fn binary(&mut self, op: Op, ty: Type, args: [ir::Value; 2]) -> Value {
        let operands = args.map(|arg| self.value_as(arg, ty));
        self.builder.compute(op, &operands, None)
    }

    /// A shift or division is translated only with a constant that leaves it no edge case.
    fn integer(&mut self, opcode: Opcode, ty: Type, [a, b]: [ir::Value; 2]) -> Option<Value> {
        let constant = self.builder.body.as_bits(self.value(b));
        // The IR's widest division calls a library.
        let divides_safely = ty != Type::I128
            && constant.is_some_and(|divisor| divisor != 0 && divisor != ty.mask());
        let op = match opcode {
            Opcode::Iadd => BinaryOp::Add,
            Opcode::Isub => BinaryOp::Sub,
            Opcode::Imul => BinaryOp::Mul,
            Opcode::Band => BinaryOp::And,
            Opcode::Bor => BinaryOp::Or,
            Opcode::Bxor => BinaryOp::Xor,
            Opcode::Udiv if divides_safely => BinaryOp::UDiv,
            Opcode::Sdiv if divides_safely => BinaryOp::SDiv,
            Opcode::Urem if divides_safely => BinaryOp::URem,
            Opcode::Srem if divides_safely => BinaryOp::SRem,
            Opcode::Ishl => return Some(self.shift(BinaryOp::Shl, ty, a, constant?)),
            Opcode::Ushr => return Some(self.shift(BinaryOp::LShr, ty, a, constant?)),
            Opcode::Sshr => return Some(self.shift(BinaryOp::AShr, ty, a, constant?)),
            _ => return None,
        };
        Some(self.binary(Op::Binary(op), ty, [a, b]))
    }

    fn shift(&mut self, op: BinaryOp, ty: Type, value: ir::Value, by: u128) -> Value {
        let by = self.builder.body.constant(ty, Const::Bits(by % u128::from(ty.bits())));
        let operands = [self.value_as(value, ty), by];
        self.builder.compute(Op::Binary(op), &operands, None)
    }
}

fn float_operation(opcode: Opcode) -> Option<BinaryOp> {
    match opcode {
        Opcode::Fadd => Some(BinaryOp::FAdd),
        Opcode::Fsub => Some(BinaryOp::FSub),
        Opcode::Fmul => Some(BinaryOp::FMul),
        Opcode::Fdiv => Some(BinaryOp::FDiv),
        _ => None,
    }
}

fn int_condition(cond: IntCC) -> IntCond {
    match cond {
        IntCC::Equal => IntCond::Eq,
        IntCC::NotEqual => IntCond::Ne,
        IntCC::UnsignedLessThan => IntCond::Ult,
        IntCC::UnsignedLessThanOrEqual => IntCond::Ule,
        IntCC::UnsignedGreaterThan => IntCond::Ugt,
        IntCC::UnsignedGreaterThanOrEqual => IntCond::Uge,
        IntCC::SignedLessThan => IntCond::Slt,
        IntCC::SignedLessThanOrEqual => IntCond::Sle,
        IntCC::SignedGreaterThan => IntCond::Sgt,
        IntCC::SignedGreaterThanOrEqual => IntCond::Sge,
    }
}

fn float_condition(cond: FloatCC) -> FloatCond {
    match cond {
        FloatCC::Ordered => FloatCond::Ord,
        FloatCC::Unordered => FloatCond::Uno,
        FloatCC::Equal => FloatCond::Oeq,
        FloatCC::NotEqual => FloatCond::Une,
        FloatCC::OrderedNotEqual => FloatCond::One,
        FloatCC::UnorderedOrEqual => FloatCond::Ueq,
        FloatCC::LessThan => FloatCond::Olt,
        FloatCC::LessThanOrEqual => FloatCond::Ole,
        FloatCC::GreaterThan => FloatCond::Ogt,
        FloatCC::GreaterThanOrEqual => FloatCond::Oge,
        FloatCC::UnorderedOrLessThan => FloatCond::Ult,
        FloatCC::UnorderedOrLessThanOrEqual => FloatCond::Ule,
        FloatCC::UnorderedOrGreaterThan => FloatCond::Ugt,
        FloatCC::UnorderedOrGreaterThanOrEqual => FloatCond::Uge,
    }
}
