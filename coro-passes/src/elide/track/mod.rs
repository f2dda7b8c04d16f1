//! The proofs *destroyed* and *completes*: follows one instance from its creation along every path, until it is
//! dead or reaches an exit.
//!
//! It is an abstract interpreter. It knows constants and pointers in values and in memory that has not escaped,
//! keeps apart the paths on which the handle is in different places, and enters the calls that are given the
//! handle or its owner, so it needs nothing inlined. Each call's result is kept for the next time it gets the same.

mod calls;
mod coroutines;
mod slot_set;
mod state;
mod step;
mod walk;

use std::rc::Rc;

use coro_ir::{Abi, Inst, Symbol, Type};
use rustc_hash::FxHashMap;

use self::state::{Known, Life, Path, State};
use self::walk::{Role, Walk};
use super::facts::AllFacts;
use super::lending::{Loans, Touched};
use super::sites::{References, Site, SiteId};
use super::thread_exits::ThreadExits;
use super::unwinding::Unwinding;
use super::writers::Writers;
use crate::analysis::span::Span;
use crate::remark::{Event, Proof, Reason, Step};

/// The quick way is tried first. The thorough way enters every call that is given a known object, and keeps
/// states apart until a block has many, which unrolls short loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Effort {
    Quick,
    Thorough,
    /// Thorough, and knowing what the whole module can write through an address that was published.
    Global,
}

/// Where the instance is sure to be dead: after an instruction, or on one of its edges.
pub(super) type End = (Inst, Option<usize>);

pub(super) struct Proven {
    pub proof: Proof,
    pub steps: Vec<Step>,
    pub ends: Vec<End>,
    pub crosses_suspend: bool,
}

#[derive(Clone)]
pub(super) struct Refuted {
    pub reason: Reason,
    pub steps: Vec<Step>,
    /// On some path the handle goes to the function's caller, which may be able to do better.
    pub reaches_caller: bool,
}

pub(super) struct Tracker<'a> {
    all: &'a AllFacts<'a>,
    loans: &'a Loans,
    unwinding: &'a Unwinding,
    thread_exits: &'a ThreadExits,
    references: &'a References,
    writers: std::cell::OnceCell<Writers>,
    explains: bool,
    /// The state before each call, in the function whose sites are being tried.
    before_calls: FxHashMap<(Symbol, Effort), FxHashMap<Inst, State>>,
    summaries: calls::Summaries,
    /// How many blocks have been run, each counted by the size of its state.
    pub work: usize,
}

/// The instance that is being followed.
#[derive(Clone, Copy)]
struct Quarry<'s> {
    sites: &'s [Site],
    /// None while no instance is, and only the function's own state is wanted.
    coroutine: Option<Symbol>,
    /// Whether `coro.dead` counts. It says nothing of children that live in the frame.
    trusts_dead: bool,
    effort: Effort,
}

impl<'a> Tracker<'a> {
    pub fn new(
        all: &'a AllFacts<'a>,
        loans: &'a Loans,
        unwinding: &'a Unwinding,
        thread_exits: &'a ThreadExits,
        references: &'a References,
        explains: bool,
    ) -> Self {
        Self {
            all,
            loans,
            unwinding,
            thread_exits,
            references,
            writers: Default::default(),
            explains,
            before_calls: FxHashMap::default(),
            summaries: Default::default(),
            work: 0,
        }
    }

    pub fn prove(
        &mut self,
        sites: &[Site],
        site: SiteId,
        trusts_dead: bool,
    ) -> Result<Proven, Refuted> {
        let quarry =
            |effort| Quarry { sites, coroutine: Some(sites[site].coroutine), trusts_dead, effort };
        let (first, is_hopeful) = match self.attempt(quarry(Effort::Quick), site) {
            Ok(proven) => return Ok(proven),
            Err(failure) => failure,
        };
        if !is_hopeful {
            return Err(first);
        }
        let mut refuted = match self.attempt(quarry(Effort::Thorough), site) {
            Ok(proven) => return Ok(proven),
            Err((second, _)) => {
                Refuted { reaches_caller: first.reaches_caller || second.reaches_caller, ..second }
            }
        };
        if refuted.reason != Reason::UnknownCallee && self.publishes_slot(sites[site].function) {
            match self.attempt(quarry(Effort::Global), site) {
                Ok(proven) => return Ok(proven),
                Err((third, _)) => refuted.reaches_caller |= third.reaches_caller,
            }
        }
        Err(refuted)
    }

