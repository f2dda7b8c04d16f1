//! Keeps the calling convention's register constraints off the values that are live across a call.
//!
//! A parameter, an argument or a result has to be in one particular register, which calls overwrite. regalloc2 splits a live
//! range at each such conflict, and after two splits it moves the value in and out of a register at every use. A frame's
//! address, which lasts throughout a resume function, always ends up so. With each constraint on a copy, the value stays in one
//! saved register.
//!
//! **Algorithm and state.** Instructions are numbered in reverse postorder, so a definition comes before all that it
//! dominates. Each point has a *horizon*: a value that is defined before it may have met a call on its way to that point. A call
//! moves the horizon to itself. A block starts with the latest of its predecessors', but no later than the end of its immediate
//! dominator, since what is defined after that cannot be used in the block.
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
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value, types};
use smallvec::SmallVec;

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
    let mut copies = SecondaryMap::<Value, Option<Value>>::new();
    let mut cursor = FuncCursor::new(function);
    for &block in &order {
        // The values that have arrived in a fixed register since the last call.
        let mut arrived = SmallVec::<[Value; 8]>::new();
        let is_call = |inst: Inst| cursor.func.dfg.insts[inst].opcode().is_call();
        if block == order[0] || cfg.pred_iter(block).any(|from| is_call(from.inst)) {
            arrived.extend_from_slice(cursor.func.dfg.block_params(block));
        }
        cursor.goto_top(block);
        while let Some(inst) = cursor.next_inst() {
            let opcode = cursor.func.dfg.insts[inst].opcode();
            cursor.set_srcloc(cursor.func.srcloc(inst));
            if has_fixed_operands(opcode) {
                for position in 0..cursor.func.dfg.inst_args(inst).len() {
                    let value = cursor.func.dfg.inst_args(inst)[position];
                    if needs_copies(value) && !arrived.contains(&value) {
                        let source = copies[value].unwrap_or(value);
                        cursor.func.dfg.inst_args_mut(inst)[position] = copy(&mut cursor, source);
                    }
                }
            }
            if !copies.is_empty() {
                cursor.func.dfg.map_inst_values(inst, |value| copies[value].unwrap_or(value));
            }
            if opcode.is_call() || opcode.is_terminator() {
                for value in arrived.drain(..).filter(|&value| needs_copies(value)) {
                    copies[value] = Some(copy(&mut cursor, value));
                }
                arrived.extend_from_slice(cursor.func.dfg.inst_results(inst));
            }
        }
    }
}

fn has_fixed_operands(opcode: Opcode) -> bool {
    opcode.is_call() || opcode.is_return()
}

#[derive(Clone, Copy, Default)]
struct Life {
    defined_at: u32,
    uses: u8,
    /// It is set only for the integers that fill a register or half of one.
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
