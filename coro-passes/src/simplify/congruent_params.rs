//! Merges the parameters of a block that are always equal, each of which would take a register.
//!
//! ```text
//!   jump top(%a, %a)            jump top(%a)
//! top(%x, %y):           ─►   top(%x):
//!   jump top(%y, %x)            jump top(%x)
//! ```
//!
//! **Algorithm and state.** Partition refinement, after Alpern, Wegman and Zadeck. A block's parameters of one type start in
//! one class, which is named after its first member. Each sweep splits the classes by the classes of their members' arguments.
//! Any other value is a class of its own. Before the first sweep each `coro.frame` is dropped, since it hides that a handle equals its pointer.
//!
//! **Invariant and soundness.** At the fixed point, every edge passes two members of a class the same value, or two
//! parameters that share a class. By induction on the edges that a run has taken, those are equal. To look through a
//! `coro.frame` and keep it would be wrong: memory can be reused, so an equal pointer may be another coroutine's handle.
//!
//! **Bound.** After [`MAX_SWEEPS`] nothing is merged.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Intrinsic, SecondaryMap, Value, Values, dense_map};
use rustc_hash::FxHashMap;

use super::block_params;
use crate::edit::rewrite_insts;

/// Each level of nested loops can take one more sweep. This keeps the time linear.
const MAX_SWEEPS: usize = 12;

/// Each parameter's class.
type Classes = SecondaryMap<Value, Option<Value>>;

pub(super) fn run(body: &mut Body, cfg: &Cfg) {
    let has_several = |&block: &Block| body[block].params.len() > 1;
    let blocks: Vec<Block> = cfg.order()[1..].iter().copied().filter(has_several).collect();
    if blocks.is_empty() {
        return;
    }
    drop_frame_tags(body);
    let mut classes: Classes = dense_map(body.values.len());
    for &block in &blocks {
        let mut first_of_type = FxHashMap::default();
        for &param in &body[block].params {
            classes[param] = Some(*first_of_type.entry(body.ty(param)).or_insert(param));
        }
    }
    let mut sweeps = 0;
    while blocks.iter().filter(|&&block| refine(body, cfg, block, &mut classes)).count() > 0 {
        sweeps += 1;
        if sweeps == MAX_SWEEPS {
            return;
        }
    }
    for &block in &blocks {
        for param in body[block].params.clone() {
            body.replace(param, classes[param].unwrap_or(param));
        }
        block_params::retain(body, cfg, block, |_, param| classes[param] == Some(param));
    }
    body.resolve_aliases();
}

fn drop_frame_tags(body: &mut Body) {
    if !body.live_insts().any(|inst| body[inst].is(Intrinsic::CoroFrame)) {
        return;
    }
    rewrite_insts(body, |out, inst| match out.body[inst].is(Intrinsic::CoroFrame) {
        true => out.stand_for(inst, out.body[inst].args[0]),
        false => out.keep(inst),
    });
    body.resolve_aliases();
}

/// Splits the classes of the block's parameters by their arguments, and says whether any changed.
fn refine(body: &Body, cfg: &Cfg, block: Block, classes: &mut Classes) -> bool {
    let class_of = |value: Value| classes[value].unwrap_or(value);
    let params = &body[block].params;
    if params.iter().all(|&param| class_of(param) == param) {
        return false;
    }
    let mut first_alike = FxHashMap::<Values, Value>::default();
    let refined = |(position, &param): (usize, &Value)| {
        let passed = cfg.incoming(block).iter().map(|&edge| body.edge(edge).args[position]);
        *first_alike.entry(passed.chain([param]).map(class_of).collect()).or_insert(param)
    };
    let refined: Values = params.iter().enumerate().map(refined).collect();
    let mut is_split = false;
    for (&param, class) in params.iter().zip(refined) {
        is_split |= classes[param].replace(class) != Some(class);
    }
    is_split
}
