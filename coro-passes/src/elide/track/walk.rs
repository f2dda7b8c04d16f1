//! Runs one function's body over all paths until nothing changes, and records what becomes of the instance.

use std::collections::BTreeSet;
use std::rc::Rc;

use coro_ir::{Block, Edge, Inst, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::state::{Known, Life, Name, Path, Phase, State};
use super::{Effort, End, Quarry, Tracker};
use crate::analysis::evaluate;
use crate::analysis::operands::can_bypass_handler;
use crate::analysis::walk::Point;
use crate::elide::facts::Facts;
use crate::elide::sites::SiteId;
use crate::remark::{Event, Place, Reason, Step};

/// Past this many states in a block, new ones are merged into old ones whatever their keys.
const MAX_KEYS: usize = 64;
/// A state with more values than this forgets its numbers, since each costs time in every block that it crosses.
const MAX_VALUES: usize = 128;
/// How many states a block keeps apart in a thorough walk although their keys are equal.
const MAX_UNMERGED: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The whole of a function, before any instance is followed.
    Survey,
    /// The function that would hold the frame. With `on_stack`, the slot cannot outlast the activation.
    Home { site: SiteId, on_stack: bool },
    /// A callee, up to its return. `creates` is the site in it that makes the instance, and
    /// `is_quarry` says that it is the coroutine that is being made.
    Callee { creates: Option<SiteId>, is_quarry: bool },
    /// The rest of the life of a coroutine that has been given the handle.
    Owner,
}

#[derive(Default)]
pub(super) struct Findings {
    /// The most telling way to an exit, with its rank.
    pub failure: Option<(u8, Reason, Vec<Step>)>,
    pub reaches_caller: bool,
    /// The handle went to a global and no other copy was left.
    pub is_surely_lost: bool,
    pub deaths: Vec<Step>,
    /// The last thing that happened to the handle, on one of the paths that go on to destroy it.
    pub before_death: Option<Step>,
    /// It died before the call that made it returned, or by running off its end.
    pub has_finished: bool,
    pub crosses_suspend: bool,
    /// The places where a slot could end that the walk came up to, and those that it went past.
    pub reached: FxHashSet<End>,
    pub passed: FxHashSet<End>,
    pub before_calls: FxHashMap<Inst, Option<State>>,
    pub returns: Vec<(Path, Vec<Known>)>,
    pub unwinds: Vec<Path>,
    /// The trail of one path on which a callee may end the thread with the instance alive.
    pub thread_exit: Option<Rc<Vec<Step>>>,
}

/// The ways in which an instruction can go on. With none, the instance is dead or the path is impossible.
#[derive(Default)]
pub(super) struct Outcomes {
    pub normal: smallvec::SmallVec<[Path; 1]>,
    pub unwinding: Vec<Path>,
}

impl Outcomes {
    pub fn just(path: Path) -> Self {
        Self { normal: [path].into(), unwinding: Vec::new() }
    }
}

pub(super) struct Walk<'w, 'a> {
    pub tracker: &'w mut Tracker<'a>,
    pub quarry: Quarry<'w>,
    pub facts: &'a Facts<'a>,
    pub role: Role,
    pub findings: Findings,
    /// The states at the start of a block, or after an instruction that had several outcomes, with their keys.
    states: FxHashMap<Point, Vec<(u64, Path)>>,
    pending: BTreeSet<(usize, usize, usize)>,
}

impl<'w, 'a> Walk<'w, 'a> {
    pub fn new(
        tracker: &'w mut Tracker<'a>,
        quarry: Quarry<'w>,
        facts: &'a Facts<'a>,
        role: Role,
    ) -> Self {
        Self {
            tracker,
            quarry,
            facts,
            role,
            findings: Findings::default(),
            states: FxHashMap::default(),
            pending: BTreeSet::new(),
        }
    }

    pub fn run_from_entry(&mut self, path: Path) {
        self.run_from(Point { block: self.facts.body.entry(), index: 0 }, path);
    }

    pub fn run_from(&mut self, start: Point, path: Path) {
        self.run_block(start, path);
        while let Some((position, index, which)) = self.pending.pop_first() {
            let point = Point { block: self.facts.cfg.order()[position], index };
            self.run_block(point, self.states[&point][which].1.clone());
        }
    }

