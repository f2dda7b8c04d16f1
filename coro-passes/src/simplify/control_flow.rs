//! CFG simplification: folds decided branches, drops needless handlers and parameters, merges blocks that follow one
//! another, and bypasses empty ones.

use coro_ir::cfg::Cfg;
use coro_ir::{BinaryOp, Block, Body, Const, Edge, Module, Op, SecondaryMap, Value, ValueDef};

use super::{annotations, block_params};
use crate::analysis::evaluate;
use crate::analysis::kept_cfg::KeptCfg;
use crate::analysis::operands::is_lifetime_marker;
use crate::analysis::walk::BlockSet;
use crate::edit::{drop_handler, make_jump, remove_unreachable};

/// Each round can decide branches for the next. Later runs of the pass get whatever is left.
const MAX_ROUNDS: usize = 8;
/// Each edge into a block asks whether the block does anything, so only this many lifetime markers are passed over.
const MAX_SKIPPED_MARKERS: usize = 256;

pub(crate) fn run(module: &Module, body: &mut Body, cfg: &mut KeptCfg) -> bool {
    debug_assert!(cfg.describes(body));
    let mut changed = false;
    if body.blocks.len() == 1 {
        return false;
    }
    for round in 0..MAX_ROUNDS {
        let folded = fold_terminators(module, body);
        if folded != Folded::Nothing {
            *cfg = remove_unreachable(body);
        }
        if round > 0 && folded != Folded::Terminators {
            break;
        }
        let mut progress = block_params::remove_redundant(body, cfg);
        if merge_chains(body, cfg) {
            (progress, *cfg) = (true, remove_unreachable(body));
        }
        if progress {
            body.resolve_aliases();
        }
        if skip_empty_blocks(body, cfg) {
            (progress, *cfg) = (true, remove_unreachable(body));
        }
        changed |= folded == Folded::Terminators || progress;
        if !progress {
            break;
        }
    }
    changed
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Folded {
    Nothing,
    /// Only a switch's edges were dropped or a branch's swapped, which gives no pass more to do.
    Edges,
    Terminators,
}

/// The instructions of a block that may do something.
fn work(body: &Body, block: Block) -> impl Iterator<Item = &coro_ir::InstData> {
    let insts = body[block].insts.iter().map(|&inst| &body[inst]).enumerate();
    let is_skipped = |index, data| index < MAX_SKIPPED_MARKERS && is_lifetime_marker(data);
    insts.filter_map(move |(index, data)| (!is_skipped(index, data)).then_some(data))
}

/// Whether entering the block is undefined behaviour.
fn is_dead_end(body: &Body, block: Block) -> bool {
    body[body.terminator(block)].op == Op::Unreachable && work(body, block).nth(1).is_none()
}

/// Whether a landing pad only sends its exception on.
fn is_idle_pad(body: &Body, pad: Block) -> bool {
    let mut insts = work(body, pad);
    let (Some(landing), Some(last), None) = (insts.next(), insts.next(), insts.next()) else {
        return false;
    };
    if !matches!(&landing.op, Op::LandingPad(pad) if pad.clauses.is_empty()) {
        return false;
    }
    let (rethrow, edge) = match &last.edges[..] {
        [edge] => (work(body, edge.block).next().unwrap_or(last), Some(edge)),
        _ => (last, None),
    };
    let source = |value: Value| {
        let passed = edge.and_then(|edge| {
            Some(edge.args[body[edge.block].params.iter().position(|&param| param == value)?])
        });
        passed.unwrap_or(value)
    };
    rethrow.op == Op::Rethrow && source(rethrow.args[0]) == landing.results[0]
}

fn fold_terminators(module: &Module, body: &mut Body) -> Folded {
    let mut folded = Folded::Nothing;
    for block in body.blocks.keys() {
        let Some(&inst) = body[block].insts.last() else { continue };
        let data = &body[inst];
        if data.has_handler() {
            if !module.effects(body, inst).may_unwind()
                || is_idle_pad(body, data.edges[Edge::UNWIND].block)
            {
                drop_handler(body, block);
                folded = Folded::Terminators;
            }
        } else if matches!(data.op, Op::Branch | Op::Switch(_)) {
            if let Some(edge) = only_edge(body, data) {
                make_jump(body, inst, edge.clone());
                folded = Folded::Terminators;
            } else if prune_switch(body, inst) || drop_negation(body, inst) {
                folded = folded.max(Folded::Edges);
            }
        }
    }
    folded
}

/// The edge of a branch or switch that any defined run takes.
fn only_edge<'a>(body: &Body, data: &'a coro_ir::InstData) -> Option<&'a Edge> {
    match body.as_const(data.args[0]) {
        Some(Const::Bits(bits)) => return Some(&data.edges[evaluate::taken_edge(&data.op, bits)]),
        Some(Const::Undef | Const::Poison) => return data.edges.last(),
        _ => {}
    }
    let mut possible = data.edges.iter().filter(|edge| !is_dead_end(body, edge.block));
    let Some(first) = possible.next() else { return data.edges.last() };
    possible.all(|edge| edge == first).then_some(first)
}

