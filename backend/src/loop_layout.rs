//! Keeps each loop's code together, so that going round it takes one jump.
//!
//! Cranelift lays out a branch's second destination first, and puts the moves for an edge right behind the
//! branch. Left alone, that puts the way out of a `for` loop, and all that follows it, inside the loop.

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{BlockArg, Function, Inst, InstBuilder, InstructionData};

use crate::insts::negation;

/// Makes the more deeply nested destination the second of each branch. This has to run before Cranelift's
/// optimiser, which hoists nothing from the blocks of a loop that it visits after the loop's exit.
pub(crate) fn arrange(context: &mut Context) {
    if !branches_back(&context.func) {
        return;
    }
    context.flowgraph();
    context.compute_loop_analysis();
    let Context { func: function, cfg, loop_analysis: loops, .. } = context;
    let branches: Vec<Inst> =
        function.layout.blocks().filter_map(|block| function.layout.last_inst(block)).collect();
    for branch in branches {
        let InstructionData::Brif { blocks, .. } = function.dfg.insts[branch] else { continue };
        let targets = blocks.map(|call| call.block(&function.dfg.value_lists));
        let [first, second] = targets.map(|block| loops.loop_level(block).level());
        if first == second {
            continue;
        }
        if first > second {
            invert_branch(function, branch);
        }
        if cfg.pred_iter(targets[usize::from(first > second)]).nth(1).is_some() {
            split_first_edge(function, branch);
        }
    }
    context.cfg.clear();
    context.domtree.clear();
}

fn branches_back(function: &Function) -> bool {
    let mut seen = EntitySet::with_capacity(function.dfg.num_blocks());
    function.layout.blocks().any(|block| {
        seen.insert(block);
        function.block_successors(block).any(|next| seen.contains(next))
    })
}

fn invert_branch(function: &mut Function, branch: Inst) {
    let (condition, place) = (function.dfg.inst_args(branch)[0], function.srcloc(branch));
    let opposite =
        negation(&mut FuncCursor::new(function).at_inst(branch).with_srcloc(place), condition);
    if let InstructionData::Brif { arg, blocks, .. } = &mut function.dfg.insts[branch] {
        *arg = opposite;
        blocks.reverse();
    }
}

fn split_first_edge(function: &mut Function, branch: Inst) {
    let middle = function.dfg.make_block();
    let to_middle = function.dfg.block_call(middle, &[]);
    let InstructionData::Brif { blocks, .. } = &mut function.dfg.insts[branch] else { return };
    let onward = std::mem::replace(&mut blocks[0], to_middle);
    let target = onward.block(&function.dfg.value_lists);
    let args: Vec<BlockArg> = onward.args(&function.dfg.value_lists).collect();
    function.layout.append_block(middle);
    if function.layout.is_cold(target) {
        function.layout.set_cold(middle);
    }
    FuncCursor::new(function).at_bottom(middle).ins().jump(target, &args);
}
