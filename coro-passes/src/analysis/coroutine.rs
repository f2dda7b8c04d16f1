//! The landmarks of an unsplit coroutine: its `coro.begin`, its suspends, and the code that cannot rely on the frame.
//!
//! A suspend's *fork* is where the coroutine starts to count as suspended, and its *window* is the code from there to the
//! suspend. Each set of blocks here is plain reachability in the CFG, so it includes every block that some run could
//! reach that way.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Edge, Inst, Intrinsic, Op, SecondaryMap, Slot, Value, ValueDef};
use rustc_hash::FxHashMap;

use super::operands::is_lifetime_marker;
use super::pointers::slots_behind;
use super::walk::{BlockSet, Point, points, predecessors, successors_now};

pub(crate) struct Suspend {
    /// The block that the suspend ends.
    pub block: Block,
    /// Where the coroutine starts to count as suspended: its save, or else the suspend itself.
    pub fork: Point,
    /// The blocks on the way from the fork to the suspend, both of theirs included.
    pub window: Vec<Block>,
    pub is_final: bool,
}

/// The handle that is resumed next, if the block ends in a suspend that may transfer to another coroutine.
pub(crate) fn transfer_target(body: &Body, block: Block) -> Option<Value> {
    let last = &body[body.terminator(block)];
    let Op::Suspend { .. } = last.op else { return None };
    Some(last.args[1]).filter(|&target| body.as_bits(target) != Some(0))
}

/// Code is *exposed* when the coroutine may be running elsewhere, or be gone, while it runs: between a save
/// and its suspend, and from a suspended edge on.
#[derive(Default)]
pub(crate) struct Shape {
    pub begin: Option<(Point, Inst)>,
    pub suspends: Vec<Suspend>,
    /// The position of the first exposed instruction.
    exposed_from: SecondaryMap<Block, Option<usize>>,
}

impl Shape {
    pub fn new(body: &Body, cfg: &Cfg) -> Self {
        let mut shape = Self::default();
        let mut saves = FxHashMap::default();
        let mut window = BlockSet::default();
        for (point, inst) in points(body, cfg) {
            match body[inst].op {
                Op::Intrinsic(Intrinsic::CoroBegin) => shape.begin = Some((point, inst)),
                Op::Intrinsic(Intrinsic::CoroSave) => _ = saves.insert(inst, point),
                Op::Suspend { is_final } => {
                    let fork = match body.values[body[inst].args[0]].def {
                        ValueDef::Result(save) => saves.get(&save).copied().unwrap_or(point),
                        _ => point,
                    };
                    window.fill([point.block], |block| {
                        predecessors(cfg, block).filter(move |_| block != fork.block)
                    });
                    shape.suspends.push(Suspend {
                        block: point.block,
                        fork,
                        window: window.members().to_vec(),
                        is_final,
                    });
                }
                _ => {}
            }
        }
        for suspend in &shape.suspends {
            for &block in &suspend.window {
                let first = if block == suspend.fork.block { suspend.fork.index + 1 } else { 0 };
                if first < body[block].insts.len() {
                    shape.exposed_from[block] =
                        Some(shape.exposed_from[block].map_or(first, |known| known.min(first)));
                }
            }
        }
        for &block in shape.suspended_path(body).members() {
            shape.exposed_from[block] = Some(0);
        }
        shape
    }

    /// The shape of a coroutine, or the empty shape of a plain function.
    pub fn of(body: &Body, cfg: &Cfg, is_coroutine: bool) -> Self {
        if is_coroutine { Self::new(body, cfg) } else { Self::default() }
    }

    /// The blocks that an activation can run after it has taken a suspended edge.
    pub fn suspended_path(&self, body: &Body) -> BlockSet {
        let starts =
            self.suspends.iter().map(|suspend| body.edges(suspend.block)[Edge::SUSPENDED].block);
        BlockSet::reached(starts, |block| successors_now(body, block))
    }

    /// The blocks that lie between some fork and its suspend.
    pub fn windows(&self) -> BlockSet {
        let blocks = self.suspends.iter().flat_map(|suspend| suspend.window.iter().copied());
        BlockSet::reached(blocks, |_| None)
    }

    pub fn is_exposed(&self, point: Point) -> bool {
        self.exposed_from[point.block].is_some_and(|first| first <= point.index)
    }

