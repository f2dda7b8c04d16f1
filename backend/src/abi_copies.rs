//! Keeps the calling convention's register constraints off the values that are live across a call.
//!
//! A parameter, an argument or a result has to be in one particular register, which calls overwrite. regalloc2 splits a live
//! range at each such conflict, and after two splits it moves the value in and out of a register at every use. A frame's
//! address, which lasts throughout a resume function, always ends up so. With each constraint on a copy, the value stays in one
//! saved register.
//!
//! ```text
//! block0(v0):        ─►  block0(v0):
//!     call f(v0)             v1 = copy v0; call f(v0)
//!     call g(v0)             v2 = copy v1; call g(v2)
//!     return v0              v3 = copy v1; return v3
//! ```
//!
//! **Algorithm and state.** Instructions are numbered in reverse postorder, so a definition comes before all that it
//! dominates. Each point has a *horizon*: a value that is defined before the horizon may have met a call on its way to the
//! point. A call moves the horizon to itself. A block starts with the latest of its predecessors' horizons, but no later
//! than the end of its immediate dominator, since what is defined after that cannot be used in the block.
//!
//! **Soundness.** The horizons only choose where copies go. A copy of a definition is put in the same block, and only later
//! instructions are given it.
//!
//! **Bound.** A fixed number of scans.

use coro_ir::dense_map;
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function, Inst, Value, types};

use crate::target::Machine;

/// With fewer uses, regalloc2's own splits do as well.
const MIN_USES: u8 = 3;

/// This has to run after Cranelift's optimiser, which would see through the copies.
pub(crate) fn insert(context: &mut Context, machine: &Machine) {
    let Context { func: function, cfg, domtree: dominators, .. } = context;
    let copy = machine.opaque_copy;
    let order: Vec<Block> = dominators.cfg_rpo().copied().collect();
    let lives = lives(function, cfg, dominators, &order);
    let needs_copies = |value: Value| lives[value].crosses_call && lives[value].uses >= MIN_USES;
    if !lives.keys().any(needs_copies) {
        return;
    }
    // What later instructions use for a value that arrives in a fixed register. It is the value itself until the
    // next call or the end of its block.
    let mut stand_ins = dense_map::<Value, Option<Value>>(function.dfg.num_values());
    let mut arrived = Vec::new();
    let mut cursor = FuncCursor::new(function);
    for &block in &order {
        let is_call = |inst: Inst| cursor.func.dfg.insts[inst].opcode().is_call();
        if block == order[0] || cfg.pred_iter(block).any(|from| is_call(from.inst)) {
            for &param in cursor.func.dfg.block_params(block).iter().filter(|&&it| needs_copies(it))
            {
                stand_ins[param] = Some(param);
                arrived.push(param);
            }
        }
        cursor.goto_top(block);
        while let Some(inst) = cursor.next_inst() {
            let opcode = cursor.func.dfg.insts[inst].opcode();
            cursor.set_srcloc(cursor.func.srcloc(inst));
            if opcode.is_call() || opcode.is_return() {
                for position in 0..cursor.func.dfg.inst_args(inst).len() {
                    let value = cursor.func.dfg.inst_args(inst)[position];
                    if needs_copies(value) && stand_ins[value] != Some(value) {
                        let source = stand_ins[value].unwrap_or(value);
                        cursor.func.dfg.inst_args_mut(inst)[position] = copy(&mut cursor, source);
                    }
                }
            }
            cursor.func.dfg.map_inst_values(inst, |value| stand_ins[value].unwrap_or(value));
            if opcode.is_call() || opcode.is_terminator() {
                for value in arrived.drain(..) {
                    stand_ins[value] = Some(copy(&mut cursor, value));
                }
                for &result in
                    cursor.func.dfg.inst_results(inst).iter().filter(|&&it| needs_copies(it))
                {
                    stand_ins[result] = Some(result);
                    arrived.push(result);
                }
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Life {
    defined_at: u32,
    uses: u8,
    /// It is set only for `i32` and `i64`.
    crosses_call: bool,
}

fn lives(
    function: &Function,
    cfg: &ControlFlowGraph,
    dominators: &DominatorTree,
    order: &[Block],
) -> SecondaryMap<Value, Life> {
    #[derive(Clone, Copy, Default)]
    struct Exit {
        position: u32,
        horizon: u32,
    }
    let dfg = &function.dfg;
    let mut lives = dense_map::<Value, Life>(dfg.num_values());
    let mut exits = dense_map::<Block, Exit>(dfg.num_blocks());
    // The second scan sees the calls that come round a back edge.
    for _ in 0..2 {
        let (mut position, mut has_back_edge) = (0, false);
        for &block in order {
            let mut horizon = 0;
            for from in cfg.pred_iter(block) {
                horizon = horizon.max(exits[from.block].horizon);
                has_back_edge |= exits[from.block].position == 0;
            }
            horizon = horizon.min(dominators.idom(block).map_or(0, |it| exits[it].position));
            for &param in dfg.block_params(block) {
                lives[param] = Life { defined_at: position, ..Life::default() };
            }
            for inst in function.layout.block_insts(block) {
                position += 1;
                for value in dfg.inst_values(inst) {
                    let life = &mut lives[value];
                    life.uses = life.uses.saturating_add(1);
                    life.crosses_call |= life.defined_at < horizon
                        && matches!(dfg.value_type(value), types::I32 | types::I64);
                }
                if dfg.insts[inst].opcode().is_call() {
                    horizon = position;
                }
                for &result in dfg.inst_results(inst) {
                    lives[result] = Life { defined_at: position, ..Life::default() };
                }
            }
            exits[block] = Exit { position, horizon };
        }
        if !has_back_edge {
            break;
        }
    }
    lives
}
