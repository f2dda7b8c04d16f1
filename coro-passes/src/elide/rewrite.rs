//! Gives each elided frame a slot, and hands the slot down to the call that makes the coroutine.
//!
//! A factory `@f` whose frames a caller holds becomes `@f.in`, with one more parameter for each. `@f` passes nulls.

use std::collections::BTreeMap;
use std::sync::Arc;

use coro_ir::cfg::EdgeId;
use coro_ir::runtime::RuntimeFunction;
use coro_ir::{
    Body, CallHints, Edge, FrameSlot, Inst, Intrinsic, Module, Op, Slot, SlotData, Symbol, Type,
    Value,
};
use rustc_hash::FxHashMap;

use super::sites::{Site, SiteId};
use super::track::End;
use crate::edit::emit::Emitter;
use crate::edit::{rewrite_insts, variant, with_body};

pub(super) struct Elision {
    pub site: SiteId,
    pub remark: u32,
    pub ends: Vec<End>,
    pub outside_frame: bool,
}

#[derive(Default)]
struct Work<'e> {
    held: Vec<&'e Elision>,
    /// The sites whose storage a caller brings, in the order of the new parameters.
    passed_in: Vec<SiteId>,
}

pub(super) fn apply(module: &mut Module, sites: &[Site], elisions: &[Elision]) {
    let mut work = BTreeMap::<Symbol, Work>::new();
    let mut is_passed_in = vec![false; sites.len()];
    for elision in elisions {
        work.entry(sites[elision.site].function).or_default().held.push(elision);
        let mut next = sites[elision.site].inner;
        while let Some(inner) =
            next.filter(|&inner| !std::mem::replace(&mut is_passed_in[inner], true))
        {
            work.entry(sites[inner].function).or_default().passed_in.push(inner);
            next = sites[inner].inner;
        }
    }
    let factories = work.iter().filter(|(_, work)| !work.passed_in.is_empty());
    let variants: FxHashMap<Symbol, Symbol> = factories
        .map(|(&symbol, work)| {
            (symbol, variant::with_storage(module, symbol, work.passed_in.len()))
        })
        .collect();
    for (symbol, own) in &work {
        with_body(module, variants.get(symbol).copied().unwrap_or(*symbol), |_, body| {
            let mut storage: Vec<(SiteId, Value)> = own
                .passed_in
                .iter()
                .map(|&site| (site, body.add_param(body.entry(), Type::Ptr)))
                .collect();
            let slots: Vec<Slot> = own
                .held
                .iter()
                .map(|elision| add_slot(body, &sites[elision.site], elision))
                .collect();
            storage.extend(
                own.held
                    .iter()
                    .zip(&slots)
                    .map(|(elision, &slot)| (elision.site, body.slot_address(slot))),
            );
            storage.sort_by_key(|&(site, _)| sites[site].call);
            for given in storage.chunk_by(|a, b| sites[a.0].call == sites[b.0].call) {
                let site = &sites[given[0].0];
                let Some(factory) = site.inner.map(|inner| sites[inner].function) else {
                    body[site.call].args.push(given[0].1);
                    if let Op::Call(call) = &mut body[site.call].op {
                        call.hints |= CallHints::IN_STORAGE;
                    }
                    continue;
                };
                let null = body.null();
                let for_inner = |&inner: &SiteId| {
                    given
                        .iter()
                        .find(|(site, _)| sites[*site].inner == Some(inner))
                        .map_or(null, |&(_, value)| value)
                };
                pass_to_variant(
                    body,
                    site.call,
                    variants[&factory],
                    work[&factory].passed_in.iter().map(for_inner),
                );
            }
            add_markers(
                body,
                own.held
                    .iter()
                    .zip(slots)
                    .map(|(elision, slot)| (sites[elision.site].call, &elision.ends[..], slot)),
            );
        });
    }
}

fn add_slot(body: &mut Body, site: &Site, elision: &Elision) -> Slot {
    let frame = Some(FrameSlot { coroutine: site.coroutine, site: Some(elision.remark) });
    body.slots.push(SlotData { frame, outside_frame: elision.outside_frame, ..SlotData::new(0, 8) })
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

fn add_markers<'e>(body: &mut Body, lives: impl Iterator<Item = (Inst, &'e [End], Slot)>) {
    let mut starts = FxHashMap::<Inst, Vec<Slot>>::default();
    let mut ends = FxHashMap::<End, Vec<Slot>>::default();
    for (call, own_ends, slot) in lives {
        starts.entry(call).or_default().push(slot);
        own_ends.iter().for_each(|&end| ends.entry(end).or_default().push(slot));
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
            slots.iter().for_each(|&slot| out.mark(Intrinsic::LifetimeEnd, slot));
            out.insert_before_terminator(middle);
        }
    }
    rewrite_insts(body, |out, inst| {
        starts
            .get(&inst)
            .into_iter()
            .flatten()
            .for_each(|&slot| out.mark(Intrinsic::LifetimeStart, slot));
        out.keep(inst);
        ends.get(&(inst, None))
            .into_iter()
            .flatten()
            .for_each(|&slot| out.mark(Intrinsic::LifetimeEnd, slot));
    });
}

/// Has each direct call to a coroutine tell the runtime which remark its heap frames count under.
pub(super) fn announce_sites(module: &mut Module, calls: &BTreeMap<Symbol, FxHashMap<Inst, u32>>) {
    let (hook, signature) = (
        RuntimeFunction::StatsSite.declare_in(module),
        RuntimeFunction::StatsSite.declaration().signature,
    );
    for (&symbol, remarks) in calls {
        with_body(module, symbol, |_, body| {
            rewrite_insts(body, |out, inst| {
                if let Some(&remark) = remarks.get(&inst) {
                    let remark = out.body.int(Type::I32, remark);
                    out.call(hook, &signature, &[remark]);
                }
                out.keep(inst);
            });
        });
    }
}

/// A frame that now holds a child is touched whenever the child is, so a `coro.dead` of it may have become false.
pub(super) fn drop_dead_hints(module: &mut Module) {
    for symbol in crate::edit::defined_functions(module) {
        with_body(module, symbol, |_, body| {
            rewrite_insts(body, |out, inst| {
                if !out.body[inst].is(Intrinsic::CoroDead) {
                    out.keep(inst);
                }
            });
        });
    }
}