    /// Whether a slot of the function has its address published, and not all of it can be written that way.
    fn publishes_slot(&self, function: Symbol) -> bool {
        let (module, facts) = (self.all.module, self.all.of(function));
        facts
            .published_slots(module, self.loans)
            .iter()
            .any(|&slot| self.if_found(function, slot).is_some())
    }

    fn if_found(&self, function: Symbol, slot: coro_ir::Slot) -> Option<Touched> {
        let written = self
            .writers
            .get_or_init(|| Writers::new(self.all, self.references))
            .written(function, slot);
        (written != Some(Span::ANY)).then_some(Touched { written, ..Touched::ALL })
    }

    /// A failure comes with whether more effort might help.
    fn attempt(&mut self, quarry: Quarry, id: SiteId) -> Result<Proven, (Refuted, bool)> {
        let site = &quarry.sites[id];
        let facts = self.all.of(site.function);
        self.summaries.inputs.clear();
        let before = self.state_before(quarry, site);
        self.summaries.inputs.clear();
        let mut walk =
            Walk::new(self, quarry, facts, Role::Home { site: id, on_stack: site.is_on_stack });
        if let Some(mut state) = before {
            if site.is_on_stack {
                // The slot ends with this activation, even if that has already suspended.
                state.phase = state::Phase::Running;
                for &slot in facts.pinned_slots() {
                    state.escape(Known::start_of(state::Name::Slot(slot)));
                }
            }
            walk.run_from(site.point, Path { state, trail: Rc::default() });
        }
        let found = walk.findings;
        if let Some((_, mut reason, steps)) = found.failure {
            // If other paths publish the handle in the same way and then destroy it, the missing destroy is the fault.
            if let (Reason::Escapes, [.., escape, exit]) = (reason, &steps[..])
                && exit.event == Event::Returns
                && found.before_death.as_ref() == Some(escape)
            {
                reason = Reason::NotDestroyed;
            }
            let is_hopeless =
                found.is_surely_lost || (found.reaches_caller && reason == Reason::Returned);
            return Err((
                Refuted { reason, steps, reaches_caller: found.reaches_caller },
                !is_hopeless,
            ));
        }
        let is_destroyed = found
            .deaths
            .iter()
            .any(|step| matches!(step.event, Event::Destroyed | Event::DeclaredDead));
        let completes = found.has_finished || (!is_destroyed && !found.deaths.is_empty());
        let mut ends: Vec<End> = found.reached.difference(&found.passed).copied().collect();
        // An activation that leaves after it has suspended says nothing of the instance: a later one may be using it.
        ends.retain(|&(inst, _)| !facts.body[inst].is(coro_ir::Intrinsic::CoroEnd));
        ends.sort_unstable();
        Ok(Proven {
            proof: if completes { Proof::Completes } else { Proof::Destroyed },
            steps: found.deaths,
            ends,
            crosses_suspend: found.crosses_suspend,
        })
    }

    /// None if no path reaches the site.
    fn state_before(&mut self, quarry: Quarry, site: &Site) -> Option<State> {
        let key = (site.function, quarry.effort);
        if !self.before_calls.contains_key(&key) {
            self.before_calls.retain(|(function, _), _| *function == site.function);
            let facts = self.all.of(site.function);
            let (body, mut state) = (facts.body, State::new(Life::Unborn, Some(true)));
            let params = self
                .all
                .module
                .function(site.function)
                .map_or(&[][..], |function| &function.signature.params);
            for (&value, param) in body[body.entry()]
                .params
                .iter()
                .zip(params)
                .filter(|(_, param)| param.ty == Type::Ptr)
            {
                state.bind(value, Known::Caller { is_result: param.abi == Abi::StructReturn });
            }
            for &slot in facts
                .published_slots(self.all.module, self.loans)
                .iter()
                .filter(|_| quarry.effort == Effort::Global)
            {
                state.object_mut(state::Name::Slot(slot)).if_found =
                    self.if_found(site.function, slot);
            }
            let wanted = quarry
                .sites
                .iter()
                .rev()
                .take_while(|other| other.function == site.function)
                .map(|other| other.call);
            let mut walk =
                Walk::new(self, Quarry { coroutine: None, ..quarry }, facts, Role::Survey);
            walk.findings.before_calls = wanted.map(|call| (call, None)).collect();
            walk.run_from_entry(Path { state, trail: Rc::default() });
            let found = walk
                .findings
                .before_calls
                .into_iter()
                .filter_map(|(call, state)| Some((call, state?)))
                .collect();
            self.before_calls.insert(key, found);
        }
        self.before_calls[&key].get(&site.call).cloned()
    }
}
