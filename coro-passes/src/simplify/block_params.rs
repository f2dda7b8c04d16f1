//! Removes redundant block parameters, which are this IR's phi nodes.
//!
//! **Algorithm.** Optimistic copy propagation: sweeps in reverse postorder until nothing changes. Being optimistic, it
//! also finds parameters that only pass one value round a loop among themselves.
//!
//! **State.** For each parameter, its source: none yet, one value, or itself, which means several.
//!
//! **Invariant and soundness.** At the fixed point, every edge passes a parameter its source, or a parameter with that
//! source. So it always equals the source, whose definition is on every path to it.
//!
//! **Bound.** After [`MAX_SWEEPS`] the result is thrown away, and only parameters with one distinct argument are removed.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Const, SecondaryMap, Value, ValueDef, dense_map};

/// Each level of nested loops can take one more sweep. This keeps the time linear.
const MAX_SWEEPS: usize = 12;

/// Replaces each parameter that only ever takes one value with that value. The caller resolves the aliases.
pub(crate) fn remove_redundant(body: &mut Body, cfg: &Cfg) -> bool {
    let blocks: Vec<Block> =
        cfg.order()[1..].iter().copied().filter(|&block| !body[block].params.is_empty()).collect();
    if blocks.is_empty() {
        return false;
    }
    // None means that no value has reached the parameter yet, and itself means that several have.
    let mut sources = dense_map::<Value, Option<Value>>(body.values.len());
    let mut sweeps = 0;
    while sweep(body, cfg, &blocks, &mut sources) {
        sweeps += 1;
        if sweeps == MAX_SWEEPS {
            return remove_plainly_redundant(body, cfg, &blocks);
        }
    }
    let mut changed = false;
    for &block in &blocks {
        for param in body[block].params.clone() {
            let source =
                sources[param].unwrap_or_else(|| body.constant(body.ty(param), Const::Undef));
            changed |= source != param;
            body.replace(param, source);
        }
        retain(body, cfg, block, |body, param| {
            matches!(body.values[param].def, ValueDef::Param(_))
        });
    }
    changed
}

/// Whether any source changed.
fn sweep(
    body: &Body,
    cfg: &Cfg,
    blocks: &[Block],
    sources: &mut SecondaryMap<Value, Option<Value>>,
) -> bool {
    let mut changed = false;
    for &block in blocks {
        for (position, &param) in body[block].params.iter().enumerate() {
            if sources[param] == Some(param) {
                continue;
            }
            let source_of = |value: Value| match body.values[value].def {
                ValueDef::Param(home) if home != body.entry() => {
                    sources[value].filter(|_| value != param)
                }
                _ => Some(value),
            };
            let passed = cfg
                .incoming(block)
                .iter()
                .filter_map(|&edge| source_of(body.edge(edge).args[position]));
            let source = passed.reduce(|a, b| common(body, a, b).unwrap_or(param));
            changed |= std::mem::replace(&mut sources[param], source) != source;
        }
    }
    changed
}

/// One value that can stand for both. Undef may be replaced by a constant, but by no other value, whose definition
/// might not dominate the parameter.
fn common(body: &Body, a: Value, b: Value) -> Option<Value> {
    match (body.as_const(a), body.as_const(b)) {
        _ if a == b => Some(a),
        (Some(first), Some(second)) if first == second => {
            Some(if body.is_distinct_constant(b) { b } else { a })
        }
        (Some(Const::Poison), Some(_)) => Some(b),
        (Some(_), Some(Const::Undef | Const::Poison)) => Some(a),
        (Some(Const::Undef), Some(_)) => Some(b),
        _ => None,
    }
}

fn remove_plainly_redundant(body: &mut Body, cfg: &Cfg, blocks: &[Block]) -> bool {
    let mut changed = false;
    for &block in blocks.iter().rev().chain(blocks) {
        for (position, param) in body[block].params.clone().into_iter().enumerate() {
            let mut passed: Vec<Value> =
                cfg.incoming(block).iter().map(|&edge| body.edge(edge).args[position]).collect();
            for value in &mut passed {
                *value = body.resolve(*value);
            }
            passed.retain(|&value| value != param);
            passed.dedup();
            if let [only] = passed[..] {
                body.replace(param, only);
                changed = true;
            }
        }
        retain(body, cfg, block, |body, param| {
            matches!(body.values[param].def, ValueDef::Param(_))
        });
    }
    changed
}

/// Drops the parameters of a block that fail a test, with their arguments.
pub(crate) fn retain(
    body: &mut Body,
    cfg: &Cfg,
    block: Block,
    keep: impl Fn(&Body, Value) -> bool,
) -> bool {
    if body[block].params.iter().all(|&param| keep(body, param)) {
        return false;
    }
    let kept: Vec<bool> = body[block].params.iter().map(|&param| keep(body, param)).collect();
    let filter = |values: &mut coro_ir::Values| {
        let mut kept = kept.iter();
        values.retain(|_| kept.next() == Some(&true));
    };
    filter(&mut body[block].params);
    for &edge in cfg.incoming(block) {
        filter(&mut body.edge_mut(edge).args);
    }
    true
}
