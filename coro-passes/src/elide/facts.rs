//! What the proofs need to know about one function, worked out when first asked for.

use std::cell::{Cell, OnceCell, RefCell};

use coro_ir::block_masks::{BATCH, bits};
use coro_ir::cfg::Cfg;
use coro_ir::dominators::Dominators;
use coro_ir::ssa::defining_blocks;
use coro_ir::{
    Block, Body, Edge, Inst, IntCond, Intrinsic, Module, Op, SecondaryMap, Slot, Symbol, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::coroutine::{Shape, ramp_blocks, resumed_blocks, transfer_target};
use crate::analysis::demanded_bits::only_low_bits_matter;
use crate::analysis::frequency::likely_blocks;
use crate::analysis::loops::{Loops, cycles};
use crate::analysis::operands::{is_cut_short, is_lifetime_marker};
use crate::analysis::slot_lives::SlotLives;
use crate::analysis::walk::{BlockSet, Point, points, predecessors, successors, successors_now};

/// The live ranges that are worked out have at most this many blocks for each instruction and operand. Any further
/// value counts as live wherever its definition dominates.
const LIVE_BLOCKS_PER_SIZE: usize = 32;
/// Enough for a loop that runs one inlined destructor.
const SHORT_LOOP_BLOCKS: usize = 16;

/// An operand, by its position among the instruction's uses.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub value: Value,
    pub point: Point,
    pub inst: Inst,
    pub position: usize,
}

pub(super) struct Facts<'m> {
    pub symbol: Symbol,
    pub body: &'m Body,
    pub is_coroutine: bool,
    pub is_cut_short: bool,
    /// The number of instructions and operands, which the budgets go by.
    pub size: usize,
    pub cfg: Cfg,
    pub shape: Shape,
    /// The blocks that a resume or destroy can run.
    resumed: BlockSet,
    lazy: Lazy,
}

#[derive(Default)]
struct Lazy {
    uses: OnceCell<Vec<Use>>,
    homes: OnceCell<SecondaryMap<Value, Option<Block>>>,
    live_in: RefCell<FxHashMap<Value, FxHashSet<Block>>>,
    cycles: OnceCell<SecondaryMap<Block, Option<u32>>>,
    restarts: OnceCell<SecondaryMap<Slot, u32>>,
    live_blocks: Cell<usize>,
    dominators: OnceCell<Dominators>,
    loops: OnceCell<Loops>,
    likely: OnceCell<SecondaryMap<Block, bool>>,
    ramp: OnceCell<BlockSet>,
    suspended_operands: OnceCell<Vec<Value>>,
    frees_when_suspended: OnceCell<bool>,
    ends: OnceCell<SecondaryMap<Block, Option<usize>>>,
    used_when_resumed: OnceCell<SecondaryMap<Value, bool>>,
    stack_slots: OnceCell<Vec<Slot>>,
    has_aliased_frame: OnceCell<bool>,
    pinned_slots: OnceCell<Vec<Slot>>,
    windows: OnceCell<BlockSet>,
    has_alloc_guard: OnceCell<bool>,
    may_suspend: OnceCell<BlockSet>,
}

/// The facts of every function that has a body.
pub(super) struct AllFacts<'m> {
    pub module: &'m Module,
    /// Whether some `coro.dead` speaks of a coroutine other than the one that it stands in.
    pub has_dead_hints: bool,
    facts: FxHashMap<Symbol, Facts<'m>>,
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
            facts: module
                .bodies()
                .map(|(symbol, body)| (symbol, Facts::new(module, symbol, body)))
                .collect(),
        }
    }

    pub fn of(&self, symbol: Symbol) -> &Facts<'m> {
        &self.facts[&symbol]
    }
}

