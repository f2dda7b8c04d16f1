//! Elision: proves for each creation site that the frame can be a slot of the caller, and makes it one.
//!
//! It reads the whole module before any coroutine is split, callees first. A site that fails in a plain function
//! is offered to that function's callers. Budgets are left to split, which knows the sizes.

mod confine;
mod facts;
mod lending;
mod report;
mod rewrite;
mod sites;
mod thread_exits;
mod track;
mod unwinding;
mod writers;

use std::collections::BTreeMap;

use coro_ir::{CallHints, Convention, Module, SecondaryMap, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use self::confine::Confinement;
use self::facts::AllFacts;
use self::sites::{Finding, References, Site, SiteId, is_coroutine};
use self::track::{Proven, Refuted, Tracker};
use crate::Options;
use crate::analysis::call_graph::{self, Group};
use crate::analysis::operands::{has_hint, known_callee};
use crate::remark::{Event, Proof, Reason, Remark, Step, Verdict};

/// A function offers its callers at most this many sites, or a tree of factories would double them at each level.
const MAX_OFFERS: usize = 64;
/// Tracking many instances that are alive together takes quadratic time. Once a function's sites have taken this
/// much work, and this much more for each of its blocks, *confined* is tried first, which takes little for each.
const WORK_PER_FUNCTION: usize = 20_000;
const WORK_PER_BLOCK: usize = 16;
/// No more of a recursion is told, or many sites that close long cycles would take quadratic time.
const MAX_CYCLE_STEPS: usize = 8;

pub(crate) fn run(module: &mut Module, options: &Options, remarks: &mut Vec<Remark>) {
    if !module.bodies().any(|(symbol, _)| is_coroutine(module, symbol)) {
        return;
    }
    let references = References::new(module);
    let groups = call_graph::bottom_up(module);
    let (sites, mut findings) = judge_all(module, options, &groups, &references);
    let mut group_of = SecondaryMap::<Symbol, usize>::new();
    groups.iter().enumerate().for_each(|(index, group)| {
        group.functions.iter().for_each(|&symbol| group_of[symbol] = index)
    });
    cut_cycles(module, &sites, &mut findings);

    let reporter = report::Reporter {
        module,
        sites: &sites,
        findings: &findings,
        references: &references,
        explains: options.explain,
        likely: Default::default(),
    };
    let reported = reporter.reported();
    let first = remarks.len();
    remarks.extend(reported.iter().map(|&site| reporter.remark(site)));
    let innermost: Vec<SiteId> =
        reported.iter().map(|&site| reporter.chain(site).last().unwrap_or(site)).collect();
    // The contexts of a site share one count of heap frames, which goes to one whose frame is on the heap.
    let mut counted_as = FxHashMap::<SiteId, u32>::default();
    for (index, &site) in (first..).zip(&innermost) {
        let is_heap = |index: usize| matches!(remarks[index].verdict, Verdict::Heap(_));
        counted_as
            .entry(site)
            .and_modify(|chosen| {
                *chosen = if is_heap(*chosen as usize) { *chosen } else { index as u32 }
            })
            .or_insert(index as u32);
    }
    remarks[first..]
        .iter_mut()
        .zip(&innermost)
        .for_each(|(remark, site)| remark.counted_as = counted_as[site]);
    remarks.extend(reporter.indirect());

    if options.count_frames {
        let mut calls = BTreeMap::<Symbol, FxHashMap<_, _>>::new();
        counted_as.iter().for_each(|(&site, &remark)| {
            _ = calls.entry(sites[site].function).or_default().insert(sites[site].call, remark)
        });
        rewrite::announce_sites(module, &calls);
    }
    let elision = |(remark, &id): (usize, &SiteId)| {
        let (site, proven) = (&sites[id], findings[id].outcome.as_ref().ok()?);
        // The frame of a coroutine in the same cycle has no size yet when this one is laid out.
        let is_unsized =
            !proven.crosses_suspend && group_of[site.function] == group_of[site.coroutine];
        let outside_frame = is_coroutine(module, site.function) && (site.is_on_stack || is_unsized);
        Some(rewrite::Elision {
            site: id,
            remark: remark as u32,
            ends: proven.ends.clone(),
            outside_frame,
        })
    };
    let elisions: Vec<_> = (first..).zip(&reported).filter_map(elision).collect();
    rewrite::apply(module, &sites, &elisions);
    if findings
        .iter()
        .any(|finding| finding.outcome.as_ref().is_ok_and(|proven| proven.crosses_suspend))
    {
        rewrite::drop_dead_hints(module);
    }
}

struct Judge<'a> {
    all: &'a AllFacts<'a>,
    tracker: Tracker<'a>,
    confinement: Confinement<'a>,
    sites: Vec<Site>,
    findings: Vec<Finding>,
    offers: SecondaryMap<Symbol, Vec<(SiteId, Symbol)>>,
    /// For each coroutine that is done, the sites whose frames are in its own.
    children: SecondaryMap<Symbol, Option<Vec<SiteId>>>,
}

