//! Chooses the sites at which a verdict is final, and so become the entries of the plan.
//!
//! A proven site always is one. A frame that a factory returns has an entry in each caller that fails to hold it. One
//! that is lost in another way has its entry where that happens, unless every caller elides it after all.

use coro_ir::{Module, SecondaryMap, Symbol};
use rustc_hash::FxHashMap;

use super::facts::AllFacts;
use crate::analysis::call_graph::Group;
use crate::analysis::call_graph::References;
use crate::plan::{Entry, EntryId, NO_ENTRY, Plan, SiteId};
use crate::remark::Reason;

pub(super) fn list(
    all: &AllFacts,
    references: &References,
    groups: &[Group],
    plan: &Plan,
    is_offered: &[bool],
) -> Vec<Entry> {
    let mut group_of = SecondaryMap::<Symbol, usize>::new();
    for (index, group) in groups.iter().enumerate() {
        for &symbol in &group.functions {
            group_of[symbol] = index;
        }
    }
    let entry = |(id, site_id): (EntryId, SiteId)| {
        let (site, verdict) = (&plan.sites[site_id], &plan.verdicts[site_id]);
        let is_in_parent = verdict.as_ref().is_ok_and(|success| success.crosses_suspend);
        // The frame of a coroutine in the same cycle has no size yet when the caller's is laid out.
        let is_unsized = !is_in_parent && group_of[site.function] == group_of[site.coroutine];
        let mut chain = plan.chain(site_id);
        Entry {
            id,
            site: site_id,
            counted_as: NO_ENTRY,
            must_elide: plan.chain(site_id).any(|site| site.must_elide),
            is_rare: is_in_parent
                && !chain.all(|site| all.of(site.function).is_likely(all.module, site.point.block)),
            has_many_parents: false,
            outside_frame: all.of(site.function).is_coroutine
                && (site.cannot_use_frame || is_unsized),
        }
    };
    let mut sites = final_sites(all, references, plan, is_offered);
    sites.sort_by_key(|&site| plan.verdicts[site].is_err());
    let mut entries: Vec<Entry> =
        (plan.first_id + plan.given.len() as EntryId..).zip(sites).map(entry).collect();
    share_counts(plan, &mut entries);
    entries
}

fn final_sites(
    all: &AllFacts,
    references: &References,
    plan: &Plan,
    is_offered: &[bool],
) -> Vec<SiteId> {
    let count = plan.sites.len();
    let reason = |id: SiteId| plan.verdicts[id].as_ref().err().map(|failure| failure.reason);
    // Callers first: how many calls took each offer, and whether the frame is on the heap in some context.
    let (mut takers, mut stays_on_heap) = (vec![0; count], vec![false; count]);
    let mut has_unseen_callers = vec![false; count];
    for (id, site) in plan.sites.iter().enumerate().rev() {
        let is_closed = all.module[site.function].is_discardable()
            && !references.is_address_taken[site.function];
        has_unseen_callers[id] = !is_offered[id]
            || !is_closed
            || takers[id] == 0
            || takers[id] < references.calls[site.function];
        stays_on_heap[id] = reason(id).is_some() && (stays_on_heap[id] || has_unseen_callers[id]);
        if let Some(inner) = site.inner {
            takers[inner] += 1;
            stays_on_heap[inner] |= stays_on_heap[id];
        }
    }
    // Callees first: whether every factory below did no more than return the frame.
    let mut reports_failure = vec![false; count];
    for (id, site) in plan.sites.iter().enumerate() {
        let was_returned =
            |inner: SiteId| reports_failure[inner] && reason(inner) == Some(Reason::Returned);
        reports_failure[id] = site.must_elide || site.inner.is_none_or(was_returned);
    }
    let is_final = |&id: &SiteId| {
        reason(id).is_none_or(|reason| {
            reports_failure[id]
                && stays_on_heap[id]
                && (reason != Reason::Returned || has_unseen_callers[id])
        })
    };
    (0..count).filter(is_final).collect()
}

/// A running call of a coroutine does not know its context, so its heap frames count under one entry: the first
/// whose frame is on the heap, if there is one.
fn share_counts(plan: &Plan, entries: &mut [Entry]) {
    let call_of =
        |entry: &Entry| plan.chain(entry.site).last().map(|site| (site.function, site.call));
    let mut chosen = FxHashMap::default();
    let on_heap = entries.iter().filter(|entry| plan.verdicts[entry.site].is_err());
    for entry in on_heap.chain(&*entries) {
        chosen.entry(call_of(entry)).or_insert(entry.id);
    }
    for entry in entries {
        entry.counted_as = chosen[&call_of(entry)];
    }
}

/// Any number of a coroutine can be alive if it may be made on the heap, here or by another file, or lies inside one
/// that may. The limits for the stack bound the number of the others.
pub(super) fn find_many_parents(module: &Module, plan: &mut Plan) {
    let entries = &mut plan.entries;
    let functions = module.bodies().map(|(symbol, _)| symbol);
    let mut worklist: Vec<Symbol> =
        functions.filter(|&symbol| !module[symbol].is_discardable()).collect();
    worklist.extend(plan.indirect.iter().map(|site| site.coroutine));
    let mut children = SecondaryMap::<Symbol, Vec<usize>>::new();
    for (position, entry) in entries.iter().enumerate() {
        let site = &plan.sites[entry.site];
        match &plan.verdicts[entry.site] {
            Ok(success) if success.is_recursive => {
                children[site.function].push(position);
                worklist.push(site.coroutine);
            }
            Ok(success) => {
                children[site.function].extend(success.crosses_suspend.then_some(position))
            }
            Err(_) => worklist.push(site.coroutine),
        }
    }
    while let Some(parent) = worklist.pop() {
        for child in std::mem::take(&mut children[parent]) {
            entries[child].has_many_parents = true;
            worklist.push(plan.sites[entries[child].site].coroutine);
        }
    }
}
