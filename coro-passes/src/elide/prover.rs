//! Tries the proofs on every site, cheapest first.
//!
//! Functions are taken callees first. A site that fails in a plain function, and whose frame its caller can reach, is
//! *offered*: each call of the function becomes a site for that frame.

use std::cell::LazyCell;

use coro_ir::{CallHints, Convention, SecondaryMap, Symbol};
use rustc_hash::FxHashMap;

use super::confined::{Confinement, Reach};
use super::exits::Exits;
use super::facts::{AllFacts, Facts};
use super::handles::Handles;
use super::paths::{Effort, Tracker};
use super::points_to::{LazyPointsTo, Node};
use super::post_dominance::PostDominance;
use super::sites::{self, is_coroutine};
use crate::analysis::call_graph::Group;
use crate::analysis::call_graph::References;
use crate::analysis::operands::{has_hint, known_callee};
use crate::plan::{Failure, Plan, Site, SiteId, Success};
use crate::remark::{Proof, Reason};

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub explains: bool,
    /// If it is set, no proof is tried in any other function.
    pub only: Option<&'a SecondaryMap<Symbol, bool>>,
}

struct Prover<'a> {
    scope: Scope<'a>,
    all: &'a AllFacts<'a>,
    exits: &'a Exits<'a>,
    points_to: &'a LazyPointsTo<'a>,
    handles: Handles<'a>,
    tracker: Tracker<'a>,
    plan: &'a mut Plan,
    is_offered: Vec<bool>,
    /// The sites that each finished function offers.
    offers: SecondaryMap<Symbol, Vec<SiteId>>,
    /// The walks that came to an end, and the one that each site's verdict is from, if any.
    walks: Vec<(Vec<SiteId>, Effort)>,
    last_walk: FxHashMap<SiteId, usize>,
}

/// Fills in the plan's sites and verdicts, and says which sites are offered.
pub(super) fn prove_all(
    all: &AllFacts,
    references: &References,
    groups: &[Group],
    scope: Scope,
    plan: &mut Plan,
) -> Vec<bool> {
    let exits = Exits::new(all, references);
    let points_to = LazyPointsTo::new(all, groups, references);
    let mut prover = Prover {
        scope,
        all,
        exits: &exits,
        points_to: &points_to,
        handles: Handles::new(all, &exits),
        tracker: Tracker::new(all, &points_to, &exits),
        plan,
        is_offered: Vec::new(),
        offers: SecondaryMap::new(),
        walks: Vec::new(),
        last_walk: FxHashMap::default(),
    };
    for group in groups {
        prover.group(group);
    }
    let is_offered = std::mem::take(&mut prover.is_offered);
    if scope.explains {
        prover.find_witnesses();
    }
    is_offered
}

impl<'a> Prover<'a> {
    /// A cycle's plain functions publish their offers only once all are proven, and coroutines make none. So the order
    /// within the cycle does not matter.
    fn group(&mut self, group: &Group) {
        let (coroutines, plain): (Vec<Symbol>, Vec<Symbol>) =
            group.functions.iter().partition(|&&symbol| is_coroutine(self.all.module, symbol));
        let own_sites: Vec<_> = plain.iter().map(|&symbol| self.function(symbol)).collect();
        for (symbol, sites) in plain.into_iter().zip(own_sites) {
            self.offers[symbol] = sites.filter(|&site| self.is_offered[site]).collect();
        }
        let own_sites: Vec<_> = coroutines.iter().map(|&symbol| self.function(symbol)).collect();
        for (symbol, sites) in coroutines.into_iter().zip(own_sites) {
            if self.all.has_dead_hints && !self.holds_reachable_child(symbol, sites) {
                self.tracker.trusts_dead[symbol] = true;
            }
        }
    }

