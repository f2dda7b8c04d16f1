//! What the proofs need to know about one function, worked out when first asked for.

use std::cell::{OnceCell, RefCell};

use coro_ir::cfg::Cfg;
use coro_ir::ssa::defining_blocks;
use coro_ir::{
    Block, Body, Edge, EntityRef, Inst, Intrinsic, Module, Op, SecondaryMap, Slot, Symbol, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::call_graph::components;
use crate::analysis::coroutine::{Shape, branch_outside_ramp};
use crate::analysis::operands::{is_cut_short, is_lifetime_marker};
use crate::analysis::pointers::slots_behind;
use crate::analysis::walk::{BlockSet, Point, points, predecessors, successors, successors_now};

/// An operand, by its position among the instruction's uses.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub value: Value,
    pub block: Block,
    pub inst: Inst,
    pub position: usize,
}

pub(super) struct Facts<'m> {
    pub symbol: Symbol,
    pub body: &'m Body,
    pub is_coroutine: bool,
    pub is_cut_short: bool,
    pub cfg: Cfg,
    pub shape: Shape,
    /// The blocks that a resume or destroy can run.
    pub resumed: BlockSet,
    lazy: Lazy,
}

#[derive(Default)]
struct Lazy {
    uses: OnceCell<Vec<Use>>,
    homes: OnceCell<SecondaryMap<Value, Option<Block>>>,
    live_in: RefCell<FxHashMap<Value, FxHashSet<Block>>>,
    cycles: OnceCell<SecondaryMap<Block, Option<u32>>>,
    may_go_on: OnceCell<BlockSet>,
    restarts: OnceCell<SecondaryMap<Slot, u32>>,
    suspended_slots: OnceCell<Vec<Slot>>,
    pinned_slots: OnceCell<Vec<Slot>>,
    windows: OnceCell<BlockSet>,
    has_alloc_guard: OnceCell<bool>,
    published_slots: OnceCell<Vec<Slot>>,
    may_suspend: OnceCell<BlockSet>,
}

/// The facts of every function.
pub(super) struct AllFacts<'m> {
    pub module: &'m Module,
    /// Whether some `coro.dead` speaks of a coroutine other than the one that it stands in.
    pub has_dead_hints: bool,
    facts: Vec<OnceCell<Facts<'m>>>,
}

impl<'m> AllFacts<'m> {
    pub fn new(module: &'m Module) -> Self {
        let is_hint = |body: &Body, inst: Inst| {
            body[inst].is(Intrinsic::CoroDead)
                && !body
                    .defining_inst(body[inst].args[0])
                    .is_some_and(|data| data.is(Intrinsic::CoroBegin))
        };
        let has_dead_hints =
            module.bodies().any(|(_, body)| body.live_insts().any(|inst| is_hint(body, inst)));
        Self {
            module,
            has_dead_hints,
            facts: (0..module.symbol_count()).map(|_| OnceCell::new()).collect(),
        }
    }

    pub fn of(&self, symbol: Symbol) -> &Facts<'m> {
        self.facts[symbol.index()].get_or_init(|| Facts::new(self.module, symbol))
    }
}

impl<'m> Facts<'m> {
    fn new(module: &'m Module, symbol: Symbol) -> Self {
        let body = module.body(symbol).expect("only defined functions are analysed");
        let is_coroutine = module.function(symbol).is_some_and(|function| function.is_coroutine);
        let cfg = Cfg::new(body);
        let shape = Shape::of(body, &cfg, is_coroutine);
        let resumed = resumed_blocks(body, &shape, Edge::RESUME..Edge::SUSPENDED);
        let is_cut_short = is_cut_short(body);
        Self {
            symbol,
            body,
            is_coroutine,
            is_cut_short,
            cfg,
            shape,
            resumed,
            lazy: Lazy::default(),
        }
    }

    pub fn uses(&self, value: Value) -> &[Use] {
        let uses = self.lazy.uses.get_or_init(|| {
            let mut uses = Vec::new();
            for (point, inst) in points(self.body, &self.cfg) {
                let operands = self.body[inst]
                    .uses()
                    .enumerate()
                    .filter(|&(_, value)| self.body.as_const(value).is_none());
                uses.extend(operands.map(|(position, value)| Use {
                    value,
                    block: point.block,
                    inst,
                    position,
                }));
            }
            uses.sort_by_key(|found| found.value);
            uses
        });
        &uses[uses.partition_point(|found| found.value < value)
            ..uses.partition_point(|found| found.value <= value)]
    }

