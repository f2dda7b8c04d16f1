//! Follows a call into its callee.
//!
//! The callee gets only the objects that its arguments reach, renamed in the order in which they are met. What it
//! does with them is a *summary*, which is computed once for each input and serves all calls and all callers.

use std::rc::Rc;

use coro_ir::{Abi, CallHints, Inst, Symbol, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Effort;
use super::join::Loss;
use super::loans::Loan;
use super::state::{Instance, Known, Name, Object, State, Writers, Written};
use super::trail::Trail;
use super::walk::{ExitKind, Outcomes, Role, Walk};
use super::witness::Witnesses;
use crate::analysis::library::{HeapRole, heap_role};
use crate::analysis::operands::{can_enter, has_hint};
use crate::analysis::unwinding::Entry;
use crate::analysis::walk::Point;
use crate::elide::thread_exits::skips_handlers;
use crate::plan::Note;
use crate::plan::SiteId;
use crate::remark::Event;

/// Deeper calls are not entered, which protects the compiler's own stack.
const MAX_DEPTH: usize = 64;
/// A loop that hands each run of a call the objects of the last would otherwise number them for ever.
const MAX_MADE_NUMBER: u32 = 4096;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Input {
    callee: Symbol,
    effort: Effort,
    /// The callee is the coroutine of a tracked site.
    is_tracked: bool,
    /// The tracked sites in the callee, if it is a factory.
    sites: Vec<SiteId>,
    args: Vec<Known>,
    given: Vec<(Object, Option<Instance>)>,
}

/// Its states use the callee's names.
struct Summary<'a> {
    exits: Vec<(ExitKind, State<'a>)>,
    completed: FxHashSet<Name>,
    witnesses: Witnesses,
}

#[derive(Default)]
pub(super) struct Summaries<'a> {
    known: FxHashMap<Input, Rc<Summary<'a>>>,
    active: FxHashSet<Symbol>,
}

/// A call that has been entered, and the caller's names for the objects that it is given.
struct Entered<'a> {
    summary: Rc<Summary<'a>>,
    given: Vec<Name>,
}

fn result_name(position: usize) -> Value {
    Value::from_u32(position as u32)
}

fn renamed(known: Known, rename: &impl Fn(Name) -> Name) -> Known {
    match known {
        Known::Pointer(name, offset) => Known::Pointer(rename(name), offset),
        _ => known,
    }
}

fn renamed_object(object: &Object, rename: &impl Fn(Name) -> Name) -> Object {
    let mut object = object.clone();
    for cell in &mut object.cells {
        cell.content = renamed(cell.content, rename);
    }
    object.owns = object.owns.iter().map(|&owned| rename(owned)).collect();
    object.owns.sort_unstable();
    object.borrows = object.borrows.iter().map(|&borrowed| rename(borrowed)).collect();
    object
}