    /// Finds and judges the function's sites.
    fn function(&mut self, symbol: Symbol) -> std::ops::Range<SiteId> {
        let (facts, first) = (self.all.of(symbol), self.plan.sites.len());
        let found = sites::in_function(self.all.module, facts, &self.plan.sites, &self.offers);
        self.plan.sites.extend(found);
        let own = first..self.plan.sites.len();

        let mut open = Vec::new();
        for id in own.clone() {
            let refusal = self.refusal(facts, &self.plan.sites[id]);
            open.extend(refusal.is_none().then_some(id));
            // An open site keeps this verdict only if the budget allows no walk at all.
            self.plan.verdicts.push(Err(Failure::new(refusal.unwrap_or(Reason::TooComplex))));
        }
        self.tracker.start(facts);
        let proofs = [
            Self::by_post_dominance,
            Self::by_quick_walk,
            Self::by_promise,
            Self::by_confinement,
            Self::by_thorough_walk,
        ];
        for proof in proofs {
            if !open.is_empty() && self.scope.only.is_none_or(|only| only[symbol]) {
                proof(self, facts, &open);
                open.retain(|&id| self.plan.verdicts[id].is_err());
            }
        }

        let can_offer = self.can_take_storage(facts);
        for id in own.clone() {
            let runs_once = facts.cycle(self.plan.sites[id].point.block).is_none();
            let reaches_caller =
                self.plan.verdicts[id].as_ref().is_err_and(|failure| failure.reaches_caller);
            self.is_offered.push(can_offer && runs_once && reaches_caller);
        }
        own
    }

    /// Why no proof can help, if none can.
    fn refusal(&self, facts: &Facts, site: &Site) -> Option<Reason> {
        if facts.is_cut_short || known_callee(self.all.module, facts.body, site.call).is_none() {
            return Some(Reason::UnknownCallee);
        }
        (!self.all.of(site.coroutine).has_alloc_guard()).then_some(Reason::NoAllocGuard)
    }

    fn can_take_storage(&self, facts: &Facts) -> bool {
        let module = self.all.module;
        let signature = module.function(facts.symbol).map(|function| &function.signature);
        signature.is_some_and(|signature| {
            signature.fixed.is_none() && signature.convention != Convention::Tail
        }) && !facts.is_coroutine
            // The function would call its variant, so a cycle of tail calls would take stack.
            && !facts.body.live_insts().any(|inst| matches!(facts.body[inst].op, coro_ir::Op::TailCall(_)))
            && module.trusted_body(facts.symbol).is_some()
    }

    fn by_post_dominance(&mut self, facts: &'a Facts<'a>, open: &[SiteId]) {
        let handles = self.handles.in_function(facts);
        if handles.is_empty() {
            return;
        }
        let Plan { sites, verdicts, .. } = &mut *self.plan;
        let tried: Vec<SiteId> =
            open.iter().copied().filter(|&id| !sites[id].cannot_use_frame).collect();
        let proof = PostDominance::new(facts, self.exits, &handles, |symbol| {
            self.tracker.trusts_dead[symbol]
        });
        let outcomes = proof.prove(&tried.iter().map(|&id| &sites[id]).collect::<Vec<_>>());
        for (id, success) in tried.into_iter().zip(outcomes) {
            if let Some(success) = success {
                verdicts[id] = Ok(success);
            }
        }
    }

    /// It comes before confinement because it also finds where the slots end, which lets frames share their bytes.
    fn by_quick_walk(&mut self, _: &'a Facts<'a>, open: &[SiteId]) {
        let (on_stack, others) = open.iter().partition(|&&id| self.plan.sites[id].cannot_use_frame);
        self.walk(others, Effort::Quick);
        self.walk(on_stack, Effort::Quick);
    }

    /// `elide_safe` promises that the coroutine is destroyed before its caller ends or comes to the call again.
    fn by_promise(&mut self, facts: &'a Facts<'a>, open: &[SiteId]) {
        for &id in open {
            let site = &self.plan.sites[id];
            if site.inner.is_none()
                && !site.cannot_use_frame
                && has_hint(&facts.body[site.call], CallHints::ELIDE_SAFE)
            {
                self.prove_without_ends(facts, id, Proof::Promised);
            }
        }
    }

    fn by_confinement(&mut self, facts: &'a Facts<'a>, open: &[SiteId]) {
        let Some(mut confinement) = self.confinement(facts.symbol) else { return };
        for &id in open {
            let site = &self.plan.sites[id];
            let frame = self.frame_node(site).filter(|_| !site.cannot_use_frame);
            match (
                frame.map(|frame| confinement.reach(frame, site.point.block)),
                &mut self.plan.verdicts[id],
            ) {
                (Some(Reach::Confined), _) => self.prove_without_ends(facts, id, Proof::Confined),
                (Some(Reach::Caller), Err(failure)) => failure.reaches_caller = true,
                _ => {}
            }
        }
    }

    fn prove_without_ends(&mut self, facts: &Facts, id: SiteId, proof: Proof) {
        let crosses_suspend = facts.may_suspend_after(self.plan.sites[id].point.block);
        self.plan.verdicts[id] = Ok(Success::new(proof, crosses_suspend));
        self.last_walk.remove(&id);
    }

