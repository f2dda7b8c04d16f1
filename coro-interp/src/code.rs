//! What is worked out once about a function, before it first runs.

use coro_ir::cfg::Cfg;
use coro_ir::{
    Block, Body, Const, Edge, Function, Inst, Intrinsic, Module, Op, SecondaryMap, Slot, Symbol,
    Value, ValueDef, header,
};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) struct Code<'m> {
    pub symbol: Symbol,
    pub function: &'m Function,
    pub body: &'m Body,
    /// Dense, since the arena of an optimised body is mostly dead entries.
    pub register_of: SecondaryMap<Value, u32>,
    pub register_count: usize,
    /// Whether each slot has a `lifetime.start`, and so is unusable before it.
    pub has_start: SecondaryMap<Slot, bool>,
    pub shape: Shape,
}

/// What an unsplit coroutine looks like. It is empty for any other function.
#[derive(Default)]
pub(crate) struct Shape {
    pub promise: Option<Slot>,
    pub promise_offset: u64,
    /// The notional frame holds the header and the promise. Each other slot is an object of its own,
    /// which makes for finer checks.
    pub frame_size: u64,
    pub frame_align: u64,
    /// The block that ends in the suspend of each `coro.save`.
    pub suspend_of: FxHashMap<Inst, Block>,
    /// Pairs of a suspend's block and a block from which it can be reached with no new save.
    pub windows: FxHashSet<(Block, Block)>,
    pub final_suspend: Option<Block>,
    /// Whether each slot belongs to the call that is running the coroutine, and not to the frame.
    pub on_stack: SecondaryMap<Slot, bool>,
}

impl<'m> Code<'m> {
    pub fn new(module: &'m Module, symbol: Symbol) -> Option<Self> {
        let function = module.function(symbol)?;
        let body = function.body.as_deref()?;
        let mut register_of = SecondaryMap::with_capacity(body.values.len());
        let mut register_count = 0;
        let params = body.live_blocks().flat_map(|block| &body[block].params);
        for &value in params.chain(body.live_insts().flat_map(|inst| &body[inst].results)) {
            register_of[value] = register_count as u32;
            register_count += 1;
        }
        let mut has_start = SecondaryMap::new();
        for inst in body.live_insts() {
            if let Some(slot) = marked_slot(body, inst, Intrinsic::LifetimeStart) {
                has_start[slot] = true;
            }
        }
        let shape = if function.is_coroutine { Shape::of(body) } else { Shape::default() };
        Some(Self { symbol, function, body, register_of, register_count, has_start, shape })
    }
}

/// The slot that `inst` names, if it is this intrinsic.
fn marked_slot(body: &Body, inst: Inst, intrinsic: Intrinsic) -> Option<Slot> {
    match body[inst].is(intrinsic).then(|| body.as_slot(body[inst].args[0]))? {
        Some((slot, 0)) => Some(slot),
        _ => None,
    }
}

impl Shape {
    fn of(body: &Body) -> Self {
        let cfg = Cfg::new(body);
        // Only the `coro.id` that `coro.begin` takes counts.
        let mut reachable = cfg.order().iter().flat_map(|&block| &body[block].insts);
        let begin = reachable.find(|&&inst| body[inst].is(Intrinsic::CoroBegin));
        let id = begin.and_then(|&begin| body.defining_inst(body[begin].args[0]));
        let promise = id.and_then(|id| body.as_slot(id.args[0])).map(|(slot, _)| slot);
        let (size, align) = promise.map_or((0, 1), |slot| (body[slot].size, body[slot].align));
        let promise_offset = header::promise_offset(align);
        let mut shape = Self {
            promise,
            promise_offset,
            frame_size: (promise_offset + size).next_multiple_of(8),
            frame_align: align.max(8),
            ..Self::default()
        };
        for (slot, data) in body.slots.iter() {
            shape.on_stack[slot] = data.outside_frame;
        }
        let scratch = shape.find_windows(body, &cfg);
        shape.keep_scratch_on_stack(body, &scratch);
        shape.keep_late_slots_on_stack(body, &cfg);
        shape
    }

    /// Pairs saves with suspends, and gives the instructions that lie between the two.
    fn find_windows(&mut self, body: &Body, cfg: &Cfg) -> FxHashSet<Inst> {
        let mut between = FxHashSet::default();
        for &suspend in cfg.order() {
            let data = &body[body.terminator(suspend)];
            let Op::Suspend { is_final } = data.op else { continue };
            if is_final {
                self.final_suspend = Some(suspend);
            }
            let ValueDef::Result(save) = body.values[data.args[0]].def else { continue };
            self.suspend_of.insert(save, suspend);
            let mut pending = vec![suspend];
            while let Some(block) = pending.pop() {
                let insts = &body[block].insts;
                let saved_at = insts.iter().position(|&inst| inst == save);
                between.extend(&insts[saved_at.unwrap_or(0)..]);
                if saved_at.is_none() && self.windows.insert((suspend, block)) {
                    pending.extend(cfg.incoming(block).iter().map(|edge| edge.from));
                }
            }
        }
        between
    }

    /// A slot that starts and ends between a save and its suspend must outlast a destroy from in there.
    fn keep_scratch_on_stack(&mut self, body: &Body, between: &FxHashSet<Inst>) {
        let marked = |inside: bool, marker| -> FxHashSet<Slot> {
            let insts = body.live_insts().filter(|inst| between.contains(inst) == inside);
            insts.filter_map(|inst| marked_slot(body, inst, marker)).collect()
        };
        let started_outside = marked(false, Intrinsic::LifetimeStart);
        let ended_inside = marked(true, Intrinsic::LifetimeEnd);
        for slot in marked(true, Intrinsic::LifetimeStart) {
            self.on_stack[slot] |= ended_inside.contains(&slot) && !started_outside.contains(&slot);
        }
    }

    /// Whatever is used after `coro.end` belongs to the ramp.
    fn keep_late_slots_on_stack(&mut self, body: &Body, cfg: &Cfg) {
        let mut pending: Vec<(Block, usize)> = Vec::new();
        for &block in cfg.order() {
            let end = body[block].insts.iter().position(|&inst| body[inst].is(Intrinsic::CoroEnd));
            pending.extend(end.map(|position| (block, position)));
        }
        let mut seen = FxHashSet::default();
        while let Some((block, from)) = pending.pop() {
            let insts = body[block].insts[from..].iter().map(|&inst| &body[inst]);
            for value in
                insts.filter(|data| !data.is(Intrinsic::LifetimeEnd)).flat_map(|data| data.uses())
            {
                if let Some(Const::Slot(slot, _)) = body.as_const(value) {
                    self.on_stack[slot] |= self.promise != Some(slot);
                }
            }
            let next = body.edges(block).iter().map(|edge: &Edge| edge.block);
            pending.extend(next.filter(|&block| seen.insert(block)).map(|block| (block, 0)));
        }
    }
}
