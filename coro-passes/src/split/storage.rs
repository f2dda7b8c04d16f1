//! Settles a function's elided frames once their coroutines are split: gives each slot its size, sends back to
//! the heap those that are over budget, and points calls with storage at the ramps that take it.

use std::sync::Arc;

use coro_ir::cfg::EdgeId;
use coro_ir::runtime::RuntimeFunction;
use coro_ir::{
    Body, CallHints, Edge, Intrinsic, Module, Op, SecondaryMap, Slot, SlotData, Symbol, Type, Value,
};

use super::budget::{Account, Budgets, Request};
use super::crossing::{Content, Resident};
use crate::analysis::operands::{has_hint, is_lifetime_marker};
use crate::edit::emit::Emitter;
use crate::edit::{rewrite_insts, with_body};
use crate::remark::{Event, Placement, Reason, Verdict};
use crate::{Options, Report};

pub(super) struct Settler<'a> {
    pub options: &'a Options,
    pub report: &'a mut Report,
    pub budgets: Budgets,
    /// For each split coroutine that a call brings storage to, the ramp that takes it.
    pub ramps: SecondaryMap<Symbol, Option<Symbol>>,
}

impl Settler<'_> {
    pub fn settle(&mut self, module: &mut Module, symbol: Symbol) -> bool {
        let hooks = [RuntimeFunction::CheckPlace, RuntimeFunction::CheckEnd];
        let hooks = self.options.check_frames.then(|| hooks.map(|hook| hook.declare_in(module)));
        let frames = module.body(symbol).into_iter().flat_map(|body| body.slots.values());
        let total = frames.filter(|slot| slot.frame.is_some()).map(|slot| slot.size).sum();
        let account = self.budgets.open(module, symbol, total);
        let settle = |module: &Module, body: &mut Body| {
            let sized = self.size_slots(module, body, account);
            if self.options.count_frames || hooks.is_some() {
                sized.iter().for_each(|&slot| self.instrument(body, slot, hooks));
            }
            self.retarget_calls(body) || !sized.is_empty()
        };
        with_body(module, symbol, settle).unwrap_or(false)
    }

    /// Where elision put a slot, and the index of its remark. A slot that the input itself set aside has neither.
    fn placement(&self, slot: &SlotData) -> Option<(Placement, u32)> {
        let site = slot.frame?.site?;
        match self.report.remarks.get(site as usize)?.verdict {
            Verdict::Elided { placement, .. } => Some((placement, site)),
            Verdict::Heap(_) => None,
        }
    }

    fn size_slots(&mut self, module: &Module, body: &mut Body, mut account: Account) -> Vec<Slot> {
        let frame_of = |slot: &SlotData| module.function(slot.frame?.coroutine)?.frame;
        let mut waiting: Vec<_> = body
            .slots
            .iter()
            .filter_map(|(slot, data)| {
                Some((slot, frame_of(data).filter(|frame| frame.size > data.size)?))
            })
            .collect();
        waiting.sort_by_key(|(_, frame)| frame.size);
        let (mut sized, mut refused) = (Vec::new(), SecondaryMap::<Slot, bool>::new());
        for &(slot, frame) in &waiting {
            if let Some((placement, site)) = self.placement(&body[slot]) {
                let remark = &mut self.report.remarks[site as usize];
                let (is_likely, must_elide) = (remark.is_likely, remark.must_elide);
                let request = Request { size: frame.size, placement, is_likely, must_elide };
                if let Err((budget, limit)) = self.budgets.grant(&mut account, &request) {
                    remark.verdict = Verdict::Heap(Reason::TooLarge { budget, limit });
                    remark.steps.retain(|step| step.event == Event::Created);
                    (body[slot].frame, refused[slot]) = (None, true);
                    continue;
                }
            }
            (body[slot].size, body[slot].align) = (frame.size, frame.align);
            sized.push(slot);
        }
        self.budgets.close(account);
        if sized.len() != waiting.len() {
            withdraw(body, &refused);
        }
        sized
    }

    fn retarget_calls(&self, body: &mut Body) -> bool {
        let calls: Vec<_> = body
            .live_insts()
            .filter(|&inst| has_hint(&body[inst], CallHints::IN_STORAGE))
            .collect();
        let mut changed = false;
        for inst in calls {
            let Some(ramp) = body.direct_callee(inst).and_then(|callee| self.ramps[callee]) else {
                continue;
            };
            body[inst].args[0] = body.symbol_address(ramp);
            if let Op::Call(call) = &mut body[inst].op {
                call.hints -= CallHints::IN_STORAGE;
                Arc::make_mut(&mut call.signature).params.push(Type::Ptr.into());
            }
            changed = true;
        }
        changed
    }

    /// Labels the storage for the counters, and has the runtime check it and overwrite it.
    fn instrument(&self, body: &mut Body, slot: Slot, hooks: Option<[Symbol; 2]>) {
        let Some((placement, site)) = self.placement(&body[slot]) else { return };
        let parent = body
            .live_insts()
            .find(|&inst| body[inst].is(Intrinsic::CoroBegin))
            .map(|begin| body.result(begin));
        body[slot].outside_frame |=
            hooks.is_some() && parent.is_some() && placement == Placement::Stack;
        let parent = parent.filter(|_| placement == Placement::Parent);
        // A slot may end on a path where it never started, and its bytes may then be another's.
        // The flag of a slot on the stack is there too, as the parent's frame may be gone when it is needed.
        let outside_frame = body[slot].outside_frame;
        let in_use = body.slots.push(SlotData { outside_frame, ..SlotData::new(1, 1) });
        let (address, flag) = (body.slot_address(slot), body.slot_address(in_use));
        let set_flag = |out: &mut Emitter, value: u8| {
            let value = out.body.int(Type::I1, value);
            out.store(value, flag, 0);
        };
        rewrite_insts(body, |out, inst| {
            if !is_lifetime_marker(&out.body[inst]) || out.body[inst].args[0] != address {
                return out.keep(inst);
            }
            let size = out.int(out.body[slot].size);
            if out.body[inst].is(Intrinsic::LifetimeEnd) {
                if let Some([_, check_end]) = hooks {
                    let in_use = out.load(Type::I1, flag, 0);
                    out.call(
                        check_end,
                        &RuntimeFunction::CheckEnd.declaration().signature,
                        &[address, size, in_use],
                    );
                    set_flag(out, 0);
                }
                return out.keep(inst);
            }
            out.keep(inst);
            if self.options.count_frames {
                let site = out.body.int(Type::I32, site);
                out.store(site, address, 0);
            }
            if let Some([check_place, _]) = hooks {
                let around: [Value; 2] = match parent {
                    Some(parent) => {
                        [parent, out.value(Op::Intrinsic(Intrinsic::CoroSize), &[], Type::I64)]
                    }
                    None => [out.body.null(), out.int(0)],
                };
                out.call(
                    check_place,
                    &RuntimeFunction::CheckPlace.declaration().signature,
                    &[address, size, around[0], around[1]],
                );
                set_flag(out, 1);
            }
        });
        let mut out = Emitter::at_entry(body);
        set_flag(&mut out, 0);
        out.insert_at_entry();
        for from in body.live_blocks().filter(|_| outside_frame).collect::<Vec<_>>() {
            let last = body.terminator(from);
            if matches!(body[last].op, Op::Suspend { .. }) {
                for index in [Edge::RESUME, Edge::DESTROY] {
                    let start = body.split_edge(EdgeId { from, index });
                    let mut out = Emitter::new(body, body[last].loc);
                    set_flag(&mut out, 0);
                    out.insert_at(start, 0);
                }
            }
        }
    }
}

