//! The loop vectoriser, which works on Cranelift's IR just before its optimiser.
//!
//! **Algorithm.** `analysis` takes a loop of one block apart into invariant values, affine ones, and varying ones, which
//! can be computed lane by lane. `emit` puts a second loop in front of it, which does as many iterations as fill whole
//! 128-bit vectors. The scalar loop stays as it is, and does the rest.
//!
//! ```text
//! count:   %n = the iterations that are sure to be followed by another, rounded down to whole vectors
//! check:   no extended index wraps in %n iterations, and no store is near another access    ─► else scalar(start)
//! vector:  %n / lanes times
//! scalar(start + %n * stride)
//! ```
//!
//! **State.** The [`analysis::Plan`] of one loop.
//!
//! **Invariant.** The scalar loop is entered with the parameters and the memory that it would have had after `%n`
//! iterations. It then runs at least once, so every value that is used after it comes from there.
//!
//! **Soundness.** Only accesses that cannot trap are taken, and all step by their own size. A vector iteration reorders two
//! of them only if they belong to different scalar iterations less than a vector apart, and the checks rule out that those
//! overlap. Only integers are reduced, for which the order makes no difference. Nothing is assumed that is not checked.
//!
//! **Bound.** A loop has a bounded size, and so the time and code for each are constant.

mod analysis;
mod emit;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst};
use cranelift_codegen::packed_option::PackedOption;

/// The width that every processor of both targets has.
const VECTOR_BYTES: i64 = 16;

pub(crate) fn vectorize(function: &mut Function) {
    let plans: Vec<_> =
        function.layout.blocks().filter_map(|block| analysis::plan(function, block)).collect();
    if plans.is_empty() {
        return;
    }
    let branches: Vec<(Block, Inst)> = function
        .layout
        .blocks()
        .filter_map(|block| Some((block, function.layout.last_inst(block)?)))
        .collect();
    let mut new_entries = SecondaryMap::<Block, PackedOption<Block>>::new();
    for plan in &plans {
        new_entries[plan.block] = emit::vector_loop(function, plan).into();
    }
    let dfg = &mut function.dfg;
    for (from, branch) in branches {
        for edge in dfg.insts[branch]
            .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
        {
            let to = edge.block(&dfg.value_lists);
            if let Some(entry) = new_entries[to].expand().filter(|_| to != from) {
                edge.set_block(entry, &mut dfg.value_lists);
            }
        }
    }
}