impl<'m> Facts<'m> {
    fn new(module: &'m Module, symbol: Symbol, body: &'m Body) -> Self {
        let is_coroutine = module.function(symbol).is_some_and(|function| function.is_coroutine);
        let cfg = Cfg::new(body);
        let shape = Shape::of(body, &cfg, is_coroutine);
        let resumed = resumed_blocks(body, Edge::RESUME..Edge::SUSPENDED);
        let is_cut_short = is_cut_short(body);
        Self {
            symbol,
            body,
            is_coroutine,
            is_cut_short,
            size: body.live_insts().map(|inst| 1 + body[inst].args.len()).sum(),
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
                uses.extend(operands.map(|(position, value)| Use { value, point, inst, position }));
            }
            uses.sort_by_key(|found| found.value);
            uses
        });
        &uses[uses.partition_point(|found| found.value < value)
            ..uses.partition_point(|found| found.value <= value)]
    }

    pub fn dominators(&self) -> &Dominators {
        self.lazy.dominators.get_or_init(|| Dominators::new(self.body, &self.cfg))
    }

    /// Whether every path from the entry to `later` passes `earlier` first.
    pub fn dominates(&self, earlier: Point, later: Point) -> bool {
        match earlier.block == later.block {
            true => earlier.index < later.index,
            false => self.dominators().dominates(earlier.block, later.block),
        }
    }

    /// Whether a usual run reaches the block.
    pub fn is_likely(&self, module: &Module, block: Block) -> bool {
        self.lazy.likely.get_or_init(|| likely_blocks(module, self.body, &self.cfg))[block]
    }

    /// Whether the value may be used at this point or after it, before it is defined again.
    pub fn is_live_at(&self, value: Value, point: Point) -> bool {
        let Some(home) = self.lazy.homes.get_or_init(|| defining_blocks(self.body))[value] else {
            return false;
        };
        if home == point.block {
            // A parameter exists from the start of its block, and so does the result of a call with a handler.
            return point.index > 0
                || self.body.defining_inst(value).is_none_or(|data| data.is_terminator());
        }
        if !self.dominators().dominates(home, point.block) {
            return false;
        }
        let mut live_in = self.lazy.live_in.borrow_mut();
        if !live_in.contains_key(&value)
            && self.lazy.live_blocks.get() > LIVE_BLOCKS_PER_SIZE * self.size
        {
            return true;
        }
        let blocks = live_in.entry(value).or_insert_with(|| {
            let mut worklist: Vec<Block> =
                self.uses(value).iter().map(|found| found.point.block).collect();
            let mut blocks = FxHashSet::default();
            while let Some(block) = worklist.pop() {
                if block != home && blocks.insert(block) {
                    worklist.extend(predecessors(&self.cfg, block));
                }
            }
            self.lazy.live_blocks.set(self.lazy.live_blocks.get() + blocks.len());
            blocks
        });
        blocks.contains(&point.block)
    }

    /// Whether an address that has become this integer can never become a pointer again.
    pub fn keeps_only_low_bits(&self, value: Value) -> bool {
        only_low_bits_matter(self.body, value, &|value| {
            self.uses(value).iter().map(|found| found.inst)
        })
    }

    /// If the condition compares a value with zero for equality or inequality, that value and which it is.
    pub fn null_test(&self, condition: Value) -> Option<(Value, IntCond)> {
        let data = self.body.defining_inst(condition)?;
        let Op::ICmp(cond @ (IntCond::Eq | IntCond::Ne)) = data.op else { return None };
        let zero = data.args.iter().position(|&value| self.body.as_bits(value) == Some(0))?;
        Some((data.args[1 - zero], cond))
    }

    /// A number for the largest cycle that the block is on, if it is on one.
    pub fn cycle(&self, block: Block) -> Option<u32> {
        self.lazy.cycles.get_or_init(|| cycles(self.body, &self.cfg))[block]
    }

    pub fn loops(&self) -> &Loops {
        self.lazy.loops.get_or_init(|| Loops::new(&self.cfg, self.dominators()))
    }

    /// The header of the block's innermost loop, if that has few blocks of its own.
    pub fn short_loop(&self, block: Block) -> Option<Block> {
        self.cycle(block)?;
        let found = &self.loops().loops[self.loops().innermost[block]?];
        (found.own_blocks.len() <= SHORT_LOOP_BLOCKS).then_some(found.header)
    }

    pub fn may_suspend_after(&self, block: Block) -> bool {
        let suspends = self.shape.suspends.iter().map(|suspend| suspend.block);
        let find = || BlockSet::reached(suspends, |block| predecessors(&self.cfg, block));
        self.lazy.may_suspend.get_or_init(find).contains(block)
    }

    /// Whether a slot can start again once it has ended: it has several starts, one in a loop, or none at all.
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

    /// Whether the block ends in a suspend that may transfer to another coroutine.
    pub fn transfers(&self, block: Block) -> bool {
        transfer_target(self.body, block).is_some()
    }

    /// Whether the call that makes the coroutine can run the block.
    pub fn is_in_ramp(&self, block: Block) -> bool {
        self.lazy.ramp.get_or_init(|| ramp_blocks(self.body)).contains(block)
    }

    fn suspended_insts(&self) -> Vec<Inst> {
        let path = self.shape.suspended_path(self.body);
        path.members().iter().flat_map(|&block| &self.body[block].insts).copied().collect()
    }

    /// The values that code after a suspended edge uses.
    pub fn suspended_operands(&self) -> &[Value] {
        self.lazy.suspended_operands.get_or_init(|| {
            let insts = self.suspended_insts().into_iter().map(|inst| &self.body[inst]);
            let mut operands: Vec<Value> = insts
                .filter(|data| !is_lifetime_marker(data))
                .flat_map(|data| data.uses())
                .collect();
            operands.sort_unstable();
            operands.dedup();
            operands
        })
    }

    /// Whether an activation can free the frame after it has suspended, as a ramp does that fails to make its result.
    pub fn frees_when_suspended(&self) -> bool {
        let find =
            || self.suspended_insts().iter().any(|&inst| self.body[inst].is(Intrinsic::CoroFree));
        *self.lazy.frees_when_suspended.get_or_init(find)
    }

    /// Whether a resume or destroy can run the instruction. Only the ramp goes on after a `coro.end`.
    pub fn is_resumed(&self, point: Point) -> bool {
        let find_ends = || {
            let mut ends = SecondaryMap::new();
            for &block in self.resumed.members() {
                let mut insts = self.body[block].insts.iter();
                ends[block] = insts.position(|&inst| self.body[inst].is(Intrinsic::CoroEnd));
            }
            ends
        };
        self.resumed.contains(point.block)
            && self.lazy.ends.get_or_init(find_ends)[point.block]
                .is_none_or(|end| point.index <= end)
    }

    /// Whether the code of a resume or destroy uses the value, or is passed it on an edge.
    pub fn is_used_when_resumed(&self, value: Value) -> bool {
        self.lazy.used_when_resumed.get_or_init(|| {
            let mut is_used = SecondaryMap::new();
            for (point, inst) in points(self.body, &self.cfg) {
                let data = &self.body[inst];
                if self.is_resumed(point) || matches!(data.op, Op::Suspend { .. }) {
                    for value in data.uses() {
                        is_used[value] = true;
                    }
                }
            }
            is_used
        })[value]
    }

    /// The slots that do not survive a suspend.
    pub fn stack_slots(&self) -> &[Slot] {
        let find =
            || self.body.slots.keys().filter(|&slot| self.body[slot].outside_frame).collect();
        self.lazy.stack_slots.get_or_init(find)
    }

    pub fn slot_lives(&self, module: &Module) -> SlotLives<'_> {
        SlotLives::new(module, self.body, &self.cfg, self.pinned_slots())
    }

    /// Those of the slots that may be in use while the coroutine is suspended.
    pub fn slots_across_suspends(&self, module: &Module, slots: &[Slot]) -> Vec<Slot> {
        let mut lives = std::cell::LazyCell::new(|| self.slot_lives(module));
        let mut found = Vec::new();
        for batch in slots.chunks(BATCH) {
            let (liveness, mut live) = (lives.solve(batch), 0);
            for suspend in &self.shape.suspends {
                let last =
                    Point { block: suspend.block, index: self.body[suspend.block].insts.len() - 1 };
                live |= liveness.at(suspend.fork) | liveness.at(last);
            }
            found.extend(bits(live).map(|position| batch[position]));
        }
        found.extend(slots.iter().filter(|slot| self.pinned_slots().binary_search(slot).is_ok()));
        found.retain(|&slot| !self.body[slot].outside_frame);
        found
    }

    /// Whether the frame has a name other than its handle: the promise's slot, or memory that it always allocates.
    pub fn has_aliased_frame(&self) -> bool {
        *self.lazy.has_aliased_frame.get_or_init(|| {
            let (body, promise) = (self.body, self.shape.promise(self.body));
            let insts = body.live_insts().filter(|&inst| !body[inst].is(Intrinsic::CoroId));
            let mut slots =
                insts.flat_map(|inst| body[inst].uses()).filter_map(|value| body.as_slot(value));
            !self.has_alloc_guard() || slots.any(|(slot, _)| Some(slot) == promise)
        })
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
