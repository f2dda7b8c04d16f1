//! The proofs *destroyed* and *completes* for handles that pass through owners: every path from the creation comes
//! to the instance's death before it comes to an exit.
//!
//! **Algorithm.** A path-sensitive abstract interpreter runs the function from its entry to a fixed point. It enters
//! the calls that make a tracked instance or are given a way to one, so it needs nothing inlined. One quick walk
//! follows all of a function's sites together. Those that fail there get a thorough walk.
//!
//! **State** (`state.rs`). The constants and pointers in values and in cells of memory, and the set of instances that
//! *may* be alive. A point keeps several states if joining them would lose a handle (`join.rs`).
//!
//! **Invariant.** For every run that reaches a point, one of that point's states describes it: each known value and
//! cell is right, and each live instance of a tracked site is in the set.
//!
//! **Why it is sound.** An instance leaves the set only where it is sure to be dead: at a destroy or `coro.dead` of a
//! pointer that is known to be its frame, where it runs off its end, where a pointer to it proves null, or with the
//! coroutine that *owns* it. A coroutine owns an instance if a walk of its whole life finds that it destroys the
//! instance before it ends. So a site whose instance is in the set at no exit is proven. Losing track of a handle
//! only keeps its instance in the set.
//!
//! ```text
//! call @task($owner)         ; entered: $owner[0..8] = frame, alive = {frame}
//! call @move($other, $owner) ; entered: $other[0..8] = frame, $owner[0..8] = null
//! call @drop($owner)         ; entered: its test of the handle is decided, and it does nothing
//! call @drop($other)         ; entered: destroys the frame, alive = {}
//! return                     ; an exit with nothing alive
//! ```
//!
//! **Bound.** All the walks for one function share a budget that is linear in its size and in that of the callees
//! which they summarise. When it runs out, the sites that are left stay on the heap.

mod calls;
mod coroutines;
mod join;
mod loans;
mod state;
mod step;
mod trail;
mod walk;
mod witness;

use coro_ir::{Abi, SecondaryMap, Symbol, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use self::state::{Known, Name};
use self::walk::{Findings, Role, Walk};
use super::exits::Exits;
use super::facts::{AllFacts, Facts};
use super::points_to::LazyPointsTo;
use super::thread_exits::ThreadExits;
use crate::analysis::unwinding::Unwinding;
use crate::plan::{End, Failure, Site, SiteId, Success};
use crate::remark::{Event, Proof, Reason};

/// A step is one instruction interpreted, or one value or cell copied or compared. Each function may take the first
/// number of them, and the second for each of its instructions and operands.
const STEPS_PER_FUNCTION: usize = 50_000;
const STEPS_PER_SIZE: usize = 160;
/// A callee adds its size to the budgets of this many callers, so that the whole module takes linear time too.
const MAX_GRANTS: u32 = 32;
/// Looking at one member of a set is this much cheaper than a step.
const SCANS_PER_STEP: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Effort {
    /// Enters only the calls that can reach a live instance, and joins states unless that loses a handle.
    Quick,
    /// Also enters the calls that may fill an object of which something can be known, and keeps a few states apart
    /// so as to lose no fact at all.
    Thorough,
}

/// What the walks for one function may take.
#[derive(Default)]
struct Budget {
    allowed: usize,
    spent: usize,
    /// The callees whose size has been added.
    counted: FxHashSet<Symbol>,
}

impl Budget {
    fn spend(&mut self, steps: usize) {
        self.spent += steps;
    }

    /// Once it is spent it stays so, since no further callee is entered.
    fn is_spent(&self) -> bool {
        self.spent > self.allowed
    }
}

pub(super) struct Tracker<'a> {
    all: &'a AllFacts<'a>,
    points_to: &'a LazyPointsTo<'a>,
    unwinding: &'a Unwinding,
    thread_exits: &'a ThreadExits,
    /// The coroutines for which `coro.dead` counts.
    pub trusts_dead: SecondaryMap<Symbol, bool>,
    keeps_trails: bool,
    summaries: calls::Summaries<'a>,
    budget: Budget,
    grants: SecondaryMap<Symbol, u32>,
}

impl<'a> Tracker<'a> {
    pub fn new(all: &'a AllFacts<'a>, points_to: &'a LazyPointsTo<'a>, exits: &'a Exits) -> Self {
        let Exits { unwinding, thread_exits, .. } = exits;
        let (trusts_dead, summaries, budget, grants) = Default::default();
        Self {
            all,
            points_to,
            unwinding,
            thread_exits,
            trusts_dead,
            keeps_trails: false,
            summaries,
            budget,
            grants,
        }
    }

