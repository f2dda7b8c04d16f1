//! Gives each elided frame a slot, and hands the slot down to the call that makes the coroutine.
//!
//! A factory `@f` whose frames a caller holds becomes `@f.in`, with one more parameter for each. `@f` passes nulls.

use std::collections::BTreeMap;
use std::sync::Arc;

use coro_ir::cfg::EdgeId;
use coro_ir::{
    Body, CallHints, Edge, FrameFlags, FrameSlot, Inst, Intrinsic, Module, Op, Slot, SlotData,
    Symbol, Type, Value,
};
use rustc_hash::FxHashMap;

use crate::edit::emit::Emitter;
use crate::edit::{defined_functions, rewrite_insts, variant, with_body};
use crate::plan::{End, Entry, NO_ENTRY, Plan, Site, SiteId, Success};

/// What there is to do in one function.
#[derive(Default)]
struct Work<'p> {
    held: Vec<(&'p Entry, &'p Success)>,
    /// The sites whose storage a caller brings, in the order of the new parameters.
    passed_in: Vec<SiteId>,
    /// The function that takes those parameters.
    variant: Option<Symbol>,
}

pub(crate) fn rewrite(module: &mut Module, plan: &Plan) {
    renumber_given_frames(module, plan);
    let mut work = BTreeMap::<Symbol, Work>::new();
    let mut is_passed_in = vec![false; plan.sites.len()];
    for (entry, success) in plan.elisions() {
        let site = &plan.sites[entry.site];
        work.entry(site.function).or_default().held.push((entry, success));
        let mut next = site.inner;
        while let Some(inner) = next.filter(|&inner| !is_passed_in[inner]) {
            is_passed_in[inner] = true;
            work.entry(plan.sites[inner].function).or_default().passed_in.push(inner);
            next = plan.sites[inner].inner;
        }
    }
    for (&symbol, own) in work.iter_mut().filter(|(_, own)| !own.passed_in.is_empty()) {
        own.variant = Some(variant::with_storage(module, symbol, own.passed_in.len()));
    }
    for (&symbol, own) in &work {
        with_body(module, own.variant.unwrap_or(symbol), |_, body| {
            let mut storage = Vec::new();
            for &site in &own.passed_in {
                storage.push((site, body.add_param(body.entry(), Type::Ptr)));
            }
            let mut lives = Vec::new();
            for &(entry, success) in &own.held {
                let site = &plan.sites[entry.site];
                let slot = add_slot(body, plan, entry, success);
                storage.push((entry.site, body.slot_address(slot)));
                lives.push((site.call, &success.ends[..], slot));
            }
            storage.sort_by_key(|&(site, _)| plan.sites[site].call);
            for given in storage.chunk_by(|a, b| plan.sites[a.0].call == plan.sites[b.0].call) {
                pass_storage(body, &plan.sites, given, &work);
            }
            add_markers(body, lives);
        });
    }
    if plan.elisions().any(|(_, success)| success.crosses_suspend) {
        drop_dead_hints(module);
    }
}

/// The input may have frames that an earlier run elided, under ids that now name other entries.
fn renumber_given_frames(module: &mut Module, plan: &Plan) {
    if plan.given.is_empty() && plan.entries.is_empty() {
        return;
    }
    for symbol in defined_functions(module) {
        with_body(module, symbol, |_, body| {
            let ids = body.slots.values_mut().filter_map(|slot| slot.frame.as_mut()?.site.as_mut());
            for id in ids.filter(|id| **id >= plan.first_id) {
                *id = NO_ENTRY;
            }
        });
    }
    for (id, given) in (plan.first_id..).zip(&plan.given) {
        with_body(module, given.function, |_, body| {
            body[given.slot].frame = Some(FrameSlot { site: Some(id), ..given.frame })
        });
    }
}

