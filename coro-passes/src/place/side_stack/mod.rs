//! The side stack: storage for proven frames that a fixed slot cannot or should not hold.
//!
//! **Representation.** Such a slot becomes a pointer. Its holder takes a block from a side stack where the slot starts,
//! and gives it back where the slot ends, or at the latest where the holder does. The coroutine sees ordinary storage.
//!
//! A side stack lies in a *cell* of the root of its chain, and so follows the chain from thread to thread. Each frame
//! below finds the cell through a *link* in the second word of its storage, which a coroutine that is marked
//! `side_stack` reads before its frame begins. A coroutine that gets no link is a root, and uses a cell of its own. The
//! plain functions of a recursion pass nothing to one another, so they share their thread's cell.
//!
//! A *sequential* holder, which has one child at a time, leaves that child's block chained to the block that it lies in
//! itself. A recursion of them seldom takes the lock: where it gets deeper than it has been, and where a chain is full.
//!
//! **Why it is sound.** A block is held for at least as long as the slot that it stands for, so the proof of the slot
//! holds for the block. A link points to a cell of a holder, direct or not, and each holder outlasts its slots. A stack
//! is freed only when none of its blocks is held. Siblings may run on several threads, so a cell has a lock.
//! A chain needs none: a block's link goes to one frame, which hands it on only to a child without siblings, and a slot
//! ends only after all that runs in it.
//!
//! ```text
//! lifetime.start $f                      %p = call @take(%link, $cell, coro.size_of @fib, coro.align_of @fib, site)
//! %h = call @fib(%n, $f) in_storage  ─►  %h = call @fib(%n, %p) in_storage
//! lifetime.end $f                        call @give(%p, ...)
//! ```

mod runtime;
mod sequential;

use crate::analysis::slot_lives::SlotLives;
use coro_ir::block_masks::{BATCH, bits};
use coro_ir::cfg::{Cfg, EdgeId, Point};
use coro_ir::dominators::Dominators;
use coro_ir::runtime::RuntimeFunction;
use coro_ir::{
    Block, Body, FrameFlags, FrameSlot, FunctionHints, Inst, IntCond, Intrinsic, Module, Op,
    SecondaryMap, Slot, SlotData, Symbol, Type, Value,
};

pub(crate) use self::runtime::Runtime;
use crate::Options;
use crate::analysis::coroutine::{LateCode, Shape};
use crate::analysis::loops::cycles;
use crate::analysis::operands::{ends_every_slot, is_lifetime_marker};
use crate::analysis::walk::{BlockSet, points, predecessors, successors};
use crate::edit::emit::Emitter;
use crate::edit::{rewrite_insts, with_body};

/// Where a frame's storage holds the link. The first word holds its site.
const LINK_OFFSET: i64 = 8;

/// Each exit may have to give back each block, and this keeps that code linear in the size of its function.
const GIVES_PER_INSTRUCTION: usize = 2;

/// The slots of one function that have to do with a side stack.
#[derive(Default)]
pub(super) struct Slots {
    /// They move onto it.
    pub moved: Vec<Slot>,
    /// They stay, but their coroutines read a link.
    pub linked: Vec<Slot>,
}

pub(super) fn reads_link(module: &Module, coroutine: Symbol) -> bool {
    module
        .function(coroutine)
        .is_some_and(|function| function.hints.contains(FunctionHints::SIDE_STACK))
}

/// How many of a function's slots may move.
pub(super) fn most_slots(body: &Body, is_coroutine: bool) -> usize {
    let exits =
        body.live_insts().filter(|&inst| ends_every_slot(&body[inst].op, is_coroutine)).count();
    GIVES_PER_INSTRUCTION * body.live_insts().count() / exits.max(1)
}

/// The cell that a function uses unless it has inherited one.
#[derive(Clone, Copy)]
enum Cell {
    Own(Slot),
    /// The slot points to it from the first child on.
    OfThread(Slot),
}

#[derive(Clone, Copy)]
struct Child {
    frame: FrameSlot,
    /// Set for a slot that moves.
    block: Option<BlockVariables>,
}

#[derive(Clone, Copy)]
struct BlockVariables {
    /// It holds the child's storage, or null.
    storage: Slot,
    /// It holds the same if that has to be given back, and otherwise null.
    held: Slot,
}

/// Where an instruction is in its holder's life.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    MayMakeChild,
    MakesNoMore,
    /// The holder is a coroutine whose frame may not exist here, so its cell must not be touched.
    /// Its `coro.free` does what is left to do.
    FrameMayBeGone,
}

