//! Follows a call into its callee.
//!
//! The callee gets only the objects that its arguments reach, renamed in the order in which they are met. So what
//! it does with them can be kept and used again, for other calls and other callers.

use std::rc::Rc;

use coro_ir::{Abi, CallHints, Inst, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Effort;
use super::state::{Known, Life, Name, Object, Path, State};
use super::walk::{Outcomes, Role, Walk};
use crate::analysis::library::{HeapRole, heap_role};
use crate::analysis::operands::{can_enter, has_hint};
use crate::analysis::walk::Point;
use crate::elide::sites::SiteId;
use crate::elide::thread_exits::skips_handlers;
use crate::elide::unwinding::Entry;
use crate::remark::{Event, Reason, Step};

/// Past these, a call is judged by what its callee does with each pointer on any path.
const MAX_DEPTH: usize = 64;
const MAX_INPUTS: usize = 96;
const MAX_OBJECTS: usize = 64;
/// A callee's exits beyond this many are merged.
const MAX_EXITS: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Input {
    callee: Symbol,
    /// The site in the callee that makes the instance, or none if the callee is the coroutine itself.
    creates: Option<Option<SiteId>>,
    quarry: (Option<Symbol>, bool, Effort),
    args: Vec<Known>,
    state: State,
}

/// The callee's results stand in each state's values, under the names of their positions.
#[derive(Default)]
struct Summary {
    returns: Vec<Path>,
    unwinds: Vec<Path>,
    thread_exit: Option<Rc<Vec<Step>>>,
    deaths: Vec<Step>,
    has_finished: bool,
    reaches_caller: bool,
}

#[derive(Default)]
pub(super) struct Summaries {
    known: FxHashMap<Input, Rc<Summary>>,
    /// How many new inputs each callee has had in this attempt.
    pub inputs: FxHashMap<Symbol, usize>,
    active: FxHashSet<Symbol>,
}

fn result_name(position: usize) -> coro_ir::Value {
    coro_ir::Value::from_u32(position as u32)
}

fn renamed(known: Known, rename: &impl Fn(Name) -> Name) -> Known {
    if let Known::Pointer(name, offset) = known {
        Known::Pointer(rename(name), offset)
    } else {
        known
    }
}

fn renamed_object(object: &Object, rename: &impl Fn(Name) -> Name) -> Rc<Object> {
    let mut object = object.clone();
    object.cells.iter_mut().for_each(|cell| cell.content = renamed(cell.content, rename));
    Rc::new(object)
}

/// The part of a state that these objects make up, with each named by its position.
fn excerpt(state: &State, names: &[Name], values: &mut [Known]) -> State {
    let rename = |name| {
        names
            .iter()
            .position(|&other| other == name)
            .map_or(name, |position| Name::Given(position as u32))
    };
    let mut part = State::new(state.life, Some(true));
    part.objects.extend(
        names.iter().chain([&Name::Frame]).filter_map(|name| {
            Some((rename(*name), renamed_object(&*state.object(*name)?, &rename)))
        }),
    );
    values.iter_mut().for_each(|known| *known = renamed(*known, &rename));
    part
}

impl Walk<'_, '_> {
    /// The site that this call is, or leads to, if it is the one that makes the instance.
    fn site_at(&self, inst: Inst) -> Option<SiteId> {
        let (Role::Home { site, .. } | Role::Callee { creates: Some(site), .. }) = self.role else {
            return None;
        };
        (self.quarry.sites[site].call == inst).then_some(site)
    }

    pub fn call(&mut self, point: Point, inst: Inst, mut path: Path) -> Outcomes {
        let (module, body, data) =
            (self.tracker.all.module, self.facts.body, &self.facts.body[inst]);
        let site = self.site_at(inst);
        if site.is_some() && path.state.life != Life::Unborn {
            path.note(self.step_at(point, Event::CreatedAgain));
            self.fail(&path, Reason::Overlaps);
            return Outcomes::default();
        }
        let callee = match self.known(&path.state, data.args[0]) {
            Known::Symbol(callee, 0) => Some(callee),
            _ => None,
        };
        let may_unwind = module.effects(body, inst).may_unwind()
            && self.tracker.unwinding.may_unwind(callee.map_or(Entry::AnyCall, Entry::Call));
        let role =
            callee.and_then(|callee| heap_role(module, callee)).filter(|_| !self.races(point));
        if let Some(callee) = callee.filter(|_| role.is_none())
            && let Some((summary, names)) = self.enter(point, inst, callee, site, &path.state)
        {
            let unwinds_alive = summary.unwinds.iter().any(|exit| exit.state.life != Life::Unborn);
            if unwinds_alive && skips_handlers(module, self.tracker.unwinding, body, inst, callee) {
                let mut path = path.clone();
                path.state.life = Life::Alive(None);
                self.end_thread(point, path, Some(module[callee].name.clone()));
            }
            return self.apply(point, inst, &summary, &names, path, may_unwind);
        }
        if site.is_some() {
            // The instance exists, and nothing is known of where its handle went.
            path.state.life = Life::Alive(None);
            path.note(self.step_at(point, Event::LostTrack(None)));
        }
        match (role, data.args.get(1).map(|&value| self.known(&path.state, value))) {
            (
                Some(HeapRole::Releases),
                Some(Known::Pointer(name @ (Name::Made(..) | Name::Given(_)), _)),
            ) => path.state.object_mut(name).cells.clear(),
            _ => self.lend_operands(
                point,
                inst,
                &mut path,
                Some(callee.map(|callee| module[callee].name.clone())),
            ),
        }
        if self.tracker.thread_exits.may_happen_at(
            module,
            self.tracker.unwinding,
            body,
            point,
            callee,
        ) {
            self.end_thread(point, path.clone(), callee.map(|callee| module[callee].name.clone()));
        }
        data.results.iter().for_each(|&value| path.state.bind(value, Known::Nothing));
        let unwinding = may_unwind.then(|| path.clone()).into_iter().collect();
        let is_worth_knowing =
            self.quarry.effort >= Effort::Thorough || path.state.life != Life::Unborn;
        if let (Some(HeapRole::Allocates { may_fail }), &[result], true) =
            (role, &data.results[..], is_worth_knowing)
        {
            let name = Name::Made(inst, 0);
            path.state.retire(|old| old == name);
            path.state.object_mut(name).may_be_null = may_fail;
            path.state.bind(result, Known::start_of(name));
        }
        Outcomes { unwinding, ..Outcomes::just(path) }
    }

    /// What the callee does, and the caller's names for the objects that it is given.
    fn enter(
        &mut self,
        point: Point,
        inst: Inst,
        callee: Symbol,
        site: Option<SiteId>,
        state: &State,
    ) -> Option<(Rc<Summary>, Vec<Name>)> {
        let (module, data) = (self.tracker.all.module, &self.facts.body[inst]);
        if !can_enter(module, callee, data)
            || self.tracker.all.of(callee).is_cut_short
            || has_hint(data, CallHints::IN_STORAGE)
            || self.races(point)
        {
            return None;
        }
        let mut args: Vec<Known> =
            data.args[1..].iter().map(|&value| self.known(state, value)).collect();
        let mut names = state.reachable(args.iter().copied());
        let is_followed = |name: &Name| {
            state.is_decisive(*name)
                || (self.quarry.effort >= Effort::Thorough && state.open(*name).written.is_none())
        };
        let may_make_holder = self.quarry.effort >= Effort::Thorough
            && data.results.iter().any(|&value| self.facts.body.ty(value) == coro_ir::Type::Ptr);
        if site.is_none() && !names.iter().any(is_followed) && !may_make_holder {
            return None;
        }
        names.retain(|&name| name != Name::Frame);
        let state = excerpt(state, &names, &mut args);
        let quarry = (self.quarry.coroutine, self.quarry.trusts_dead, self.quarry.effort);
        let input = Input {
            callee,
            creates: site.map(|site| self.quarry.sites[site].inner),
            quarry,
            args,
            state,
        };
        let summaries = &mut self.tracker.summaries;
        if let Some(summary) = summaries.known.get(&input) {
            return Some((summary.clone(), names));
        }
        let inputs = summaries.inputs.entry(callee).or_default();
        let is_too_much = site.is_none() && (*inputs >= MAX_INPUTS || names.len() > MAX_OBJECTS);
        if is_too_much || summaries.active.len() >= MAX_DEPTH || !summaries.active.insert(callee) {
            return None;
        }
        *inputs += 1;
        let summary = Rc::new(self.summarize(&input, names.len()));
        self.tracker.summaries.active.remove(&callee);
        self.tracker.summaries.known.insert(input, summary.clone());
        Some((summary, names))
    }

    fn summarize(&mut self, input: &Input, given: usize) -> Summary {
        let facts = self.tracker.all.of(input.callee);
        let mut state = input.state.clone();
        let params = self
            .tracker
            .all
            .module
            .function(input.callee)
            .map_or(&[][..], |function| &function.signature.params);
        for (position, ((&value, &known), param)) in
            facts.body[facts.body.entry()].params.iter().zip(&input.args).zip(params).enumerate()
        {
            if let Abi::ByValue { size, .. } = param.abi {
                let copy = Known::start_of(Name::Copy(position as u32));
                let cells = super::step::copied_cells(&mut state, known, size);
                state.store(copy, size, &cells);
                state.bind(value, copy);
            } else {
                state.bind(value, known);
            }
        }
        let role = Role::Callee {
            creates: input.creates.flatten(),
            is_quarry: input.creates == Some(None),
        };
        let mut walk = Walk::new(self.tracker, self.quarry, facts, role);
        walk.run_from_entry(Path { state, trail: Rc::default() });
        let found = walk.findings;
        let is_wanted = |path: &Path| input.creates.is_none() || path.state.life != Life::Unborn;
        let returns = found.returns.into_iter().filter(|(path, _)| is_wanted(path));
        let unwinds = found.unwinds.into_iter().filter(is_wanted).map(|path| (path, Vec::new()));
        let [returns, unwinds] = [returns.collect(), unwinds.collect()]
            .map(|exits: Vec<_>| merge_exits(exits, given, self.quarry.effort));
        Summary {
            returns,
            unwinds,
            thread_exit: found.thread_exit,
            deaths: found.deaths,
            has_finished: found.has_finished,
            reaches_caller: found.reaches_caller,
        }
    }

    fn apply(
        &mut self,
        point: Point,
        inst: Inst,
        summary: &Summary,
        names: &[Name],
        mut path: Path,
        may_unwind: bool,
    ) -> Outcomes {
        let call = self.step_at(point, Event::Created);
        let seen_from_here = |step: &Step| {
            let mut step = Step { block: call.block, ..step.clone() };
            // Of a long chain of calls, the two ends are what a reader needs.
            step.place.frames.truncate(MAX_DEPTH);
            step.place.frames.extend(call.place.frames.iter().cloned());
            step
        };
        if !summary.deaths.is_empty() {
            let owners: Vec<Step> = path
                .trail
                .iter()
                .filter(|step| matches!(step.event, Event::OwnedBy(_)))
                .cloned()
                .collect();
            owners
                .into_iter()
                .chain(summary.deaths.iter().map(seen_from_here))
                .for_each(|step| self.add_death(step));
        }
        if let Some(trail) = &summary.thread_exit {
            let mut path = path.clone();
            path.state.life = Life::Alive(None);
            for step in trail.iter() {
                path.note(seen_from_here(step));
            }
            self.pass_on_thread_exit(path);
        }
        self.findings.has_finished |= summary.has_finished;
        self.findings.reaches_caller |= summary.reaches_caller;
        // What an earlier run of this call made keeps its name only if this run was given it.
        let given = |name: Name| names.contains(&name);
        path.state
            .retire(|name| matches!(name, Name::Made(call, _) if call == inst) && !given(name));
        let first_free = names
            .iter()
            .filter_map(|name| {
                if let Name::Made(call, number) = *name {
                    (call == inst).then_some(number + 1)
                } else {
                    None
                }
            })
            .max()
            .unwrap_or(0);
        let rename = |name| match name {
            Name::Given(position) => names
                .get(position as usize)
                .copied()
                .unwrap_or_else(|| Name::Made(inst, first_free + position - names.len() as u32)),
            other => other,
        };
        let results = &self.facts.body[inst].results;
        let after = |exit: &Path| {
            let mut path = path.clone();
            path.state.life = exit.state.life;
            names.iter().for_each(|name| path.state.remove(*name));
            path.state.objects.extend(
                exit.state
                    .objects
                    .iter()
                    .map(|(&name, object)| (rename(name), renamed_object(object, &rename))),
            );
            for (position, &value) in results.iter().enumerate() {
                path.state.bind(
                    value,
                    exit.state
                        .values
                        .get(&result_name(position))
                        .map_or(Known::Nothing, |&known| renamed(known, &rename)),
                );
            }
            exit.trail.iter().for_each(|step| path.note(seen_from_here(step)));
            // A loop that hands each run the last one's objects would otherwise number them for ever.
            path.state.retire(
                |name| matches!(name, Name::Made(_, number) if number as usize >= 2 * MAX_OBJECTS),
            );
            path
        };
        Outcomes {
            normal: summary.returns.iter().map(after).collect(),
            unwinding: summary.unwinds.iter().filter(|_| may_unwind).map(after).collect(),
        }
    }
}

/// Cuts each exit down to what the caller can see, and merges those that are alike.
fn merge_exits(exits: Vec<(Path, Vec<Known>)>, given: usize, effort: Effort) -> Vec<Path> {
    let mut merged: Vec<Path> = Vec::new();
    for (Path { mut state, trail }, results) in exits {
        state.values = results
            .into_iter()
            .enumerate()
            .filter(|(_, known)| *known != Known::Nothing)
            .map(|(position, known)| (result_name(position), known))
            .collect();
        state.objects.retain(|name, _| !matches!(name, Name::Slot(_) | Name::Copy(_)));
        state.retire(|name| matches!(name, Name::Slot(_) | Name::Copy(_)));
        let given = (0..given as u32).map(|position| Known::start_of(Name::Given(position)));
        let mut names = state.reachable(given.chain(state.values.values().copied()));
        names.retain(|&name| name != Name::Frame);
        let mut results: Vec<Known> = state.values.values().copied().collect();
        let mut part = excerpt(&state, &names, &mut results);
        part.values = state.values.keys().copied().zip(results).collect();
        let is_apart = effort >= Effort::Thorough && merged.len() < MAX_EXITS / 2;
        let is_full = merged.len() >= MAX_EXITS;
        match merged.iter_mut().rfind(|known| {
            known.state == part || is_full || (!is_apart && known.state.key() == part.key())
        }) {
            Some(known) => known.state = known.state.join(&part),
            None => merged.push(Path { state: part, trail }),
        }
    }
    merged
}
