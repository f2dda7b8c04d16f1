//! Adds the calls into the runtime that count frames for `--stats`, and that check elided ones for `coroc check`.
//!
//! A ramp reports each frame that it makes. It finds the plan's entry for an elided frame in the first word of the
//! storage, and the caller announces that of a heap frame just before the call.

use std::collections::BTreeMap;

use coro_ir::cfg::EdgeId;
use coro_ir::runtime::RuntimeFunction;
use coro_ir::{
    Body, Edge, FrameFlags, Inst, Intrinsic, Module, Op, SecondaryMap, Slot, SlotData, Symbol,
    Type, Value,
};
use rustc_hash::FxHashMap;

use crate::Options;
use crate::analysis::operands::is_lifetime_marker;
use crate::edit::emit::Emitter;
use crate::edit::{rewrite_insts, with_body};
use crate::plan::{EntryId, Plan};
use crate::split::Parts;

/// Has each direct call of a coroutine say which entry its heap frames count under.
pub(crate) fn announce_sites(module: &mut Module, plan: &Plan) {
    let mut calls = BTreeMap::<Symbol, FxHashMap<Inst, EntryId>>::new();
    for entry in &plan.entries {
        if let Some(site) = plan.chain(entry.site).last() {
            calls.entry(site.function).or_default().insert(site.call, entry.counted_as);
        }
    }
    for (symbol, ids) in calls {
        let announce = Hook::new(module, RuntimeFunction::StatsSite);
        with_body(module, symbol, |_, body| {
            rewrite_insts(body, |out, inst| {
                if let Some(&id) = ids.get(&inst) {
                    let id = out.body.int(Type::I32, id);
                    announce.call(out, &[id]);
                }
                out.keep(inst);
            });
        });
    }
}

/// Instruments the frames that have been placed in this function since it was last instrumented.
pub(crate) fn frames(module: &mut Module, symbol: Symbol, options: &Options) {
    let is_due = |slot: &SlotData| {
        let done_or_early = FrameFlags::INSTRUMENTED | FrameFlags::UNPLACED | FrameFlags::RECURSIVE;
        slot.size > 0
            && slot
                .frame
                .is_some_and(|frame| frame.site.is_some() && !frame.flags.intersects(done_or_early))
    };
    let slots = module.body(symbol).into_iter().flat_map(|body| &body.slots);
    let due: Vec<Slot> = slots.filter(|(_, data)| is_due(data)).map(|(slot, _)| slot).collect();
    if due.is_empty() || !(options.count_frames || options.check_frames) {
        return;
    }
    let hooks = [RuntimeFunction::CheckPlace, RuntimeFunction::CheckEnd];
    let hooks = options.check_frames.then(|| hooks.map(|hook| Hook::new(module, hook)));
    with_body(module, symbol, |_, body| {
        if let Some(hooks) = hooks {
            check(body, &due, hooks);
        }
        if options.count_frames {
            label(body, &due);
        }
        for &slot in &due {
            if let Some(frame) = &mut body[slot].frame {
                frame.flags |= FrameFlags::INSTRUMENTED;
            }
        }
    });
}

/// Counts the frames that a new ramp makes, and mends the checks of the children that split left on the stack.
pub(crate) fn parts(module: &mut Module, parts: &Parts, options: &Options) {
    if options.count_frames {
        let count = Hook::new(module, RuntimeFunction::StatsFrame);
        with_body(module, parts.in_storage.unwrap_or(parts.ramp), |_, body| {
            let storage = parts.in_storage.and(body[body.entry()].params.last().copied());
            let storage = storage.unwrap_or_else(|| body.null());
            let mut out = Emitter::at_entry(body);
            let size = out.int(parts.frame.size);
            count.call(&mut out, &[storage, size]);
            out.insert_at_entry();
        });
    }
    let Some(check_place) = module.lookup(RuntimeFunction::CheckPlace.word()) else { return };
    for &part in &parts.functions {
        with_body(module, part, |_, body| {
            let checks: Vec<Inst> = body
                .live_insts()
                .filter(|&inst| body.direct_callee(inst) == Some(check_place))
                .collect();
            for inst in checks {
                // With no parent, the runtime expects the frame on the stack.
                if let [_callee, frame, _size, _parent, _parent_size] = body[inst].args[..]
                    && body.as_slot(frame).is_some_and(|(_, offset)| offset == 0)
                {
                    body[inst].args[3] = body.null();
                }
            }
        });
    }
}