fn judge_all(
    module: &Module,
    options: &Options,
    groups: &[Group],
    references: &References,
) -> (Vec<Site>, Vec<Finding>) {
    let all = AllFacts::new(module);
    if !(options.elide && options.optimize) {
        let sites: Vec<Site> = module
            .bodies()
            .flat_map(|(symbol, _)| sites::in_function(module, all.of(symbol), |_| &[]))
            .collect();
        let findings = sites
            .iter()
            .map(|_| Finding { outcome: Err(refuted(Reason::Disabled)), is_offered: false })
            .collect();
        return (sites, findings);
    }
    let taken: Vec<Symbol> = module
        .symbols()
        .map(|(symbol, _)| symbol)
        .filter(|&symbol| references.is_address_taken[symbol] && module.function(symbol).is_some())
        .collect();
    let (loans, unwinding) =
        (lending::Loans::new(&all, groups), unwinding::Unwinding::new(&all, &taken));
    let thread_exits = thread_exits::ThreadExits::new(&all, &unwinding, &taken);
    let tracker =
        Tracker::new(&all, &loans, &unwinding, &thread_exits, references, options.explain);
    let (sites, findings, offers, children) = Default::default();
    let mut judge = Judge {
        all: &all,
        tracker,
        confinement: Confinement::new(&all, groups),
        sites,
        findings,
        offers,
        children,
    };
    for (index, group) in groups.iter().enumerate() {
        // Within a cycle only coroutines take offers, from plain functions, so that order does not matter.
        let (coroutines, plain): (Vec<Symbol>, Vec<Symbol>) =
            group.functions.iter().partition(|&&symbol| is_coroutine(module, symbol));
        let offers: Vec<_> = plain.iter().map(|&symbol| judge.function(symbol, index)).collect();
        plain.iter().zip(offers).for_each(|(&symbol, offers)| {
            judge.offers[symbol] = offers
                .filter(|&site| judge.findings[site].is_offered)
                .map(|site| (site, judge.sites[site].coroutine))
                .collect()
        });
        let children: Vec<_> =
            coroutines.iter().map(|&symbol| judge.function(symbol, index)).collect();
        let is_inside = |site: &SiteId| {
            judge.findings[*site].outcome.as_ref().is_ok_and(|proven| proven.crosses_suspend)
        };
        let children: Vec<Vec<SiteId>> =
            children.into_iter().map(|sites| sites.filter(is_inside).collect()).collect();
        coroutines
            .iter()
            .zip(children)
            .for_each(|(&symbol, children)| judge.children[symbol] = Some(children));
    }
    (judge.sites, judge.findings)
}

fn refuted(reason: Reason) -> Refuted {
    Refuted { reason, steps: Vec::new(), reaches_caller: false }
}

