//! Totals: of the sites that `explain` found, and of the frames that a run made.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use coro_runtime::SiteCount;

use super::sources::display_location;
use super::{Table, counted};
use crate::{Placement, Reason, Remark, Verdict, names};

/// How many sites or frames are in each place.
#[derive(Default)]
struct Places {
    stack: u64,
    parent: u64,
    side_stack: u64,
}

impl Places {
    /// Storage that has no remark is the input's own, and counts as stack.
    fn add(&mut self, remark: Option<&Remark>, count: u64) {
        *match remark.map(|remark| remark.verdict) {
            Some(Verdict::Elided { placement: Placement::Parent, .. }) => &mut self.parent,
            Some(Verdict::Elided { placement: Placement::SideStack, .. }) => &mut self.side_stack,
            _ => &mut self.stack,
        } += count;
    }
}

impl std::fmt::Display for Places {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on the stack, {} inside a parent", self.stack, self.parent)?;
        if self.side_stack > 0 {
            write!(f, ", {} on a side stack", self.side_stack)?;
        }
        Ok(())
    }
}

/// `shown` of the remarks passed the filters. `gaps` says what they do not cover.
pub fn summary(remarks: &[Remark], shown: usize, gaps: &[String]) -> String {
    // An export is no call, and there may be none to it, so it is counted apart.
    let (exports, sites): (Vec<&Remark>, Vec<&Remark>) =
        remarks.iter().partition(|remark| remark.reason() == Some(Reason::Exported));
    let mut parts = vec![match (sites.is_empty(), gaps.is_empty()) {
        (false, _) => site_totals(&sites),
        (true, true) => "no coroutine is created here".to_owned(),
        (true, false) => "no site was found".to_owned(),
    }];
    if !exports.is_empty() {
        let exports = counted(exports.len() as u64, "exported coroutine");
        parts.push(format!("{exports}, on the heap in calls from other files"));
    }
    if shown < remarks.len() {
        parts.push(format!("{shown} shown"));
    }
    parts.extend_from_slice(gaps);
    parts.join("; ") + "\n"
}

fn site_totals(remarks: &[&Remark]) -> String {
    let (mut reasons, mut places) = (BTreeMap::<Reason, usize>::new(), Places::default());
    for remark in remarks {
        match remark.reason() {
            Some(reason) => *reasons.entry(reason).or_default() += 1,
            None => places.add(Some(remark), 1),
        }
    }
    let on_heap: usize = reasons.values().sum();
    let elided = remarks.len() - on_heap;

    let mut text = format!("{}: {elided} elided", counted(remarks.len() as u64, "site"));
    if elided > 0 {
        text += &format!(" ({places})");
    }
    text += &format!(", {on_heap} on the heap");
    if on_heap > 0 {
        let each: Vec<_> =
            reasons.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        text += &format!(" ({})", each.join(", "));
    }
    text
}

/// The frames of one run, and its allocating sites with the costliest first.
pub fn stats(counts: &[SiteCount], remarks: &[Remark]) -> String {
    let remark_of = |count: &SiteCount| remarks.get(count.site as usize);
    let (mut on_heap, mut places) = (0, Places::default());
    for count in counts {
        on_heap += count.heap.frames;
        places.add(remark_of(count), count.storage.frames);
    }
    let totals = format!("frames: {on_heap} on the heap, {places}\n");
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
                match Vec::from_iter(reasons.remove(&count.site).unwrap_or_default()) {
                    // Only a side stack can turn away a frame that was to be elided.
                    codes if codes.is_empty() => "side-stack-busy".to_owned(),
                    codes => codes.join(","),
                },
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
