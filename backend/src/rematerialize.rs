//! Makes constants and addresses anew near their uses, after Cranelift's optimiser has merged them.
//!
//! Its register allocator cannot do that, and would keep them across calls and loops in saved registers or on
//! the stack.

use coro_ir::dense_map;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value};
use smallvec::SmallVec;

/// A wider constant may take several instructions, and stays where the optimiser put it.
const MOST_CHEAP_BITS: u32 = 32;

fn is_cheap(data: &InstructionData) -> bool {
    match *data {
        InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => {
            imm.bits().unsigned_abs() >> MOST_CHEAP_BITS == 0
        }
        _ => matches!(data.opcode(), Opcode::SymbolValue | Opcode::StackAddr),
    }
}

pub(crate) fn rematerialize(function: &mut Function) {
    // A stretch is a run of instructions in one block that ends at a call.
    let mut stretch = 0u32;
    // For each cheap value, the last stretch that had it, and what it was called there.
    let mut latest = dense_map::<Value, Option<(u32, Value)>>(function.dfg.num_values());
    let mut next_block = function.layout.entry_block();
    while let Some(block) = next_block {
        stretch += 1;
        let mut next_inst = function.layout.first_inst(block);
        while let Some(inst) = next_inst {
            if is_cheap(&function.dfg.insts[inst]) {
                let value = function.dfg.first_result(inst);
                latest[value] = Some((stretch, value));
            }
            let mut operands: SmallVec<[Value; 8]> = function.dfg.inst_values(inst).collect();
            let mut is_changed = false;
            for operand in &mut operands {
                let near = match latest[*operand] {
                    Some((at, near)) if at == stretch => near,
                    _ => {
                        let Some(copy) = copy_before(function, *operand, inst) else { continue };
                        latest[*operand] = Some((stretch, copy));
                        copy
                    }
                };
                is_changed |= std::mem::replace(operand, near) != near;
            }
            if is_changed {
                function.dfg.overwrite_inst_values(inst, operands.into_iter());
            }
            stretch += u32::from(function.dfg.insts[inst].opcode().is_call());
            next_inst = function.layout.next_inst(inst);
        }
        next_block = function.layout.next_block(block);
    }
}

fn copy_before(function: &mut Function, value: Value, user: Inst) -> Option<Value> {
    let original =
        function.dfg.value_def(value).inst().filter(|&it| is_cheap(&function.dfg.insts[it]))?;
    let copy = function.dfg.clone_inst(original);
    function.layout.insert_inst(copy, user);
    function.set_srcloc(copy, function.srcloc(user));
    Some(function.dfg.first_result(copy))
}