#[derive(Clone, Copy)]
struct Hook {
    function: RuntimeFunction,
    symbol: Symbol,
}

impl Hook {
    fn new(module: &mut Module, function: RuntimeFunction) -> Self {
        Self { function, symbol: function.declare_in(module) }
    }

    fn call(self, out: &mut Emitter, args: &[Value]) {
        out.call(self.symbol, &self.function.declaration().signature, args);
    }
}

/// The slot that the instruction starts or ends, if it is a marker.
fn marked_slot(body: &Body, inst: Inst) -> Option<Slot> {
    let data = Some(&body[inst]).filter(|data| is_lifetime_marker(data))?;
    Some(body.as_slot(data.args[0])?.0)
}

/// Writes each slot's entry into it whenever it starts.
fn label(body: &mut Body, slots: &[Slot]) {
    let mut ids = SecondaryMap::<Slot, Option<EntryId>>::new();
    for &slot in slots {
        ids[slot] = body[slot].frame.and_then(|frame| frame.site);
    }
    rewrite_insts(body, |out, inst| {
        out.keep(inst);
        if out.body[inst].is(Intrinsic::LifetimeStart)
            && let Some(id) = marked_slot(out.body, inst).and_then(|slot| ids[slot])
        {
            let (id, address) = (out.body.int(Type::I32, id), out.body[inst].args[0]);
            out.store(id, address, 0);
        }
    });
}

/// Has the runtime check where each frame lies when its slot starts, and overwrite it when the slot ends.
fn check(body: &mut Body, slots: &[Slot], [check_place, check_end]: [Hook; 2]) {
    let begin = body.live_insts().find(|&inst| body[inst].is(Intrinsic::CoroBegin));
    let parent = begin.map(|begin| body.result(begin));
    // A slot may end on a path where it never started, and its bytes may then be another's, so a flag says whether it
    // is in use. The flag of a slot on the stack is there too, as the parent's frame may be gone when it is needed.
    let mut flags = SecondaryMap::<Slot, Option<Slot>>::new();
    for &slot in slots {
        let is_on_stack =
            body[slot].frame.is_some_and(|frame| frame.flags.contains(FrameFlags::ON_STACK));
        body[slot].outside_frame |= parent.is_some() && is_on_stack;
        let outside_frame = body[slot].outside_frame;
        flags[slot] = Some(body.slots.push(SlotData { outside_frame, ..SlotData::new(1, 1) }));
    }
    rewrite_insts(body, |out, inst| {
        let Some((slot, flag)) =
            marked_slot(out.body, inst).and_then(|slot| Some((slot, flags[slot]?)))
        else {
            return out.keep(inst);
        };
        let (address, size) = (out.body[inst].args[0], out.int(out.body[slot].size));
        if out.body[inst].is(Intrinsic::LifetimeEnd) {
            let flag_address = out.body.slot_address(flag);
            let is_in_use = out.load(Type::I1, flag_address, 0);
            check_end.call(out, &[address, size, is_in_use]);
            set_flags(out, &[flag], false);
            return out.keep(inst);
        }
        out.keep(inst);
        let (around, room) = match parent.filter(|_| !out.body[slot].outside_frame) {
            Some(parent) => (parent, out.value(Op::Intrinsic(Intrinsic::CoroSize), &[], Type::I64)),
            None => (out.body.null(), out.int(0)),
        };
        check_place.call(out, &[address, size, around, room]);
        set_flags(out, &[flag], true);
    });

    let mut flags: Vec<Slot> = flags.values().flatten().copied().collect();
    let mut out = Emitter::at_entry(body);
    set_flags(&mut out, &flags, false);
    out.insert_at_entry();
    // Each activation has a stack of its own.
    flags.retain(|&flag| body[flag].outside_frame);
    let suspends = |&block: &_| {
        !flags.is_empty() && matches!(body[body.terminator(block)].op, Op::Suspend { .. })
    };
    for from in body.live_blocks().filter(suspends).collect::<Vec<_>>() {
        for index in [Edge::RESUME, Edge::DESTROY] {
            let start = body.split_edge(EdgeId { from, index });
            let mut out = Emitter::new(body, body[body.terminator(from)].loc);
            set_flags(&mut out, &flags, false);
            out.insert_at(start, 0);
        }
    }
}

fn set_flags(out: &mut Emitter, flags: &[Slot], value: bool) {
    for &flag in flags {
        let (value, address) =
            (out.body.int(Type::I1, u8::from(value)), out.body.slot_address(flag));
        out.store(value, address, 0);
    }
}