    /// Whether a value from before this block is used in it or after it.
    pub fn is_live_into(&self, value: Value, block: Block) -> bool {
        let mut live_in = self.lazy.live_in.borrow_mut();
        let blocks = live_in.entry(value).or_insert_with(|| {
            let home = self.lazy.homes.get_or_init(|| defining_blocks(self.body))[value];
            // A call's result exists from its normal edge on.
            let is_from_edge =
                self.body.defining_inst(value).is_some_and(|data| data.is_terminator());
            let mut pending: Vec<Block> =
                self.uses(value).iter().map(|found| found.block).collect();
            let mut blocks = FxHashSet::default();
            while let Some(block) = pending.pop() {
                if Some(block) == home {
                    blocks.extend(is_from_edge.then_some(block));
                } else if blocks.insert(block) {
                    pending.extend(predecessors(&self.cfg, block));
                }
            }
            blocks
        });
        blocks.contains(&block)
    }

    /// A number for the largest cycle that the block is on, if it is on one.
    pub fn cycle(&self, block: Block) -> Option<u32> {
        self.lazy.cycles.get_or_init(|| {
            let mut cycles = SecondaryMap::new();
            if self.cfg.has_cycle() {
                let edges = self.cfg.order().iter().flat_map(|&from| {
                    successors(self.body, from).map(move |to| (from.index(), to.index()))
                });
                for (members, number) in
                    components(self.body.blocks.len(), edges).into_iter().zip(0..)
                {
                    let first = Block::new(members[0]);
                    if members.len() > 1 || successors(self.body, first).any(|next| next == first) {
                        members
                            .into_iter()
                            .for_each(|member| cycles[Block::new(member)] = Some(number));
                    }
                }
            }
            cycles
        })[block]
    }

    /// Whether the block can lead to a return, unlike those that lead only to `abort` and the like.
    pub fn may_go_on(&self, block: Block) -> bool {
        let returns = self
            .cfg
            .order()
            .iter()
            .copied()
            .filter(|&block| self.body[self.body.terminator(block)].op == Op::Return);
        self.lazy
            .may_go_on
            .get_or_init(|| BlockSet::reached(returns, |block| predecessors(&self.cfg, block)))
            .contains(block)
    }

    pub fn may_suspend_after(&self, block: Block) -> bool {
        let suspends = self.shape.suspends.iter().map(|suspend| suspend.block);
        let find = || BlockSet::reached(suspends, |block| predecessors(&self.cfg, block));
        self.lazy.may_suspend.get_or_init(find).contains(block)
    }

    /// Whether a slot can start again once it has ended.
    pub fn restarts(&self, slot: Slot) -> bool {
        let count = || {
            let mut starts = SecondaryMap::new();
            for (point, inst) in points(self.body, &self.cfg)
                .filter(|&(_, inst)| self.body[inst].is(Intrinsic::LifetimeStart))
            {
                if let Some((slot, _)) = self.body.as_slot(self.body[inst].args[0]) {
                    starts[slot] += 1 + u32::from(self.cycle(point.block).is_some());
                }
            }
            starts
        };
        self.lazy.restarts.get_or_init(count)[slot] != 1
    }

    pub fn pinned_slots(&self) -> &[Slot] {
        self.lazy.pinned_slots.get_or_init(|| self.shape.pinned_slots(self.body))
    }

    /// Whether the point is between a save and its suspend.
    pub fn is_in_window(&self, point: Point) -> bool {
        self.shape.is_exposed(point)
            && self.lazy.windows.get_or_init(|| self.shape.windows()).contains(point.block)
    }

    /// The frame slots that code after a suspended edge names.
    pub fn suspended_slots(&self) -> &[Slot] {
        self.lazy.suspended_slots.get_or_init(|| {
            let (body, path) = (self.body, self.shape.suspended_path(self.body));
            let insts = path
                .members()
                .iter()
                .flat_map(|&block| &body[block].insts)
                .filter(|&&inst| !is_lifetime_marker(&body[inst]));
            let mut slots = slots_behind(body, insts.flat_map(|&inst| body[inst].uses()));
            slots.retain(|&slot| !body[slot].outside_frame);
            slots
        })
    }

