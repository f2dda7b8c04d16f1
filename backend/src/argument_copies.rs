//! Gives a call its own copy of each argument that has many other uses.
//!
//! An argument has to be in one particular register. regalloc2 splits a value's live range wherever that conflicts with a
//! call, and after two splits it moves the value in and out of a register at every use. A frame's address, which lasts
//! throughout a resume function, always ends up so. With the constraint on a copy, the value can stay in one saved register.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, InstBuilder, Value, types};

/// With fewer uses, the copies cost more than the moves that they save.
const MIN_USES: u32 = 6;

/// This has to run after Cranelift's optimiser, which would see through the copies. Each is an addition of zero.
pub(crate) fn copy_arguments(function: &mut Function) {
    let mut uses = SecondaryMap::<Value, u32>::with_capacity(function.dfg.num_values());
    for inst in function.layout.blocks().flat_map(|block| function.layout.block_insts(block)) {
        for value in function.dfg.inst_values(inst) {
            uses[value] += 1;
        }
    }
    let mut cursor = FuncCursor::new(function);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            if !cursor.func.dfg.insts[inst].opcode().is_call() {
                continue;
            }
            cursor.set_srcloc(cursor.func.srcloc(inst));
            for position in 0..cursor.func.dfg.inst_args(inst).len() {
                let value = cursor.func.dfg.inst_args(inst)[position];
                if uses[value] >= MIN_USES && cursor.func.dfg.value_type(value) == types::I64 {
                    cursor.func.dfg.inst_args_mut(inst)[position] =
                        cursor.ins().iadd_imm_s(value, 0);
                }
            }
        }
    }
}
