//! Totals: of the sites that `explain` found, and of the frames that a run made.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use coro_runtime::SiteCount;

use super::sources::display_location;
use super::{Table, counted};
use crate::{Placement, Reason, Remark, Verdict, names};

fn is_in_parent(remark: &Remark) -> bool {
    matches!(remark.verdict, Verdict::Elided { placement: Placement::Parent, .. })
}

/// `shown` of the remarks passed the filters.
pub fn summary(remarks: &[Remark], shown: usize) -> String {
    if remarks.is_empty() {
        return "no coroutine is created here\n".to_owned();
    }
    let mut reasons = BTreeMap::<Reason, usize>::new();
    remarks
        .iter()
        .filter_map(Remark::reason)
        .for_each(|reason| *reasons.entry(reason).or_default() += 1);
    let on_heap: usize = reasons.values().sum();
    let elided = remarks.len() - on_heap;
    let in_parent = remarks.iter().filter(|remark| is_in_parent(remark)).count();

    let mut text = format!("{}: {elided} elided", counted(remarks.len() as u64, "site"));
    if elided > 0 {
        text += &format!(" ({} on the stack, {in_parent} inside a parent)", elided - in_parent);
    }
    text += &format!(", {on_heap} on the heap");
    if on_heap > 0 {
        let each: Vec<_> =
            reasons.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        text += &format!(" ({})", each.join(", "));
    }
    if shown < remarks.len() {
        text += &format!("; {shown} shown");
    }
    text + "\n"
}

/// The frames of one run, and its allocating sites with the costliest first.
pub fn stats(counts: &[SiteCount], remarks: &[Remark]) -> String {
    let remark_of = |count: &SiteCount| remarks.get(count.site as usize);
    let (mut on_heap, mut on_stack, mut in_parent) = (0, 0, 0);
    for count in counts {
        on_heap += count.heap.frames;
        let place =
            if remark_of(count).is_some_and(is_in_parent) { &mut in_parent } else { &mut on_stack };
        *place += count.storage.frames;
    }
    let totals = format!(
        "frames: {on_heap} on the heap, {on_stack} on the stack, {in_parent} inside a parent\n"
    );
    if on_heap == 0 {
        return totals;
    }

    // The contexts of one site share a count, and may differ in their reasons.
    let mut reasons = BTreeMap::<u32, BTreeSet<&str>>::new();
    for remark in remarks {
        reasons.entry(remark.counted_as).or_default().extend(remark.reason().map(Reason::code));
    }
    let mut ranked: Vec<_> = counts.iter().filter(|count| count.heap.frames > 0).collect();
    ranked.sort_by_key(|count| Reverse((count.heap.frames, count.heap.bytes)));
    let mut table = Table::new(&[">allocations", ">bytes", "reason", "coroutine", "site"]);
    for count in ranked {
        let site = match remark_of(count) {
            Some(remark) => [
                Vec::from_iter(reasons.remove(&count.site).unwrap_or_default()).join(","),
                names::short(&remark.symbol),
                remark.location.as_ref().map_or_else(|| remark.caller.clone(), display_location),
            ],
            None => [Reason::UnknownCallee.code(), "", "calls through pointers or from libraries"]
                .map(str::to_owned),
        };
        table.row(
            [count.heap.frames, count.heap.bytes].map(|n| n.to_string()).into_iter().chain(site),
        );
    }
    totals + &table.render("  ")
}