    /// A tracker that repeats this one's walks, and also gives the reason and the steps of each outcome.
    pub fn for_witnesses(self) -> Self {
        let (summaries, budget, grants) = Default::default();
        Self { keeps_trails: true, summaries, budget, grants, ..self }
    }

    /// Gives the walks of this function's sites their budget.
    pub fn start(&mut self, function: &Facts) {
        self.budget = Budget::default();
        self.allow(STEPS_PER_FUNCTION + STEPS_PER_SIZE * function.size);
    }

    fn allow_for_callee(&mut self, callee: &Facts) {
        if self.grants[callee.symbol] < MAX_GRANTS && self.budget.counted.insert(callee.symbol) {
            self.grants[callee.symbol] += 1;
            self.allow(STEPS_PER_SIZE * callee.size);
        }
    }

    /// Keeping trails takes about as many steps again.
    fn allow(&mut self, steps: usize) {
        self.budget.allowed += if self.keeps_trails { 2 * steps } else { steps };
    }

    /// Follows these sites of one function together, and gives the outcome for each. Either all of them are
    /// `cannot_use_frame` or none is. None if the budget runs out.
    pub fn follow(
        &mut self,
        sites: &[Site],
        tracked: &[SiteId],
        effort: Effort,
    ) -> Option<Vec<Result<Success, Failure>>> {
        let first = &sites[*tracked.first().filter(|_| !self.budget.is_spent())?];
        let (facts, role) =
            (self.all.of(first.function), Role::Home { on_stack: first.cannot_use_frame });
        let walk = Walk::new(self, sites, facts, (role, effort), tracked);
        let mut state = walk.empty_state();
        for (value, param) in walk.params().filter(|(_, param)| param.ty == Type::Ptr) {
            state.bind(value, Known::Caller { is_result: param.abi == Abi::StructReturn });
        }
        let findings = walk.run(state);
        let mut ends = findings.ends();
        let outcome = |&site: &SiteId| {
            let name = Name::Frame(site);
            if findings.failed.contains(&name) {
                return Err(self.failure(&findings, name));
            }
            let notes = findings.witnesses.deaths(name).to_vec();
            Ok(Success {
                proof: if findings.completed.contains(&name) {
                    Proof::Completes
                } else {
                    Proof::Destroyed
                },
                by_post_dominance: false,
                is_recursive: false,
                ends: ends.remove(&name).unwrap_or_default(),
                crosses_suspend: findings.cross_suspend.contains(&name)
                    || findings.need_frame.contains(&name),
                needs_frame: findings.need_frame.contains(&name),
                notes,
            })
        };
        (!self.budget.is_spent()).then(|| tracked.iter().map(outcome).collect())
    }

    fn failure(&self, findings: &Findings, name: Name) -> Failure {
        let module = self.all.module;
        let is_opaque = |callee: &coro_ir::Name| {
            module.lookup(callee).is_some_and(|symbol| module.trusted_body(symbol).is_none())
        };
        let is_returned = findings.returned.contains(&name);
        let (reason, mut notes) = match (self.keeps_trails, is_returned) {
            (true, _) => findings.witnesses.explain(name, is_opaque),
            (false, true) => (Reason::Returned, Vec::new()),
            (false, false) => (Reason::NotDestroyed, Vec::new()),
        };
        // That a factory returns the handle goes without saying in its caller.
        notes.retain(|note| note.event != Event::ReturnedInMemory || reason == Reason::Returned);
        Failure {
            reason,
            notes,
            decided_destroys: findings.witnesses.decided_destroys(name),
            reaches_caller: findings.handed_back.contains(&name),
            is_returned,
            is_out_of_budget: false,
        }
    }
}

impl Findings<'_> {
    /// For each instance, the places where it has just died on some path and is alive on none.
    fn ends(&self) -> FxHashMap<Name, Vec<End>> {
        let mut ends = FxHashMap::<Name, Vec<End>>::default();
        for &(name, end) in &self.deaths {
            if !self.alive_after[&end].iter().any(|alive| alive.contains_key(&name)) {
                ends.entry(name).or_default().push(end);
            }
        }
        for own in ends.values_mut() {
            own.sort_unstable();
        }
        ends
    }
}