    fn arrive(&mut self, point: Point, mut path: Path) {
        // A callee names its own frame without a pointer to it.
        if !matches!(self.role, Role::Callee { .. }) {
            path.state.collect_garbage();
        }
        path.state.compress();
        let key = path.state.key();
        let states = self.states.entry(point).or_default();
        if states.iter().any(|(_, known)| known.state == path.state) {
            return;
        }
        let is_alike = |known: &Path| {
            known.state.phase == path.state.phase
                && (known.state.life == Life::Unborn) == (path.state.life == Life::Unborn)
        };
        let partner = match states.len() {
            count if count < MAX_UNMERGED && self.quarry.effort >= Effort::Thorough => None,
            count => states
                .iter()
                .rposition(|(own, known)| is_alike(known) && (*own == key || count >= MAX_KEYS)),
        };
        let which = partner.unwrap_or(states.len());
        if let Some(partner) = partner {
            path.state = states[partner].1.state.join(&path.state);
            path.state.compress();
            if path.state == states[partner].1.state {
                return;
            }
            if path.trail.len() < states[partner].1.trail.len() {
                path.trail = states[partner].1.trail.clone();
            }
            states[partner].1 = path;
        } else {
            states.push((key, path));
        }
        self.pending.insert((self.facts.cfg.position(point.block), point.index, which));
    }

    fn run_block(&mut self, start: Point, mut path: Path) {
        self.tracker.work += 1 + path.state.objects.len();
        let body = self.facts.body;
        for (index, &inst) in body[start.block].insts.iter().enumerate().skip(start.index) {
            let (point, data) = (Point { block: start.block, index }, &body[inst]);
            if let Some(known) = self.findings.before_calls.get_mut(&inst) {
                *known = Some(
                    known
                        .take()
                        .map_or_else(|| path.state.clone(), |known| known.join(&path.state)),
                );
            }
            if data.is_terminator() && !data.has_handler() {
                return self.terminate(point, inst, path);
            }
            let can_end = self.is_home()
                && matches!(data.op, Op::Call(_) | Op::Intrinsic(_))
                && !data.has_handler();
            self.findings.reached.extend(can_end.then_some((inst, None)));
            let Outcomes { mut normal, unwinding } = self.step(point, inst, path);
            self.findings.passed.extend((can_end && !normal.is_empty()).then_some((inst, None)));
            self.note_edges(inst);
            for path in unwinding {
                if data.has_handler() {
                    self.follow(inst, Edge::UNWIND, path.clone());
                }
                if can_bypass_handler(body, data) {
                    self.unwind(point, path, Event::MayThrow(self.callee_name(inst)));
                }
            }
            if data.has_handler() {
                return normal.into_iter().for_each(|path| self.follow(inst, Edge::NORMAL, path));
            }
            match normal.pop() {
                Some(only) if normal.is_empty() => path = only,
                last => {
                    return normal
                        .into_iter()
                        .chain(last)
                        .for_each(|path| self.arrive(Point { index: index + 1, ..point }, path));
                }
            }
        }
    }

    fn is_home(&self) -> bool {
        matches!(self.role, Role::Home { .. })
    }

    fn note_edges(&mut self, inst: Inst) {
        if self.is_home() {
            self.findings
                .reached
                .extend((0..self.facts.body[inst].edges.len()).map(|index| (inst, Some(index))));
        }
    }