impl<'a> Walk<'_, 'a> {
    pub fn call(&mut self, point: Point, inst: Inst, mut state: State<'a>) -> Outcomes<'a> {
        let (module, body) = (self.tracker.all.module, self.facts.body);
        let sites = self.tracked.get(&inst).cloned().unwrap_or_default();
        self.reuse_slots(point, &sites, &mut state);
        let callee = match self.known(&state, body[inst].args[0]) {
            Known::Symbol(callee, 0) => Some(callee),
            _ => None,
        };
        let may_unwind = module.effects(body, inst).may_unwind()
            && self.tracker.unwinding.may_unwind(callee.map_or(Entry::AnyCall, Entry::Call));
        let role =
            callee.and_then(|callee| heap_role(module, callee)).filter(|_| !self.races(point));
        if let Some(callee) = callee.filter(|_| role.is_none())
            && let Some(entered) = self.enter(point, inst, callee, &sites, &state)
        {
            return self.apply(point, callee, &entered, state, may_unwind);
        }
        for &site in &sites {
            // The instance exists, and nothing is known of where its handle went.
            state.objects.insert(Name::Frame(site), Rc::default());
            state.alive.insert(Name::Frame(site), Instance::default());
            self.note(&mut state, &[Name::Frame(site)], point, Event::LostTrack(None));
        }
        let name = callee.map(|callee| module[callee].name.clone());
        match (role, body[inst].args.get(1).map(|&value| self.known(&state, value))) {
            (
                Some(HeapRole::Releases),
                Some(Known::Pointer(name @ (Name::Made(..) | Name::Given(_)), _)),
            ) if state.is(name, |object| object.coroutine.is_none()) => {
                state.end(name);
            }
            _ => self.skip(point, inst, &mut state, Some(name.clone())),
        }
        let (exits, unwinding) = (self.tracker.thread_exits, self.tracker.unwinding);
        if exits.may_happen_at(module, unwinding, body, point, callee) {
            self.exit(point, state.clone(), ExitKind::EndOfThread, Event::MayEndThread(name));
        }
        for &value in &body[inst].results {
            state.bind(value, Known::Nothing);
        }
        let unwinding = Vec::from_iter(may_unwind.then(|| state.clone()));
        if let (Some(HeapRole::Allocates { may_fail }), &[result]) = (role, &body[inst].results[..])
        {
            self.retire_made(inst, &mut state, &FxHashSet::default());
            let node = state.context.graph.and_then(|graph| graph.made_by(inst, None));
            let object = state.object_mut(Name::Made(inst, 0));
            object.writers = node.map_or(Writers::Unknown, Writers::Node);
            object.may_be_null = may_fail;
            state.bind(result, Known::start_of(Name::Made(inst, 0)));
        }
        Outcomes { unwinding, ..Outcomes::just(state) }
    }

    /// Reaching a site again is an exit for the instance that it made before.
    fn reuse_slots(&mut self, point: Point, sites: &[SiteId], state: &mut State) {
        let mut old: Vec<Name> = sites.iter().map(|&site| Name::Frame(site)).collect();
        old.retain(|name| state.objects.contains_key(name));
        for name in old.iter().filter(|&name| state.alive.contains_key(name)) {
            self.fail(state, &[*name], &Note::new(self.facts.symbol, point, Event::CreatedAgain));
        }
        for name in &old {
            state.alive.remove(name);
        }
        self.retire(state, &old);
    }

    /// Frees the names of what earlier runs of this call made, apart from those that this run is given.
    fn retire_made(&mut self, call: Inst, state: &mut State, given: &FxHashSet<Name>) {
        let made = state.objects.range(Name::Made(call, 0)..=Name::Made(call, u32::MAX));
        let old: Vec<Name> =
            made.map(|(&name, _)| name).filter(|name| !given.contains(name)).collect();
        self.retire(state, &old);
    }

    fn retire(&mut self, state: &mut State, old: &[Name]) {
        if !old.is_empty() {
            self.tracker.budget.spend(state.size());
            state.retire(old);
        }
    }

    /// None if the call cannot be entered, or is not worth it.
    fn enter(
        &mut self,
        point: Point,
        inst: Inst,
        callee: Symbol,
        sites: &[SiteId],
        state: &State,
    ) -> Option<Entered<'a>> {
        let (all, data) = (self.tracker.all, &self.facts.body[inst]);
        if !can_enter(all.module, callee, data)
            || all.of(callee).is_cut_short
            || has_hint(data, CallHints::IN_STORAGE)
            || self.races(point)
        {
            return None;
        }
        let args: Vec<Known> =
            data.args[1..].iter().map(|&value| self.known(state, value)).collect();
        let given = state.reachable(args.iter().filter_map(|known| known.object()));
        self.tracker.budget.spend(given.len());
        let is_given_handle = given.iter().any(|name| state.alive.contains_key(name));
        let gives_pointer =
            data.results.iter().any(|&value| self.facts.body.ty(value) == Type::Ptr);
        let may_yield_facts =
            gives_pointer || given.iter().any(|&name| !state.is_open_to_all(name));
        if sites.is_empty()
            && !is_given_handle
            && !(self.effort == Effort::Thorough && may_yield_facts)
        {
            return None;
        }
        let input = self.input(inst, callee, sites, &args, &given, state);
        if let Some(summary) = self.tracker.summaries.known.get(&input) {
            return Some(Entered { summary: summary.clone(), given });
        }
        let active = &mut self.tracker.summaries.active;
        if self.tracker.budget.is_spent() || active.len() >= MAX_DEPTH || !active.insert(callee) {
            return None;
        }
        self.tracker.allow_for_callee(all.of(callee));
        let summary = Rc::new(self.summarize(&input));
        self.tracker.summaries.active.remove(&callee);
        if self.tracker.budget.is_spent() {
            return None;
        }
        self.tracker.summaries.known.insert(input, summary.clone());
        Some(Entered { summary, given })
    }

    fn input(
        &mut self,
        call: Inst,
        callee: Symbol,
        sites: &[SiteId],
        args: &[Known],
        given: &[Name],
        state: &State,
    ) -> Input {
        let positions: FxHashMap<Name, u32> = given.iter().copied().zip(0..).collect();
        let rename = |name| Name::Given(positions[&name]);
        let excerpt = |&name: &Name| {
            let mut object = renamed_object(&state.object(name), &rename);
            let mut written = Written {
                at_any_time: state.written_async(&object.writers),
                by_the_call: state.written_by(call, &object.writers),
            };
            // A `nocapture` callee may still publish the pointer while it runs, and its graph lists no write through that.
            if !state.context.graph.is_some_and(|graph| graph.is_summarized(call)) {
                written.at_any_time.union(&written.by_the_call);
            }
            (object.writers, object.trail) = (Writers::Caller(written.into()), Trail::default());
            let instance = state.alive.get(&name).cloned();
            (object, instance.map(|instance| Instance { trail: Trail::default(), ..instance }))
        };
        let given: Vec<_> = given.iter().map(excerpt).collect();
        self.tracker.budget.spend(given.iter().map(|(object, _)| 1 + object.cells.len()).sum());
        Input {
            callee,
            effort: self.effort,
            is_tracked: sites.iter().any(|&site| self.sites[site].inner.is_none()),
            sites: sites.iter().filter_map(|&site| self.sites[site].inner).collect(),
            args: args.iter().map(|&known| renamed(known, &rename)).collect(),
            given,
        }
    }

    fn summarize(&mut self, input: &Input) -> Summary<'a> {
        let facts = self.tracker.all.of(input.callee);
        let mut owned: Vec<Name> = Vec::new();
        if !facts.shape.suspends.is_empty() {
            let given = (0..).zip(&input.given).filter(|(_, (_, instance))| instance.is_some());
            owned.extend(given.map(|(position, _)| Name::Given(position)));
        }
        let mut not_owned = Vec::new();
        if !owned.is_empty() {
            let walk = Walk::new(self.tracker, self.sites, facts, (Role::Owner, self.effort), &[]);
            let state = walk.entry_state(input);
            let failed = walk.run(state).failed;
            (not_owned, owned) = owned.into_iter().partition(|name| failed.contains(name));
        }
        let role = Role::Callee { is_tracked: input.is_tracked };
        let mut walk =
            Walk::new(self.tracker, self.sites, facts, (role, self.effort), &input.sites);
        walk.owned = owned;
        let state = walk.entry_state(input);
        let mut findings = walk.run(state);
        if !not_owned.is_empty() {
            self.lend(input, &not_owned, &mut findings.exits);
        }
        Summary {
            exits: findings.exits,
            completed: findings.completed,
            witnesses: findings.witnesses,
        }
    }

    /// Lets the coroutine borrow the owners of these instances, in the exits of its ramp that have lost sight of them.
    fn lend(&mut self, input: &Input, instances: &[Name], exits: &mut [(ExitKind, State<'a>)]) {
        let facts = self.tracker.all.of(input.callee);
        let mut walk = Walk::new(self.tracker, self.sites, facts, (Role::Owner, self.effort), &[]);
        let entry = walk.entry_state(input);
        let cells: usize = input.given.iter().map(|(object, _)| object.cells.len()).sum();
        walk.tracker.budget.spend(cells * input.given.len() / super::SCANS_PER_STEP);
        let loan = Loan::new(&entry, instances);
        let is_improved =
            |(kind, exit): &(ExitKind, State)| *kind == ExitKind::Return && loan.improves(exit);
        walk.loan = loan.clone();
        if exits.iter().any(is_improved) && !walk.run(entry).breaks_loan {
            for (_, exit) in exits.iter_mut().filter(|exit| is_improved(exit)) {
                loan.grant(exit);
            }
        }
    }

    fn entry_state(&self, input: &Input) -> State<'a> {
        let mut state = self.empty_state();
        for (position, (object, instance)) in (0..).zip(&input.given) {
            state.objects.insert(Name::Given(position), object.clone().into());
            state.alive.extend(instance.clone().map(|instance| (Name::Given(position), instance)));
        }
        for (position, ((value, param), &known)) in (0..).zip(self.params().zip(&input.args)) {
            if let Abi::ByValue { size, .. } = param.abi {
                let copy = Known::start_of(Name::Copy(position));
                let cells = state.copied_cells(known, size);
                state.store(copy, size, &cells);
                state.bind(value, copy);
            } else {
                state.bind(value, known);
            }
        }
        state
    }

    pub fn params(&self) -> impl Iterator<Item = (Value, &'a coro_ir::Param)> + use<'a> {
        let (body, function) =
            (self.facts.body, self.tracker.all.module.function(self.facts.symbol));
        let params = function.into_iter().flat_map(|function| &function.signature.params);
        body[body.entry()].params.iter().copied().zip(params)
    }

    /// Cuts a callee's exit down to what its caller can see, and adds it to the summary.
    pub fn keep_exit(&mut self, kind: ExitKind, mut state: State<'a>, results: &[Known]) {
        self.tracker.budget.spend(state.objects.len());
        state.values.clear();
        (state.phase, state.in_ramp) = Default::default();
        for (position, &known) in results.iter().enumerate() {
            state.bind(result_name(position), known);
        }
        let given = state.objects.range(..=Name::OwnFrame).map(|(&name, _)| name);
        let roots = given.chain(results.iter().filter_map(|known| known.object()));
        let is_local = |name: &Name| matches!(name, Name::Slot(_) | Name::Copy(_));
        let (local, kept): (Vec<Name>, Vec<Name>) =
            state.reachable(roots).into_iter().partition(is_local);
        state.retire(&local);
        // A shared object has shared what it points to, and nothing can reach one that is not.
        state.objects = kept.into_iter().map(|name| (name, state.object(name))).collect();

        let exits = std::mem::take(&mut self.findings.exits);
        let (alike, others): (Vec<_>, Vec<_>) = exits.into_iter().partition(|exit| exit.0 == kind);
        let mut states: Vec<State> = alike.into_iter().map(|exit| exit.1).collect();
        match (kind, states.first_mut()) {
            // All that matters of these is which instances are alive.
            (ExitKind::EndOfThread, Some(only)) => {
                let joined = only.join(&state, Loss::Handle, |_| true);
                self.tracker.budget.spend(joined.steps);
                *only = joined.state.expect("no join loses more than a handle");
            }
            _ => _ = self.merge(&mut states, state, |_| true),
        }
        self.findings.exits = others;
        self.findings.exits.extend(states.into_iter().map(|state| (kind, state)));
    }

    /// The caller's states after a call that has been entered.
    fn apply(
        &mut self,
        point: Point,
        callee: Symbol,
        entered: &Entered<'a>,
        mut state: State<'a>,
        may_unwind: bool,
    ) -> Outcomes<'a> {
        let (module, body) = (self.tracker.all.module, self.facts.body);
        let (call, summary) = (body[point.block].insts[point.index], &entered.summary);
        let given: FxHashSet<Name> = entered.given.iter().copied().collect();
        self.retire_made(call, &mut state, &given);
        let names = self.names_in_caller(call, entered);
        for (inner, name) in &names {
            self.findings.completed.extend(summary.completed.contains(inner).then_some(*name));
            if !self.tracker.keeps_trails {
                continue;
            }
            let trail = state.alive.get(name).map(|instance| instance.trail.clone());
            let deaths = summary.witnesses.deaths(*inner).iter();
            let deaths = deaths.map(|note| note.seen_from(self.facts.symbol, point));
            self.findings.witnesses.add_death(*name, &trail.unwrap_or_default(), deaths);
        }
        let mut outcomes = Outcomes::default();
        for (kind, exit) in &summary.exits {
            let mut after = self.after(point, &names, exit, &state);
            self.tracker
                .budget
                .spend(after.clobber_shared(call, &names.values().copied().collect()));
            let event = Event::MayEndThread(Some(module[callee].name.clone()));
            match kind {
                ExitKind::Return => outcomes.normal.push(after),
                ExitKind::Unwind if may_unwind => outcomes.unwinding.push(after),
                ExitKind::Unwind
                    if !skips_handlers(module, self.tracker.unwinding, body, call, callee) => {}
                ExitKind::Unwind | ExitKind::EndOfThread => {
                    self.exit(point, after, ExitKind::EndOfThread, event);
                }
            }
        }
        outcomes
    }

    /// The caller's name for each object of a summary.
    fn names_in_caller(&self, call: Inst, entered: &Entered) -> FxHashMap<Name, Name> {
        let mut names: FxHashMap<Name, Name> =
            (0..).map(Name::Given).zip(entered.given.iter().copied()).collect();
        for &site in self.tracked.get(&call).into_iter().flatten() {
            names.insert(
                self.sites[site].inner.map_or(Name::OwnFrame, Name::Frame),
                Name::Frame(site),
            );
        }
        let numbers = entered.given.iter().filter_map(|name| match *name {
            Name::Made(maker, number) if maker == call => Some(number + 1),
            _ => None,
        });
        let mut next = numbers.max().unwrap_or(0);
        for &name in entered.summary.exits.iter().flat_map(|(_, exit)| exit.objects.keys()) {
            names.entry(name).or_insert_with(|| {
                next += 1;
                Name::Made(call, next - 1)
            });
        }
        names
    }

    fn after(
        &mut self,
        point: Point,
        names: &FxHashMap<Name, Name>,
        exit: &State,
        before: &State<'a>,
    ) -> State<'a> {
        let (function, body) = (self.facts.symbol, self.facts.body);
        let call = body[point.block].insts[point.index];
        let rename = |name| names[&name];
        let mut state = before.clone();
        let mut shared = Vec::new();
        for (&inner, object) in &exit.objects {
            self.tracker.budget.spend(1 + object.cells.len());
            let (name, old) = (rename(inner), before.object(rename(inner)));
            let mut new = Object { trail: old.trail.clone(), ..renamed_object(object, &rename) };
            new.trail.extend(&object.trail, function, point);
            new.writers = match (inner, &object.writers, state.context.graph) {
                _ if new.is_gone => Writers::Unknown,
                (Name::Given(_), ..) => old.writers.clone(),
                (_, &Writers::Node(origin), Some(graph)) => {
                    graph.made_by(call, Some(origin)).map_or(Writers::Unknown, Writers::Node)
                }
                _ => Writers::Unknown,
            };
            // The caller may know of more writers of a new object than the callee did.
            if !matches!(inner, Name::Given(_)) && std::mem::take(&mut new.is_shared) {
                shared.push(name);
            }
            if new != *old
                || !object.trail.notes().is_empty()
                || !matches!(name, Name::Slot(_)) && !before.objects.contains_key(&name)
            {
                state.objects.insert(name, new.into());
            }
            match exit.alive.get(&inner) {
                Some(instance) => {
                    let old = before.alive.get(&name);
                    if old != Some(instance) || !instance.trail.notes().is_empty() {
                        let mut trail = old.map(|old| old.trail.clone()).unwrap_or_default();
                        trail.extend(&instance.trail, function, point);
                        state.alive.insert(name, Instance { trail, ..instance.clone() });
                    }
                }
                None => _ = state.alive.remove(&name),
            }
        }
        for name in shared {
            state.share(Known::start_of(name));
        }
        for (position, &value) in body[call].results.iter().enumerate() {
            let known = exit.values.get(&result_name(position));
            state.bind(value, known.map_or(Known::Nothing, |&known| renamed(known, &rename)));
        }
        let too_high = Name::Made(call, MAX_MADE_NUMBER)..=Name::Made(call, u32::MAX);
        let too_high: Vec<Name> = state.objects.range(too_high).map(|(&name, _)| name).collect();
        self.retire(&mut state, &too_high);
        state
    }
}