impl Judge<'_> {
    fn function(&mut self, symbol: Symbol, group: usize) -> std::ops::Range<SiteId> {
        let (module, facts) = (self.all.module, self.all.of(symbol));
        let first = self.sites.len();
        self.sites.extend(sites::in_function(module, facts, |callee| &self.offers[callee]));
        let signature = module.function(symbol).map(|function| &function.signature);
        let takes_storage = signature.is_some_and(|signature| {
            signature.fixed.is_none() && signature.convention == Convention::C
        });
        let can_offer =
            takes_storage && !facts.is_coroutine && module.trusted_body(symbol).is_some();
        let mut offered = 0;
        let allowed =
            self.tracker.work + WORK_PER_FUNCTION + WORK_PER_BLOCK * facts.cfg.order().len();
        for id in first..self.sites.len() {
            let outcome = self.site(id, group, self.tracker.work > allowed);
            let runs_once = facts.cycle(self.sites[id].point.block).is_none();
            let is_offered = can_offer
                && runs_once
                && offered < MAX_OFFERS
                && outcome.as_ref().is_err_and(|refuted| refuted.reaches_caller);
            offered += usize::from(is_offered);
            self.findings.push(Finding { outcome, is_offered });
        }
        first..self.sites.len()
    }

    fn site(&mut self, id: SiteId, group: usize, is_hurried: bool) -> Result<Proven, Refuted> {
        let (module, site) = (self.all.module, &self.sites[id]);
        let facts = self.all.of(site.function);
        if known_callee(module, facts.body, site.call).is_none() || facts.is_cut_short {
            return Err(refuted(Reason::UnknownCallee));
        }
        if !self.all.of(site.coroutine).has_alloc_guard() {
            return Err(refuted(Reason::NoAllocGuard));
        }
        let known = confine::Known { sites: &self.sites, findings: &self.findings, group };
        let without_ends = |proof| Proven {
            proof,
            steps: Vec::new(),
            ends: Vec::new(),
            crosses_suspend: facts.may_suspend_after(site.point.block),
        };
        if is_hurried
            && !site.is_on_stack
            && self.confinement.judge(known, id) == confine::Reach::Confined
        {
            return Ok(without_ends(Proof::Confined));
        }
        // `coro.dead` says nothing of a child in the frame that others can still reach.
        let children = self.children[site.coroutine].as_deref();
        let trusts_dead = self.all.has_dead_hints
            && children.is_some_and(|children| {
                children.iter().all(|&child| !self.confinement.outlives_function(known, child))
            });
        let mut refuted = match self.tracker.prove(&self.sites, id, trusts_dead) {
            Ok(proven) => return Ok(proven),
            Err(refuted) => refuted,
        };
        let proof = if site.is_on_stack {
            None
        } else if has_hint(&facts.body[site.call], CallHints::ELIDE_SAFE) && site.inner.is_none() {
            Some(Proof::Promised)
        } else {
            match self.confinement.judge(known, id) {
                confine::Reach::Confined => Some(Proof::Confined),
                reach => {
                    refuted.reaches_caller |= reach == confine::Reach::Caller;
                    None
                }
            }
        };
        proof.map(without_ends).ok_or(refuted)
    }
}

/// Leaves on the heap one frame of each cycle of frames that would contain one another: the one that closes the
/// cycle in a depth-first search. It starts from the coroutines that plain code makes, and goes by names.
fn cut_cycles(module: &Module, sites: &[Site], findings: &mut [Finding]) {
    let mut inside = SecondaryMap::<Symbol, Vec<SiteId>>::new();
    for (id, site) in sites
        .iter()
        .enumerate()
        .filter(|&(id, _)| findings[id].outcome.as_ref().is_ok_and(|proven| proven.crosses_suspend))
    {
        inside[site.function].push(id);
    }
    let mut roots: Vec<(bool, Symbol)> =
        sites.iter().map(|site| (is_coroutine(module, site.function), site.coroutine)).collect();
    roots.sort_by_key(|&(is_nested, symbol)| (is_nested, &module[symbol].name));
    let (mut seen, mut open) = (FxHashSet::default(), FxHashMap::default());
    for (_, root) in roots {
        let mut stack = Vec::from_iter(seen.insert(root).then_some((root, 0)));
        while let Some((parent, next)) = stack.pop() {
            let Some(&site) = inside[parent].get(next) else {
                open.remove(&parent);
                continue;
            };
            open.insert(parent, stack.len());
            stack.push((parent, next + 1));
            let child = sites[site].coroutine;
            if let Some(&depth) = open.get(&child) {
                let way_round = stack[depth..stack.len() - 1].iter().take(MAX_CYCLE_STEPS);
                let steps = way_round
                    .filter_map(|&(holder, next)| holds(module, &sites[inside[holder][next - 1]]))
                    .collect();
                findings[site].outcome = Err(Refuted { steps, ..refuted(Reason::Recursive) });
            } else if seen.insert(child) {
                stack.push((child, 0));
            }
        }
    }
}

fn holds(module: &Module, site: &Site) -> Option<Step> {
    let event = Event::Holds(module[site.coroutine].name.clone());
    Some(Step { place: site.place(module)?, event, block: None })
}
