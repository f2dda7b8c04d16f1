//! Turns the findings for all sites into one remark for each creation site and calling context.

use std::cell::RefCell;

use coro_ir::cfg::Cfg;
use coro_ir::{Block, CallHints, Module, Op, SecondaryMap, Symbol};
use rustc_hash::FxHashMap;

use super::sites::{Finding, References, Site, SiteId, is_coroutine};
use crate::analysis::frequency::likely_blocks;
use crate::analysis::operands::has_hint;
use crate::remark::{Event, Place, Placement, Reason, Remark, Step, Verdict};

pub(super) struct Reporter<'a> {
    pub module: &'a Module,
    pub sites: &'a [Site],
    pub findings: &'a [Finding],
    pub references: &'a References,
    pub explains: bool,
    pub likely: RefCell<FxHashMap<Symbol, SecondaryMap<Block, bool>>>,
}

impl Reporter<'_> {
    fn reason(&self, site: SiteId) -> Option<Reason> {
        self.findings[site].outcome.as_ref().err().map(|refuted| refuted.reason)
    }

    fn must_elide(&self, site: &Site) -> bool {
        self.module
            .body(site.function)
            .is_some_and(|body| has_hint(&body[site.call], CallHints::MUST_ELIDE))
    }

    fn is_likely(&self, site: &Site) -> bool {
        let Some(body) = self.module.body(site.function) else { return false };
        let find = || likely_blocks(self.module, body, &Cfg::new(body));
        self.likely.borrow_mut().entry(site.function).or_insert_with(find)[site.point.block]
    }

    /// The sites that get a remark. A frame that a factory returns is told of in each of its callers. One that is
    /// lost in another way is told of where that happens, unless every caller elides it after all.
    pub fn reported(&self) -> Vec<SiteId> {
        let count = self.sites.len();
        let (mut takers, mut stays_on_heap) = (vec![0; count], vec![false; count]);
        let mut has_unseen_callers = vec![false; count];
        for id in (0..count).rev() {
            let site = &self.sites[id];
            let is_closed = self.module[site.function].is_discardable()
                && !self.references.is_address_taken[site.function];
            has_unseen_callers[id] = !self.findings[id].is_offered
                || !is_closed
                || takers[id] == 0
                || takers[id] < self.references.calls[site.function];
            stays_on_heap[id] =
                self.reason(id).is_some() && (stays_on_heap[id] || has_unseen_callers[id]);
            if let Some(inner) = site.inner {
                takers[inner] += 1;
                stays_on_heap[inner] |= stays_on_heap[id];
            }
        }
        let mut has_a_say = vec![false; count];
        for (id, site) in self.sites.iter().enumerate() {
            has_a_say[id] = site.inner.is_none_or(|inner| {
                self.must_elide(site)
                    || (has_a_say[inner] && self.reason(inner) == Some(Reason::Returned))
            });
        }
        let is_reported = |&id: &SiteId| match self.reason(id) {
            None => true,
            Some(reason) => {
                has_a_say[id]
                    && stays_on_heap[id]
                    && (reason != Reason::Returned || has_unseen_callers[id])
            }
        };
        (0..count).filter(is_reported).collect()
    }

    pub fn chain(&self, site: SiteId) -> impl Iterator<Item = SiteId> + '_ {
        std::iter::successors(Some(site), |&site| self.sites[site].inner)
    }

    pub fn remark(&self, id: SiteId) -> Remark {
        let site = &self.sites[id];
        let calls: Vec<Place> = self
            .chain(id)
            .filter(|_| self.explains)
            .filter_map(|id| self.sites[id].place(self.module))
            .collect();
        let (verdict, steps) = match &self.findings[id].outcome {
            Ok(proven) => (
                Verdict::Elided {
                    placement: if proven.crosses_suspend {
                        Placement::Parent
                    } else {
                        Placement::Stack
                    },
                    proof: proven.proof,
                },
                &proven.steps,
            ),
            Err(refuted) => (Verdict::Heap(refuted.reason), &refuted.steps),
        };
        let created = calls.first().map(|place| Step {
            place: place.clone(),
            event: Event::Created,
            block: Some(site.point.block),
        });
        // That a factory returns the handle goes without saying in its caller.
        let is_telling = |step: &&Step| {
            self.explains
                && (step.event != Event::ReturnedInMemory
                    || verdict == Verdict::Heap(Reason::Returned))
        };
        Remark {
            coroutine: self.module[site.coroutine].name.clone(),
            caller: self.module[site.function].name.clone(),
            calls,
            counted_as: u32::MAX,
            frame: None,
            must_elide: self.chain(id).any(|id| self.must_elide(&self.sites[id])),
            is_likely: matches!(verdict, Verdict::Elided { placement: Placement::Parent, .. })
                && self.chain(id).all(|id| self.is_likely(&self.sites[id])),
            verdict,
            steps: created.into_iter().chain(steps.iter().filter(is_telling).cloned()).collect(),
        }
    }

    /// A remark for each coroutine whose address is taken, at the first indirect call that could reach it.
    pub fn indirect(&self) -> Vec<Remark> {
        let module = self.module;
        let taken: Vec<Symbol> = module
            .bodies()
            .map(|(symbol, _)| symbol)
            .filter(|&symbol| {
                is_coroutine(module, symbol) && self.references.is_address_taken[symbol]
            })
            .collect();
        let mut first_calls = SecondaryMap::<Symbol, Option<Remark>>::new();
        let remark = |coroutine: Symbol, caller: Symbol, place: Place, must_elide| Remark {
            coroutine: module[coroutine].name.clone(),
            caller: module[caller].name.clone(),
            calls: vec![place.clone()],
            counted_as: u32::MAX,
            frame: None,
            must_elide,
            is_likely: false,
            verdict: Verdict::Heap(Reason::UnknownCallee),
            steps: vec![Step { place, event: Event::Created, block: None }],
        };
        for (caller, body) in module.bodies().filter(|_| !taken.is_empty()) {
            for inst in body.live_insts().filter(|&inst| body.direct_callee(inst).is_none()) {
                let Op::Call(call) = &body[inst].op else { continue };
                let must_elide = call.hints.contains(CallHints::MUST_ELIDE);
                let has_result_slot = |signature: &coro_ir::Signature| {
                    signature
                        .params
                        .first()
                        .is_some_and(|param| param.abi == coro_ir::Abi::StructReturn)
                };
                let fits = |function: &coro_ir::Function| {
                    call.signature.passes_like(&function.signature)
                        && has_result_slot(&call.signature) == has_result_slot(&function.signature)
                };
                for &coroutine in
                    taken.iter().filter(|&&coroutine| module.function(coroutine).is_some_and(fits))
                {
                    if must_elide || first_calls[coroutine].is_none() {
                        first_calls[coroutine] = Some(remark(
                            coroutine,
                            caller,
                            Place::new(&module[caller].name, body, body[inst].loc),
                            must_elide,
                        ));
                    }
                }
            }
        }
        let at_definition = |symbol: Symbol| {
            remark(
                symbol,
                symbol,
                Place { frames: vec![(module[symbol].name.clone(), module[symbol].loc)] },
                false,
            )
        };
        taken
            .into_iter()
            .map(|symbol| first_calls[symbol].take().unwrap_or_else(|| at_definition(symbol)))
            .collect()
    }
}