/// Turns a branch on `not x` into one on `x` with its edges swapped. GVN cannot do this, because it must keep the
/// graph as it is.
fn drop_negation(body: &mut Body, inst: coro_ir::Inst) -> bool {
    let negation = body.defining_inst(body[inst].args[0]).filter(|data| {
        data.op == Op::Binary(BinaryOp::Xor) && body.as_bits(data.args[1]) == Some(1)
    });
    let (Op::Branch, Some(negated)) = (&body[inst].op, negation.map(|data| data.args[0])) else {
        return false;
    };
    annotations::copy(body, body[inst].args[0], negated);
    body[inst].args[0] = negated;
    body[inst].edges.swap(0, 1);
    true
}

/// Lets the last case stand in for a default that cannot be taken, and drops the cases that equal the default.
fn prune_switch(body: &mut Body, inst: coro_ir::Inst) -> bool {
    let data = &body[inst];
    let Op::Switch(cases) = &data.op else { return false };
    let Some(default) = data.edges.iter().rfind(|edge| !is_dead_end(body, edge.block)) else {
        return false;
    };
    let is_kept = |edge: &Edge| edge != default && !is_dead_end(body, edge.block);
    if data.edges[..cases.len()].iter().all(is_kept) {
        return false;
    }
    let (cases, mut edges): (Vec<u128>, Vec<Edge>) = cases
        .iter()
        .copied()
        .zip(data.edges.iter().cloned())
        .filter(|(_, edge)| is_kept(edge))
        .unzip();
    edges.push(default.clone());
    (body[inst].op, body[inst].edges) = (Op::Switch(cases.into()), edges);
    true
}

/// Appends to a block that ends in a jump the block that only it leads to.
fn merge_chains(body: &mut Body, cfg: &Cfg) -> bool {
    let mut changed = false;
    for &block in cfg.order() {
        while let Some(&jump) = body[block].insts.last().filter(|&&inst| body[inst].op == Op::Jump)
        {
            let next = body[jump].edges[0].block;
            if cfg.incoming(next).len() != 1 || next == block {
                break;
            }
            let merged = std::mem::take(&mut body[next]);
            for (position, &param) in merged.params.iter().enumerate() {
                body.replace(param, body[jump].edges[0].args[position]);
            }
            body[block].insts.pop();
            body[block].insts.extend(merged.insts);
            changed = true;
        }
    }
    changed
}

/// Points edges past blocks that only jump on.
fn skip_empty_blocks(body: &mut Body, cfg: &Cfg) -> bool {
    let mut empty = BlockSet::default();
    for &block in &cfg.order()[1..] {
        if matches!(body[block].insts[..], [only] if body[only].op == Op::Jump) {
            empty.insert(block);
        }
    }
    if empty.members().is_empty() {
        return false;
    }
    let mut is_used_elsewhere = SecondaryMap::<Block, bool>::new();
    if empty.members().iter().any(|&block| !body[block].params.is_empty()) {
        for &block in cfg.order() {
            for value in body[block].insts.iter().flat_map(|&inst| body[inst].uses()) {
                if let ValueDef::Param(home) = body.values[value].def {
                    is_used_elsewhere[home] |= home != block;
                }
            }
        }
    }
    let mut changed = false;
    let mut positions = SecondaryMap::<Value, usize>::new();
    // Later blocks go first, so that a chain is skipped in one step.
    for &block in empty.members().iter().rev().filter(|&&block| !is_used_elsewhere[block]) {
        let onward = body.edges(block)[0].clone();
        if onward.block == block
            || (empty.contains(onward.block) && cfg.position(onward.block) < cfg.position(block))
        {
            continue;
        }
        for (position, &param) in body[block].params.iter().enumerate() {
            positions[param] = position;
        }
        for &id in cfg.incoming(block) {
            let from = &body[body.terminator(id.from)];
            // A call's results need a block that only its normal edge leads to.
            if !from.results.is_empty() {
                continue;
            }
            let passed = |&value: &Value| match body.values[value].def == ValueDef::Param(block) {
                true => from.edges[id.index].args[positions[value]],
                false => value,
            };
            *body.edge_mut(id) =
                Edge { block: onward.block, args: onward.args.iter().map(passed).collect() };
            changed = true;
        }
    }
    changed
}