    /// The slots whose address is stored to memory, here or by a callee.
    pub fn published_slots(&self, module: &Module, loans: &super::lending::Loans) -> &[Slot] {
        self.lazy.published_slots.get_or_init(|| {
            let operands = self.body.live_insts().flat_map(|inst| {
                self.body[inst]
                    .args
                    .iter()
                    .enumerate()
                    .map(move |(position, &value)| (inst, position, value))
            });
            let slots = operands.filter_map(|(inst, position, value)| {
                Some((self.body.as_slot(value)?.0, inst, position))
            });
            let is_stored = |loan: super::lending::Loan| {
                loan.is_captured && loan.later.written != Some(crate::analysis::span::Span::ANY)
            };
            let mut slots: Vec<Slot> = slots
                .filter(|&(_, inst, position)| {
                    is_stored(loans.of_operand(module, self, inst, position))
                })
                .map(|(slot, ..)| slot)
                .collect();
            slots.sort_unstable();
            slots.dedup();
            slots
        })
    }

    /// Whether the promise is used other than through the handle, so that it has two names.
    pub fn names_promise_slot(&self) -> bool {
        let (body, promise) = (self.body, self.shape.promise(self.body));
        let uses = body
            .live_insts()
            .filter(|&inst| !body[inst].is(Intrinsic::CoroId))
            .flat_map(|inst| body[inst].uses());
        promise.is_some()
            && uses.filter_map(|value| body.as_slot(value)).any(|(slot, _)| Some(slot) == promise)
    }

    /// Whether the coroutine asks before it allocates its frame, and asks what to release.
    pub fn has_alloc_guard(&self) -> bool {
        let has = |intrinsic| self.body.live_insts().any(|inst| self.body[inst].is(intrinsic));
        *self
            .lazy
            .has_alloc_guard
            .get_or_init(|| has(Intrinsic::CoroAlloc) && has(Intrinsic::CoroFree))
    }

    /// How many resumes are sure to make the coroutine run off its end, unless it unwinds.
    pub fn resumes_to_finish(&self) -> Option<u8> {
        let body = self.body;
        let has = |block: Block, intrinsic| {
            body[block].insts.iter().any(|&inst| body[inst].is(intrinsic))
        };
        let returns = |block: Block| {
            has(block, Intrinsic::CoroEnd) || body[body.terminator(block)].op == Op::Return
        };
        let mut count = 0u8;
        let onward = |block: Block| {
            let count = match body[body.terminator(block)].op {
                _ if has(block, Intrinsic::CoroFree) => 0,
                Op::Suspend { .. } => 1,
                _ => usize::MAX,
            };
            successors(body, block).take(count)
        };
        let reached = BlockSet::reached([body.entry()], onward);
        for &block in self
            .cfg
            .order()
            .iter()
            .filter(|&&block| reached.contains(block) && !has(block, Intrinsic::CoroFree))
        {
            let cost = match body[body.terminator(block)].op {
                _ if returns(block) => return None,
                Op::Suspend { is_final: false } => self.cycle(block).is_none().then_some(1)?,
                Op::Suspend { is_final: true } => {
                    let path = BlockSet::reached([block], |block| successors_now(body, block));
                    (!path.members().iter().any(|&block| returns(block))).then_some(0)?
                }
                _ => 0,
            };
            count = count.checked_add(cost)?;
        }
        Some(count)
    }
}

/// The blocks that can run after these edges of a suspend, and before the resume or destroy returns.
pub(super) fn resumed_blocks(
    body: &Body,
    shape: &Shape,
    edges: std::ops::Range<usize>,
) -> BlockSet {
    let starts = shape
        .suspends
        .iter()
        .flat_map(|suspend| &body.edges(suspend.block)[edges.clone()])
        .map(|edge| edge.block);
    BlockSet::reached(starts, |block| {
        let ends = body[block].insts.iter().any(|&inst| body[inst].is(Intrinsic::CoroEnd));
        let only = branch_outside_ramp(body, block).map(|index| body.edges(block)[index].block);
        successors_now(body, block)
            .filter(move |&next| !ends && only.is_none_or(|only| only == next))
    })
}