    pub fn has_exposed_code(&self, block: Block) -> bool {
        self.exposed_from[block].is_some()
    }

    /// The frame slots that exposed code names. No edge shows when it touches them, so they count as escaped.
    pub fn pinned_slots(&self, body: &Body) -> Vec<Slot> {
        let exposed = self
            .exposed_from
            .iter()
            .filter_map(|(block, first)| body[block].insts.get((*first)?..))
            .flatten();
        let uses = exposed
            .filter(|&&inst| !is_lifetime_marker(&body[inst]))
            .flat_map(|&inst| body[inst].uses());
        let mut pinned: Vec<Slot> = slots_behind(body, uses);
        pinned.retain(|&slot| !body[slot].outside_frame);
        pinned
    }

    /// Whether the frame exists whenever this point is reached.
    pub fn has_begun(&self, dominators: &coro_ir::dominators::Dominators, point: Point) -> bool {
        self.begin.is_some_and(|(begin, _)| {
            if point.block == begin.block {
                point > begin
            } else {
                dominators.dominates(begin.block, point.block)
            }
        })
    }

    pub fn promise(&self, body: &Body) -> Option<Slot> {
        let id = body.defining_inst(body[self.begin?.1].args[0])?;
        Some(body.as_slot(*id.args.first()?)?.0)
    }
}

/// The code that runs once the frame may be gone: from a `coro.free` or a `coro.end` to the end of the activation.
pub(crate) struct LateCode {
    /// The position of the first such instruction.
    from: SecondaryMap<Block, Option<usize>>,
}

impl LateCode {
    pub fn new(body: &Body, cfg: &Cfg) -> Self {
        let is_end =
            |&inst: &Inst| body[inst].is(Intrinsic::CoroEnd) || body[inst].is(Intrinsic::CoroFree);
        let mut from = SecondaryMap::new();
        for &block in cfg.order() {
            from[block] = body[block].insts.iter().position(is_end);
        }
        let ends = cfg.order().iter().copied().filter(|&block| from[block].is_some());
        let onward = |block| successors_now(body, block);
        let later = BlockSet::reached(ends.flat_map(onward), onward);
        for &block in later.members() {
            from[block] = Some(0);
        }
        Self { from }
    }

    pub fn contains(&self, point: Point) -> bool {
        self.from[point.block].is_some_and(|first| first <= point.index)
    }

    pub fn reaches_into(&self, block: Block) -> bool {
        self.from[block].is_some()
    }
}

/// The blocks that the call which makes the coroutine can run.
pub(crate) fn ramp_blocks(body: &Body) -> BlockSet {
    BlockSet::reached([body.entry()], |block| successors_now(body, block))
}

/// The blocks that can run after these edges of a suspend, and before the resume or destroy returns.
pub(crate) fn resumed_blocks(body: &Body, edges: std::ops::Range<usize>) -> BlockSet {
    let suspends = body
        .live_blocks()
        .filter(|&block| matches!(body[body.terminator(block)].op, Op::Suspend { .. }));
    let starts =
        suspends.flat_map(|block| &body.edges(block)[edges.clone()]).map(|edge| edge.block);
    BlockSet::reached(starts, |block| {
        let ends = body[block].insts.iter().any(|&inst| body[inst].is(Intrinsic::CoroEnd));
        let only = branch_outside_ramp(body, block).map(|index| body.edges(block)[index].block);
        successors_now(body, block)
            .filter(move |&next| !ends && only.is_none_or(|only| only == next))
    })
}

/// The edge that a block's branch takes outside the ramp, if the block asks `coro.in_ramp` for its condition.
pub(crate) fn branch_outside_ramp(body: &Body, block: Block) -> Option<usize> {
    let branch = Some(&body[body.terminator(block)]).filter(|data| data.op == Op::Branch)?;
    let (mut value, mut taken) = (branch.args[0], 1);
    for data in body[block].insts.iter().rev().map(|&inst| &body[inst]) {
        match data.op {
            _ if data.results.first() != Some(&value) => {}
            Op::Intrinsic(Intrinsic::CoroInRamp) => return Some(taken),
            Op::Binary(coro_ir::BinaryOp::Xor) if body.as_bits(data.args[1]) == Some(1) => {
                (value, taken) = (data.args[0], 1 - taken)
            }
            _ => return None,
        }
    }
    None
}
