//! What the passes over Cranelift's IR ask of an instruction.

use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Value,
};

/// Such accesses may be dropped, merged, forwarded and vectorised.
pub(crate) const PLAIN: MemFlagsData = MemFlagsData::new().with_notrap();

/// Whether it only computes a value.
pub(crate) fn is_pure(opcode: Opcode) -> bool {
    !(opcode.is_terminator()
        || opcode.can_trap()
        || opcode.can_load()
        || opcode.can_store()
        || opcode.is_call()
        || opcode.other_side_effects())
}

/// The immediate of the `iconst` that defines a value.
pub(crate) fn as_iconst(function: &Function, value: Value) -> Option<i64> {
    match function.dfg.insts[function.dfg.value_def(value).inst()?] {
        InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => Some(imm.bits()),
        _ => None,
    }
}

/// The opposite of a condition. A comparison is complemented here, because Cranelift does not fold `fcmp == 0`.
pub(crate) fn negation(cursor: &mut FuncCursor, condition: Value) -> Value {
    let dfg = &cursor.func.dfg;
    match dfg.value_def(condition).inst().map(|inst| dfg.insts[inst]) {
        Some(InstructionData::IntCompare { cond, args: [a, b], .. }) => {
            cursor.ins().icmp(cond.complement(), a, b)
        }
        Some(InstructionData::FloatCompare { cond, args: [a, b], .. }) => {
            cursor.ins().fcmp(cond.complement(), a, b)
        }
        _ => cursor.ins().icmp_imm_u(IntCC::Equal, condition, 0),
    }
}

pub(crate) struct Access {
    pub address: Value,
    pub offset: i32,
    pub flags: MemFlagsData,
    /// What is loaded or stored.
    pub value: Value,
    pub is_store: bool,
}

pub(crate) fn as_access(function: &Function, inst: Inst) -> Option<Access> {
    let dfg = &function.dfg;
    let (address, offset, flags, stored) = match dfg.insts[inst] {
        InstructionData::Load { opcode: Opcode::Load, arg, flags, offset } => {
            (arg, offset, flags, None)
        }
        InstructionData::Store { opcode: Opcode::Store, args, flags, offset } => {
            (args[1], offset, flags, Some(args[0]))
        }
        _ => return None,
    };
    let value = stored.unwrap_or_else(|| dfg.first_result(inst));
    let flags = dfg.mem_flags[flags];
    Some(Access { address, offset: offset.into(), flags, value, is_store: stored.is_some() })
}