struct Holder<'a> {
    runtime: &'a Runtime,
    check_end: Option<Symbol>,
    is_coroutine: bool,
    is_sequential: bool,
    cell: Cell,
    inherited: Option<Value>,
    children: SecondaryMap<Slot, Option<Child>>,
    moved: Vec<Child>,
    /// The children whose slots may not have ended by each exit.
    held_at_exits: SecondaryMap<Inst, Vec<Child>>,
}

/// With `may_share`, the function is recursive, and can use the cell of its thread.
pub(super) fn lower(
    module: &mut Module,
    symbol: Symbol,
    slots: &Slots,
    may_share: bool,
    runtime: &Runtime,
    options: &Options,
) {
    let check_end = options.check_frames.then(|| RuntimeFunction::CheckEnd.declare_in(module));
    let Some(function) = module.function_mut(symbol) else { return };
    let is_coroutine = function.is_coroutine;
    // The children of an earlier run are out of sight, and may be using the chain.
    let may_chain = is_coroutine && !function.hints.contains(FunctionHints::SIDE_STACK);
    function.hints.set(
        FunctionHints::SIDE_STACK,
        is_coroutine || function.hints.contains(FunctionHints::SIDE_STACK),
    );
    with_body(module, symbol, |module, body| {
        let mut children = SecondaryMap::new();
        for (list, moves) in [(&slots.moved, true), (&slots.linked, false)] {
            for &slot in list {
                let mut variable = || body.slots.push(SlotData::new(8, 8));
                let block = moves.then(|| BlockVariables { storage: variable(), held: variable() });
                children[slot] = body[slot].frame.map(|frame| Child { frame, block });
            }
        }
        let is_sequential = may_chain
            && sequential::take_turns(module, body, &[&slots.moved[..], &slots.linked].concat());
        let starts = starts(body, &children);
        if !is_coroutine {
            let after_starts =
                BlockSet::reached(starts.iter().copied(), |block| successors(body, block));
            body.land_every_exception(module, after_starts.members());
        }
        // A child that outlasts the end of its thread still needs the cell.
        let in_frame = slots.moved.iter().chain(&slots.linked).any(|&slot| body[slot].in_frame);
        let slot = body.slots.push(SlotData { in_frame, ..SlotData::new(8, 8) });
        let shares = !is_coroutine && may_share && !slots.moved.is_empty();
        let cell = if shares { Cell::OfThread(slot) } else { Cell::Own(slot) };
        let moved = slots.moved.iter().filter_map(|&slot| children[slot]).collect();
        let mut holder = Holder {
            runtime,
            check_end,
            is_coroutine,
            is_sequential,
            cell,
            inherited: None,
            children,
            moved,
            held_at_exits: SecondaryMap::new(),
        };
        holder.rewrite(module, body, &slots.moved);
        for &slot in &slots.moved {
            body[slot] = SlotData::new(0, 1);
        }
    });
}

/// The child whose slot the instruction starts or ends, if it is such a marker.
fn marked(
    body: &Body,
    inst: Inst,
    children: &SecondaryMap<Slot, Option<Child>>,
) -> Option<(Slot, Child)> {
    let data = Some(&body[inst]).filter(|data| is_lifetime_marker(data))?;
    let (slot, _) = body.as_slot(data.args[0])?;
    Some((slot, children[slot]?))
}

/// The blocks in which a child's slot starts.
fn starts(body: &Body, children: &SecondaryMap<Slot, Option<Child>>) -> Vec<Block> {
    let is_start = |&inst: &Inst| {
        body[inst].is(Intrinsic::LifetimeStart) && marked(body, inst, children).is_some()
    };
    body.live_blocks().filter(|&block| body[block].insts.iter().any(is_start)).collect()
}

/// The edges on which the function leaves the last loop that makes a child.
fn loop_exits(body: &Body, cfg: &Cfg, starts: &[Block], before_starts: &BlockSet) -> Vec<EdgeId> {
    let in_cycle = cycles(body, cfg);
    let loops: rustc_hash::FxHashSet<u32> =
        starts.iter().filter_map(|&block| in_cycle[block]).collect();
    let starts = BlockSet::reached(starts.iter().copied(), |_| None);
    let mut exits = Vec::new();
    for &from in cfg
        .order()
        .iter()
        .filter(|&&block| in_cycle[block].is_some_and(|cycle| loops.contains(&cycle)))
    {
        if body[body.terminator(from)].op == Op::Branch {
            let is_exit =
                |&(_, to): &(usize, Block)| !before_starts.contains(to) && !starts.contains(to);
            exits.extend(
                successors(body, from)
                    .enumerate()
                    .filter(is_exit)
                    .map(|(index, _)| EdgeId { from, index }),
            );
        }
    }
    exits
}