fn add_slot(body: &mut Body, plan: &Plan, entry: &Entry, success: &Success) -> Slot {
    let (site, mut flags) = (&plan.sites[entry.site], FrameFlags::empty());
    flags.set(FrameFlags::RECURSIVE, success.is_recursive);
    flags.set(FrameFlags::NO_SIDE_STACK, !site.may_use_side_stack);
    flags.set(FrameFlags::ON_STACK, !success.crosses_suspend);
    flags.set(FrameFlags::RARE, entry.is_rare);
    flags.set(FrameFlags::MANY_PARENTS, entry.has_many_parents);
    flags.set(FrameFlags::MUST_ELIDE, entry.must_elide);
    let frame = Some(FrameSlot { coroutine: site.coroutine, site: Some(entry.id), flags });
    body.slots.push(SlotData {
        frame,
        outside_frame: entry.outside_frame,
        in_frame: success.needs_frame,
        ..SlotData::new(0, 8)
    })
}

/// `given` has the storage for those sites of one call that get any.
fn pass_storage(
    body: &mut Body,
    sites: &[Site],
    given: &[(SiteId, Value)],
    work: &BTreeMap<Symbol, Work>,
) {
    let (site, storage) = (&sites[given[0].0], given[0].1);
    let factory = site.inner.map(|inner| &work[&sites[inner].function]);
    if let Some(Work { passed_in, variant: Some(variant), .. }) = factory {
        let by_inner: FxHashMap<_, _> =
            given.iter().map(|&(site, value)| (sites[site].inner, value)).collect();
        let null = body.null();
        let storage =
            passed_in.iter().map(|&inner| by_inner.get(&Some(inner)).copied().unwrap_or(null));
        pass_to_variant(body, site.call, *variant, storage);
    } else if let Op::Call(call) = &mut body[site.call].op {
        call.hints |= CallHints::IN_STORAGE;
        body[site.call].args.push(storage);
    }
}

fn pass_to_variant(
    body: &mut Body,
    inst: Inst,
    variant: Symbol,
    storage: impl ExactSizeIterator<Item = Value>,
) {
    body[inst].args[0] = body.symbol_address(variant);
    if let Op::Call(call) = &mut body[inst].op {
        Arc::make_mut(&mut call.signature)
            .params
            .extend(std::iter::repeat_n(coro_ir::Param::from(Type::Ptr), storage.len()));
    }
    body[inst].args.extend(storage);
}

/// Each slot starts just before its call.
fn add_markers(body: &mut Body, lives: Vec<(Inst, &[End], Slot)>) {
    let mut starts = FxHashMap::<Inst, Vec<Slot>>::default();
    let mut ends = FxHashMap::<End, Vec<Slot>>::default();
    for (call, own_ends, slot) in lives {
        starts.entry(call).or_default().push(slot);
        for &end in own_ends {
            ends.entry(end).or_default().push(slot);
        }
    }
    for from in body.live_blocks().collect::<Vec<_>>() {
        let last = body.terminator(from);
        for index in 0..body[last].edges.len() {
            let is_suspended =
                matches!(body[last].op, Op::Suspend { .. }) && index == Edge::SUSPENDED;
            let Some(slots) = ends.get(&(last, Some(index))).filter(|_| !is_suspended) else {
                continue;
            };
            let middle = body.split_edge(EdgeId { from, index });
            let mut out = Emitter::new(body, body[last].loc);
            for &slot in slots {
                out.mark(Intrinsic::LifetimeEnd, slot);
            }
            out.insert_before_terminator(middle);
        }
    }
    rewrite_insts(body, |out, inst| {
        for &slot in starts.get(&inst).into_iter().flatten() {
            out.mark(Intrinsic::LifetimeStart, slot);
        }
        out.keep(inst);
        for &slot in ends.get(&(inst, None)).into_iter().flatten() {
            out.mark(Intrinsic::LifetimeEnd, slot);
        }
    });
}

/// A frame that now holds a child is touched whenever the child is, so a `coro.dead` of it may have become false.
fn drop_dead_hints(module: &mut Module) {
    for symbol in defined_functions(module) {
        with_body(module, symbol, |_, body| {
            rewrite_insts(body, |out, inst| {
                if !out.body[inst].is(Intrinsic::CoroDead) {
                    out.keep(inst);
                }
            });
        });
    }
}