    fn terminate(&mut self, point: Point, inst: Inst, mut path: Path) {
        let data = &self.facts.body[inst];
        self.note_edges(inst);
        match &data.op {
            Op::Jump => self.follow(inst, 0, path),
            Op::Branch | Op::Switch(_) => match self.known(&path.state, data.args[0]) {
                Known::Bits(bits) => {
                    self.follow(inst, evaluate::taken_edge(&data.op, bits.into()), path)
                }
                tested => {
                    path.state.escape(tested);
                    for index in 0..data.edges.len() {
                        let mut path = path.clone();
                        if data.op == Op::Branch && self.facts.body.as_const(data.args[0]).is_none()
                        {
                            path.state.bind(data.args[0], Known::Bits((index == 0).into()));
                        }
                        self.follow(inst, index, path);
                    }
                }
            },
            Op::Return => {
                let results: Vec<Known> =
                    data.args.iter().map(|&value| self.known(&path.state, value)).collect();
                self.leave(point, path, results, Event::Returns);
            }
            Op::TailCall if matches!(self.role, Role::Callee { .. }) => {
                let Outcomes { normal, unwinding } = self.call(point, inst, path);
                self.findings.returns.extend(normal.into_iter().map(|path| (path, Vec::new())));
                self.findings.unwinds.extend(unwinding);
            }
            Op::TailCall => self.leave(point, path, Vec::new(), Event::TailCalls),
            Op::Rethrow => self.unwind(point, path, Event::Rethrows),
            Op::Suspend { is_final } => self.suspend(point, inst, *is_final, path),
            _ => {}
        }
    }

    pub fn follow(&mut self, inst: Inst, index: usize, mut path: Path) {
        let (facts, edge) = (self.facts, &self.facts.body[inst].edges[index]);
        if self.is_home() {
            self.findings.passed.insert((inst, Some(index)));
        }
        if let Some(point) = self.tracker.thread_exits.endless_loop_entry(facts.symbol, inst, index)
        {
            self.end_thread(point, path.clone(), None);
        }
        let params = facts.body[edge.block].params.iter().zip(&edge.args);
        let passed: smallvec::SmallVec<[(Value, Known); 4]> =
            params.map(|(&param, &value)| (param, self.known(&path.state, value))).collect();
        if path.state.values.len() > MAX_VALUES {
            path.state.values.retain(|_, known| !matches!(known, Known::Bits(_)));
        }
        path.state.values.retain(|&value, _| facts.is_live_into(value, edge.block));
        passed.into_iter().for_each(|(param, known)| path.state.bind(param, known));
        if !self.gives_up(edge.block, &path) {
            self.arrive(Point { block: edge.block, index: 0 }, path);
        }
    }

    /// With no copy of the handle left, no destroy can be recognised. The walk then goes on only to find the witness.
    fn gives_up(&mut self, block: Block, path: &Path) -> bool {
        let is_lost = matches!(self.role, Role::Home { .. } | Role::Owner)
            && path.state.phase != Phase::Suspended
            && !path.state.knows_handle();
        if is_lost && self.facts.may_go_on(block) {
            self.findings.is_surely_lost |=
                matches!(path.trail.last(), Some(Step { event: Event::StoredToGlobal(_), .. }));
            self.fail_ranked(0, Reason::NotDestroyed, path.trail.to_vec());
            return !(self.tracker.explains && self.is_home());
        }
        false
    }

    fn leave(&mut self, point: Point, mut path: Path, results: Vec<Known>, event: Event) {
        if matches!(self.role, Role::Callee { .. }) {
            self.findings.returns.push((path, results));
        } else if self.is_ending(&path) {
            let is_returned = path.state.leads_to_handle(results);
            self.findings.reaches_caller |= is_returned;
            path.note(self.step_at(point, event));
            self.fail(&path, if is_returned { Reason::Returned } else { Reason::NotDestroyed });
        }
    }

    pub fn unwind(&mut self, point: Point, mut path: Path, event: Event) {
        if matches!(self.role, Role::Callee { .. }) {
            self.findings.unwinds.push(path);
        } else if self.is_ending(&path) {
            path.note(self.step_at(point, event));
            self.fail(&path, Reason::Unwinds);
        }
    }

    /// The stack may be given up here with no handler run, while other threads go on.
    pub fn end_thread(&mut self, point: Point, mut path: Path, callee: Option<coro_ir::Name>) {
        path.note(self.step_at(point, Event::MayEndThread(callee)));
        self.pass_on_thread_exit(path);
    }

    pub fn pass_on_thread_exit(&mut self, path: Path) {
        if self.is_ending(&path) {
            self.fail(&path, Reason::NotDestroyed);
        } else if path.state.life != Life::Unborn {
            self.findings.thread_exit.get_or_insert(path.trail);
        }
    }

