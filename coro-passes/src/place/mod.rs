//! Placement: a proof says that a frame may take its slot, and this pass decides whether it should.
//!
//! It reads only the IR. Split has given each such slot its size and marked it `unplaced`, and elision has marked
//! `recursive` those that can have no size. A frame that is over budget goes to a side stack, or back to the heap: its
//! call then gets null for storage, which makes the coroutine allocate.

mod budget;
mod side_stack;

use coro_ir::{Body, FrameFlags, Module, SecondaryMap, Slot, SlotData, Symbol};
use rustc_hash::FxHashSet;

pub(crate) use self::budget::Budgets;
use self::budget::{Account, Request};
use self::side_stack::Runtime;
use crate::Options;
use crate::analysis::operands::is_lifetime_marker;
use crate::edit::{rewrite_insts, with_body};
use crate::plan::{EntryId, MovedTo};
use crate::remark::{Budget, Placement};

pub(crate) fn has_flag(slot: &SlotData, flags: FrameFlags) -> bool {
    slot.frame.is_some_and(|frame| frame.flags.intersects(flags))
}

/// Whether the slot is sized or recursive, and not yet placed.
pub(crate) fn awaits_placement(slot: &SlotData) -> bool {
    has_flag(slot, FrameFlags::UNPLACED | FrameFlags::RECURSIVE)
}

fn lacks_link(module: &Module, slot: &SlotData) -> bool {
    slot.frame.is_some_and(|frame| {
        frame.site.is_some()
            && !frame.flags.contains(FrameFlags::LINKED)
            && side_stack::reads_link(module, frame.coroutine)
    })
}

fn placement(slot: &SlotData, is_in_coroutine: bool) -> Placement {
    let is_in_parent =
        is_in_coroutine && !slot.outside_frame && !has_flag(slot, FrameFlags::ON_STACK);
    if is_in_parent { Placement::Parent } else { Placement::Stack }
}

pub(crate) struct Placer<'a> {
    options: &'a Options,
    pub budgets: Budgets,
    pub moves: Vec<(EntryId, MovedTo)>,
    runtime: Option<Runtime>,
}

impl<'a> Placer<'a> {
    pub fn new(module: &Module, options: &'a Options) -> Self {
        Self { options, budgets: Budgets::new(module, options), moves: Vec::new(), runtime: None }
    }

    /// The side stack's functions, once some frame has needed them.
    pub fn added_functions(&self) -> &[Symbol] {
        self.runtime.as_ref().map_or(&[], |runtime| &runtime.functions)
    }

    /// Places one function's frames. Its callees should be done. Returns whether it had any to place.
    pub fn run(&mut self, module: &mut Module, symbol: Symbol) -> bool {
        let is_coroutine = module.function(symbol).is_some_and(|function| function.is_coroutine);
        let slots = || module.body(symbol).into_iter().flat_map(|body| body.slots.values());
        let had_any = slots().any(|slot| awaits_placement(slot) || lacks_link(module, slot));
        let placed = || slots().filter(|slot| slot.frame.is_some() && !awaits_placement(slot));
        let on_stack = placed().filter(|slot| placement(slot, is_coroutine) == Placement::Stack);
        let mut account = self.budgets.open(
            module,
            symbol,
            placed().map(|slot| slot.size).sum(),
            on_stack.map(|slot| slot.size).sum(),
        );
        let decide = |module: &Module, body: &mut Body| {
            self.decide(module, body, is_coroutine, &mut account)
        };
        let aside = with_body(module, symbol, decide).unwrap_or_default();
        self.budgets.close(account);
        if !(aside.moved.is_empty() && aside.linked.is_empty()) {
            let runtime = self
                .runtime
                .get_or_insert_with(|| Runtime::add_to(module, self.options.max_elided_size));
            let may_share =
                self.options.thread_locals && self.budgets.recursion_limit(symbol).is_some();
            side_stack::lower(module, symbol, &aside, may_share, runtime, self.options);
        }
        had_any
    }

    /// The smallest frames get their room first.
    fn decide(
        &mut self,
        module: &Module,
        body: &mut Body,
        is_coroutine: bool,
        account: &mut Account,
    ) -> side_stack::Slots {
        let mut waiting: Vec<Slot> =
            body.slots.keys().filter(|&slot| awaits_placement(&body[slot])).collect();
        waiting.sort_by_key(|&slot| body[slot].size);
        let (mut aside, mut is_refused) =
            (side_stack::Slots::default(), SecondaryMap::<Slot, bool>::new());
        let most_moved = side_stack::most_slots(body, is_coroutine);
        for &slot in &waiting {
            let (placement, data) = (placement(&body[slot], is_coroutine), &mut body[slot]);
            let Some(frame) = &mut data.frame else { continue };
            frame.flags -= FrameFlags::UNPLACED;
            if frame.flags.contains(FrameFlags::RECURSIVE) {
                aside.moved.push(slot);
                continue;
            }
            let request = Request {
                size: data.size,
                placement,
                is_likely: !frame.flags.contains(FrameFlags::RARE),
                has_many_parents: frame.flags.contains(FrameFlags::MANY_PARENTS),
                must_elide: frame.flags.contains(FrameFlags::MUST_ELIDE),
            };
            let Err((budget, limit)) = self.budgets.grant(account, &request) else {
                continue;
            };
            // A frame that is over a limit which `--max-elided-size` sets goes to the heap.
            let can_move = !matches!(budget, Budget::Frame | Budget::Function | Budget::CallChain)
                && data.size <= self.options.max_elided_size
                && self.options.side_stack
                && aside.moved.len() < most_moved
                && !frame.flags.contains(FrameFlags::NO_SIDE_STACK)
                && !(is_coroutine && data.outside_frame);
            let moved = if can_move { MovedTo::SideStack } else { MovedTo::Heap { budget, limit } };
            self.moves.extend(frame.site.map(|id| (id, moved)));
            if can_move {
                aside.moved.push(slot);
            } else {
                (*data, is_refused[slot]) = (SlotData::new(0, 1), true);
            }
        }
        if waiting.iter().any(|&slot| is_refused[slot]) {
            withdraw(body, &is_refused);
        }
        let moved: FxHashSet<Slot> = aside.moved.iter().copied().collect();
        for (slot, data) in body.slots.iter_mut() {
            if lacks_link(module, data)
                && !moved.contains(&slot)
                && let Some(frame) = &mut data.frame
            {
                frame.flags |= FrameFlags::LINKED;
                aside.linked.push(slot);
            }
        }
        aside
    }
}

/// Passes null in place of these slots.
fn withdraw(body: &mut Body, is_refused: &SecondaryMap<Slot, bool>) {
    let null = body.null();
    let names_refused =
        |body: &Body, value| body.as_slot(value).is_some_and(|(slot, _)| is_refused[slot]);
    rewrite_insts(body, |out, inst| {
        if is_lifetime_marker(&out.body[inst]) && names_refused(out.body, out.body[inst].args[0]) {
            return;
        }
        let kept = |value| if names_refused(out.body, value) { null } else { value };
        let operands: Vec<_> = out.body[inst].uses().map(kept).collect();
        for (operand, new) in out.body[inst].uses_mut().zip(operands) {
            *operand = new;
        }
        out.keep(inst);
    });
}