impl Holder<'_> {
    fn rewrite(&mut self, module: &Module, body: &mut Body, moved: &[Slot]) {
        let cfg = Cfg::new(body);
        let shape = Shape::of(body, &cfg, self.is_coroutine);
        let starts = starts(body, &self.children);
        // The stack is kept for as long as another child may be made.
        let may_start_later = |&block: &Block| predecessors(&cfg, block);
        let before_starts = BlockSet::reached(starts.iter().flat_map(may_start_later), |block| {
            predecessors(&cfg, block)
        });
        let late = LateCode::new(body, &cfg);
        let mut stages = SecondaryMap::<Inst, Stage>::new();
        let dominators = Dominators::new(body, &cfg);
        for &block in cfg.order() {
            let mut child_may_follow = before_starts.contains(block);
            for (index, &inst) in body[block].insts.iter().enumerate().rev() {
                let point = Point { block, index };
                child_may_follow |= body[inst].is(Intrinsic::LifetimeStart)
                    && marked(body, inst, &self.children).is_some();
                let has_frame = shape.has_begun(&dominators, point)
                    && !shape.is_exposed(point)
                    && !late.contains(point);
                stages[inst] = match child_may_follow {
                    _ if self.is_coroutine && !has_frame => Stage::FrameMayBeGone,
                    true => Stage::MayMakeChild,
                    false => Stage::MakesNoMore,
                };
            }
        }
        self.find_held_at_exits(module, body, &cfg, moved);
        let mut loop_exits = loop_exits(body, &cfg, &starts, &before_starts);
        loop_exits.retain(|edge| stages[body.terminator(edge.from)] != Stage::FrameMayBeGone);

        if self.is_coroutine {
            let mut out = Emitter::at_entry(body);
            let storage = out.value(Op::Intrinsic(Intrinsic::CoroStorage), &[], Type::Ptr);
            self.inherited = self.runtime.inherit.call(&mut out, &[storage]);
            out.insert_at_entry();
        }
        rewrite_insts(body, |out, inst| self.instruction(out, inst, stages[inst]));
        for edge in loop_exits {
            let middle = body.split_edge(edge);
            let mut out = Emitter::new(body, body[body.terminator(edge.from)].loc);
            self.trim(&mut out);
            out.insert_before_terminator(middle);
        }
        if !self.is_coroutine {
            let mut out = Emitter::at_entry(body);
            self.begin(&mut out);
            out.insert_at_entry();
        }
    }

    fn find_held_at_exits(&mut self, module: &Module, body: &Body, cfg: &Cfg, moved: &[Slot]) {
        let exits: Vec<(Point, Inst)> = points(body, cfg)
            .filter(|&(_, inst)| ends_every_slot(&body[inst].op, self.is_coroutine))
            .collect();
        let mut lives = SlotLives::new(module, body, cfg, moved);
        for batch in moved.chunks(BATCH) {
            let liveness = lives.solve(batch);
            for &(point, exit) in &exits {
                let held =
                    bits(liveness.at(point)).filter_map(|position| self.children[batch[position]]);
                self.held_at_exits[exit].extend(held);
            }
        }
    }

    fn instruction(&self, out: &mut Emitter, inst: Inst, stage: Stage) {
        if let Some((slot, child)) = marked(out.body, inst, &self.children) {
            return match out.body[inst].is(Intrinsic::LifetimeStart) {
                true => self.start(out, inst, slot, child),
                false => self.end(out, inst, child, stage),
            };
        }
        if ends_every_slot(&out.body[inst].op, self.is_coroutine) {
            for &child in &self.held_at_exits[inst] {
                self.give(out, child, false);
            }
            self.trim(out);
            if let Cell::OfThread(_) = self.cell {
                let cell = self.cell(out);
                self.runtime.leave.call(out, &[cell]);
            }
        }
        let mut operands: smallvec::SmallVec<[Value; 8]> = out.body[inst].uses().collect();
        for operand in &mut operands {
            if let Some((slot, offset)) = out.body.as_slot(*operand)
                && let Some(block) = self.children[slot].and_then(|child| child.block)
            {
                let variable = out.body.slot_address(block.storage);
                let block = out.load(Type::Ptr, variable, 0);
                *operand = out.offset(block, offset);
            }
        }
        for (operand, new) in out.body[inst].uses_mut().zip(operands) {
            *operand = new;
        }
        out.keep(inst);
        if out.body[inst].is(Intrinsic::CoroBegin) {
            self.begin(out);
        }
    }

    fn begin(&self, out: &mut Emitter) {
        let (Cell::Own(own) | Cell::OfThread(own)) = self.cell;
        let blocks = self.moved.iter().filter_map(|child| child.block);
        for slot in blocks.flat_map(|block| [block.storage, block.held]).chain([own]) {
            let (null, variable) = (out.body.null(), out.body.slot_address(slot));
            out.store(null, variable, 0);
        }
    }

    fn start(&self, out: &mut Emitter, marker: Inst, slot: Slot, child: Child) {
        if let Cell::OfThread(slot) = self.cell {
            let (held, variable) = (self.cell(out), out.body.slot_address(slot));
            let cell = self.runtime.join.call(out, &[held]).unwrap_or(held);
            out.store(cell, variable, 0);
        }
        let Some(block) = child.block else {
            out.keep(marker);
            let link = match self.inherited {
                // The holder's frame may not exist while this child does.
                _ if self.is_coroutine && out.body[slot].outside_frame => out.body.null(),
                // Pass on only an inherited link. With this holder's own cell, each idle instance would keep a stack.
                Some(inherited) if child.frame.flags.contains(FrameFlags::MANY_PARENTS) => {
                    self.pass_on(out, inherited)
                }
                Some(inherited) => {
                    let (is_root, cell) = (out.is_null(inherited), self.cell(out));
                    let link = self.pass_on(out, inherited);
                    out.select(is_root, cell, link)
                }
                None => self.cell(out),
            };
            return out.store(link, out.body[marker].args[0], LINK_OFFSET);
        };
        self.give(out, child, false);
        let ([size, align], cell) = (size_and_align(out, child), self.cell(out));
        let link = self.inherited.unwrap_or_else(|| out.body.null());
        let site = out.body.int(Type::I32, child.frame.site.unwrap_or(0));
        let args = [link, cell, size, align, site];
        let (storage, held) = if self.is_sequential {
            let results = self.runtime.take_next.results(out, &args);
            (results[0], results[1])
        } else {
            let taken = self.runtime.take.results(out, &args)[0];
            (taken, taken)
        };
        for (slot, value) in [(block.storage, storage), (block.held, held)] {
            let variable = out.body.slot_address(slot);
            out.store(value, variable, 0);
        }
    }

    /// What a child in a slot gets of the holder's link.
    fn pass_on(&self, out: &mut Emitter, inherited: Value) -> Value {
        match self.is_sequential {
            true => inherited,
            false => self.runtime.share.results(out, &[inherited])[0],
        }
    }

    fn end(&self, out: &mut Emitter, marker: Inst, child: Child, stage: Stage) {
        // Only a root has a stack in its own cell. If many roots can be alive, each frees its chunks after every child.
        let is_one_of_many = child.frame.flags.contains(FrameFlags::MANY_PARENTS);
        let trims = stage == Stage::MakesNoMore || (stage == Stage::MayMakeChild && is_one_of_many);
        match child.block {
            Some(_) if stage == Stage::FrameMayBeGone => {}
            // A root has no chain, so it gives back each block that it has taken, and trims then.
            Some(_) => self.give(out, child, trims),
            None => {
                out.keep(marker);
                if trims {
                    self.trim(out);
                }
            }
        }
    }

    fn give(&self, out: &mut Emitter, child: Child, trims: bool) {
        let Some(block) = child.block else { return };
        let [storage, held] = [block.storage, block.held].map(|slot| out.body.slot_address(slot));
        let null = out.body.null();
        if let Some(check_end) = self.check_end {
            let (frame, [size, _]) = (out.load(Type::Ptr, storage, 0), size_and_align(out, child));
            let exists = out.value(Op::ICmp(IntCond::Ne), &[frame, null], Type::I1);
            let signature = &RuntimeFunction::CheckEnd.declaration().signature;
            out.call(check_end, signature, &[frame, size, exists]);
        }
        let (given, trimmed) =
            (out.load(Type::Ptr, held, 0), if trims { self.cell(out) } else { null });
        self.runtime.give.call(out, &[given, trimmed]);
        out.store(null, storage, 0);
        out.store(null, held, 0);
    }

    fn trim(&self, out: &mut Emitter) {
        let cell = self.cell(out);
        self.runtime.trim.call(out, &[cell]);
    }

    fn cell(&self, out: &mut Emitter) -> Value {
        match self.cell {
            Cell::Own(slot) => out.body.slot_address(slot),
            Cell::OfThread(slot) => {
                let variable = out.body.slot_address(slot);
                out.load(Type::Ptr, variable, 0)
            }
        }
    }
}

fn size_and_align(out: &mut Emitter, child: Child) -> [Value; 2] {
    let coroutine = out.body.symbol_address(child.frame.coroutine);
    [Intrinsic::CoroSizeOf, Intrinsic::CoroAlignOf]
        .map(|ask| out.value(Op::Intrinsic(ask), &[coroutine], Type::I64))
}