/// A child that turns out to live across no suspend stays on the stack. Its remark, and the check of its place in
/// each copy of the coroutine, have to say so.
pub(super) fn correct_placements(
    module: &Module,
    bodies: [&mut Body; 2],
    residents: &[Resident],
    report: &mut Report,
) {
    let mut is_on_stack = SecondaryMap::<Slot, bool>::new();
    bodies[0].slots.iter().for_each(|(slot, data)| is_on_stack[slot] = data.frame.is_some());
    for resident in residents {
        if let Content::Slot(slot) = resident.content {
            is_on_stack[slot] = false;
        }
    }
    for (_, data) in bodies[0].slots.iter().filter(|&(slot, _)| is_on_stack[slot]) {
        let remark = data.frame.and_then(|frame| report.remarks.get_mut(frame.site? as usize));
        if let Some(Verdict::Elided { placement, .. }) = remark.map(|remark| &mut remark.verdict) {
            *placement = Placement::Stack;
        }
    }
    let Some(hook) = module.lookup(RuntimeFunction::CheckPlace.word()) else { return };
    for body in bodies {
        let checks: Vec<_> =
            body.live_insts().filter(|&inst| body.direct_callee(inst) == Some(hook)).collect();
        for inst in checks {
            if let [_, frame, _, _, _] = body[inst].args[..]
                && body.as_slot(frame).is_some_and(|(slot, _)| is_on_stack[slot])
            {
                body[inst].args[3] = body.null();
            }
        }
    }
}

/// Passes null in place of these slots.
fn withdraw(body: &mut Body, refused: &SecondaryMap<Slot, bool>) {
    let null = body.null();
    rewrite_insts(body, |out, inst| {
        let is_refused =
            |body: &Body, value| body.as_slot(value).is_some_and(|(slot, _)| refused[slot]);
        if is_lifetime_marker(&out.body[inst]) && is_refused(out.body, out.body[inst].args[0]) {
            return;
        }
        for position in 0..out.body[inst].args.len() {
            if is_refused(out.body, out.body[inst].args[position]) {
                out.body[inst].args[position] = null;
            }
        }
        out.keep(inst);
    });
}