    /// Whether leaving the function here is the end of the place where the frame would be.
    pub fn is_ending(&self, path: &Path) -> bool {
        path.state.life != Life::Unborn
            && path.state.phase != Phase::Suspended
            && !matches!(self.role, Role::Callee { .. })
    }

    /// Records that the instance is alive at an exit. What happened to the handle on the way says more than the exit does.
    pub fn fail(&mut self, path: &Path, exit: Reason) {
        let module = self.tracker.all.module;
        let is_opaque = |callee: &Option<coro_ir::Name>| {
            callee.as_ref().is_none_or(|name| {
                module.lookup(name).is_some_and(|symbol| module.trusted_body(symbol).is_none())
            })
        };
        let cause = path.trail.iter().rev().find_map(|step| match &step.event {
            Event::ReturnedInMemory => Some(Reason::Returned),
            Event::OwnerPassedTo(callee) if is_opaque(callee) => Some(Reason::UnknownCallee),
            Event::StoredToGlobal(_)
            | Event::StoredToMemory
            | Event::StoredToCaller
            | Event::PassedTo(_) => Some(Reason::Escapes),
            Event::LostTrack(_)
            | Event::OwnerPassedTo(_)
            | Event::OwnerStored
            | Event::Computed => Some(Reason::Escapes),
            _ => None,
        });
        let (rank, reason) = match (exit, cause) {
            (Reason::Overlaps, None | Some(Reason::Escapes)) => (7, exit),
            (Reason::Returned, _) => (5, exit),
            (Reason::Unwinds, _) if path.state.knows_handle() || cause.is_none() => (2, exit),
            (Reason::Unwinds, Some(cause)) => (3, cause),
            (_, Some(Reason::Returned)) => (5, Reason::Returned),
            (_, Some(cause)) => (6, cause),
            (_, None) => (4, exit),
        };
        self.fail_ranked(rank, reason, path.trail.to_vec());
    }

    fn fail_ranked(&mut self, rank: u8, reason: Reason, steps: Vec<Step>) {
        if self.findings.failure.as_ref().is_none_or(|(best, ..)| rank > *best) {
            self.findings.failure = Some((rank, reason, steps));
        }
    }

    /// Ends a path on which the instance has died.
    pub fn bury(&mut self, point: Point, path: &Path, event: Event) -> Outcomes {
        if let Some(last) = path.trail.last() {
            self.findings.before_death = Some(last.clone());
        }
        let owners =
            path.trail.iter().filter(|step| matches!(step.event, Event::OwnedBy(_))).cloned();
        owners.chain([self.step_at(point, event)]).for_each(|step| self.add_death(step));
        Outcomes::default()
    }

    pub fn add_death(&mut self, step: Step) {
        if !self.findings.deaths.contains(&step) && self.findings.deaths.len() < MAX_KEYS {
            self.findings.deaths.push(step);
        }
    }

    pub fn step_at(&self, point: Point, event: Event) -> Step {
        let (body, name) = (self.facts.body, &self.tracker.all.module[self.facts.symbol].name);
        let place = if self.tracker.explains {
            Place::new(name, body, body[body[point.block].insts[point.index]].loc)
        } else {
            Place::default()
        };
        Step { place, event, block: self.tracker.explains.then_some(point.block) }
    }

    pub fn callee_name(&self, inst: Inst) -> Option<coro_ir::Name> {
        self.facts
            .body
            .direct_callee(inst)
            .map(|callee| self.tracker.all.module[callee].name.clone())
    }

    pub fn known(&self, state: &State, value: Value) -> Known {
        match self.facts.body.as_const(value) {
            Some(coro_ir::Const::Bits(bits)) if self.facts.body.ty(value).bits() <= 64 => {
                Known::Bits(bits as u64)
            }
            Some(coro_ir::Const::Symbol(symbol, offset)) => Known::Symbol(symbol, offset),
            Some(coro_ir::Const::Slot(slot, offset)) => {
                Known::Pointer(Name::Slot(slot), crate::analysis::span::Span::at(offset))
            }
            Some(_) => Known::Nothing,
            None => state.values.get(&value).copied().unwrap_or(Known::Nothing),
        }
    }
}