    /// It leaves out the sites that are returned alive, which are for the callers to prove.
    fn by_thorough_walk(&mut self, facts: &'a Facts<'a>, open: &[SiteId]) {
        let lacks_graph = self.points_to.graph(facts.symbol).is_none();
        let is_kept = |&id: &SiteId| {
            self.plan.verdicts[id].as_ref().is_err_and(|failure| !failure.is_returned)
        };
        let kept = open.iter().copied().filter(is_kept);
        let (on_stack, others): (Vec<_>, Vec<_>) =
            kept.partition(|&id| self.plan.sites[id].cannot_use_frame);
        for tracked in [others, on_stack] {
            let has_ended = self.walk(tracked.clone(), Effort::Thorough);
            for id in tracked {
                if let Err(failure) = &mut self.plan.verdicts[id] {
                    failure.is_out_of_budget = lacks_graph || !has_ended;
                }
            }
        }
    }

    /// Returns whether the budget sufficed.
    fn walk(&mut self, tracked: Vec<SiteId>, effort: Effort) -> bool {
        let Plan { sites, verdicts, .. } = &mut *self.plan;
        let Some(outcomes) = self.tracker.follow(sites, &tracked, effort) else { return false };
        for (&id, mut outcome) in tracked.iter().zip(outcomes) {
            if let (Err(failure), Err(earlier)) = (&mut outcome, &verdicts[id]) {
                failure.reaches_caller |= earlier.reaches_caller;
            }
            verdicts[id] = outcome;
            self.last_walk.insert(id, self.walks.len());
        }
        self.walks.push((tracked, effort));
        true
    }

    /// Repeats, with trails, the walks that the verdicts are from. It takes from them only a reason and the steps.
    fn find_witnesses(self) {
        let (mut tracker, Plan { sites, verdicts, .. }) = (self.tracker.for_witnesses(), self.plan);
        let mut function = None;
        for (index, (tracked, effort)) in self.walks.iter().enumerate() {
            let decides = |id: &SiteId| self.last_walk.get(id) == Some(&index);
            let Some(site) = tracked.iter().find(|id| decides(id)).map(|&id| &sites[id]) else {
                continue;
            };
            if function.replace(site.function) != Some(site.function) {
                tracker.start(self.all.of(site.function));
            }
            let mut outcomes = tracker.follow(sites, tracked, *effort).into_iter().flatten();
            for (id, outcome) in
                tracked.iter().map(|id| (id, outcomes.next())).filter(|(id, _)| decides(id))
            {
                match (&mut verdicts[*id], outcome) {
                    (Ok(success), Some(Ok(told))) => success.notes = told.notes,
                    (Err(failure), Some(Err(told))) => {
                        (failure.reason, failure.notes) = (told.reason, told.notes);
                        failure.decided_destroys = told.decided_destroys;
                    }
                    (Err(failure), _) => failure.is_out_of_budget = true,
                    (Ok(_), _) => {}
                }
            }
        }
    }

    fn confinement(&self, function: Symbol) -> Option<Confinement<'a>> {
        Some(Confinement::new(
            self.all.module,
            self.all.of(function),
            self.points_to.graph(function)?,
        ))
    }

    /// The site's frame in the points-to graph of its function.
    fn frame_node(&self, site: &Site) -> Option<Node> {
        let chain: Vec<&Site> =
            std::iter::successors(Some(site), |site| Some(&self.plan.sites[site.inner?])).collect();
        let own_frame = self.points_to.graph(site.coroutine)?.own_frame()?;
        let in_caller = |node, site: &&Site| {
            self.points_to.graph(site.function)?.made_by(site.call, Some(node))
        };
        chain.iter().rev().try_fold(own_frame, in_caller)
    }

    /// `coro.dead` speaks of one coroutine, and says nothing of a child in its frame that others can still reach.
    fn holds_reachable_child(&self, coroutine: Symbol, sites: std::ops::Range<SiteId>) -> bool {
        let confinement = LazyCell::new(|| self.confinement(coroutine));
        let is_inside = |&id: &SiteId| {
            self.plan.verdicts[id].as_ref().is_ok_and(|success| success.crosses_suspend)
        };
        sites.filter(is_inside).any(|id| {
            let found = confinement.as_ref().zip(self.frame_node(&self.plan.sites[id]));
            found.is_none_or(|(confinement, frame)| confinement.is_reached_from_outside(frame))
        })
    }
}
