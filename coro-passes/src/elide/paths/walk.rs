//! Runs one function's body over all paths until nothing changes, and records what becomes of the instances.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use coro_ir::{Block, Const, Edge, Inst, IntCond, Op, Value};
use imbl::OrdMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::join::Loss;
use super::loans::Loan;
use super::state::{Context, Instance, Known, Name, Phase, State};
use super::witness::Witnesses;
use super::{Effort, Tracker};
use crate::analysis::evaluate;
use crate::analysis::operands::can_bypass_handler;
use crate::analysis::span::Span;
use crate::analysis::walk::{BlockSet, Point, predecessors};
use crate::elide::facts::Facts;
use crate::plan::End;
use crate::plan::Note;
use crate::plan::SiteId;
use crate::remark::Event;

/// How many states a point keeps apart so as not to lose a handle, besides one for each instance that is followed:
/// a loop that destroys an array of them needs that many.
const MAX_STATES: usize = 32;
/// How many a thorough walk keeps apart so as not to lose any fact. This unrolls short loops.
const MAX_EXACT_STATES: usize = 24;
/// A new state is tried against this many of the latest, and as many that have the same number of live instances.
const MAX_PARTNERS: usize = 4;
/// With more instances alive together there is little to share, and a marker for each on every edge would be quadratic.
const MAX_ENDS_PER_EDGE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The function that would hold the frames. With `on_stack`, their slots cannot outlast an activation.
    Home { on_stack: bool },
    /// A callee, up to its return. With `is_tracked`, it is the coroutine of a tracked site.
    Callee { is_tracked: bool },
    /// The whole life of a coroutine that is given handles, to find which of them it destroys or whether it repays a loan.
    Owner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ExitKind {
    Return,
    Unwind,
    EndOfThread,
}

#[derive(Default)]
pub(super) struct Findings<'a> {
    /// The instances that may be alive when their slot ends or is used again.
    pub failed: FxHashSet<Name>,
    /// Those of them that the function's caller has a way to.
    pub handed_back: FxHashSet<Name>,
    /// Those that are handed back on a path that returns.
    pub returned: FxHashSet<Name>,
    /// The instances that die by running off their end on some path.
    pub completed: FxHashSet<Name>,
    pub cross_suspend: FxHashSet<Name>,
    /// The instances that may be alive when the thread ends under a coroutine.
    pub need_frame: FxHashSet<Name>,
    /// The coroutine may end without having repaid its loan.
    pub breaks_loan: bool,
    /// The places where an instance is dead on some path, and was alive or being made just before.
    pub deaths: FxHashSet<(Name, End)>,
    /// The live instances, each time that the walk went past such a place.
    pub alive_after: FxHashMap<End, Vec<OrdMap<Name, Instance>>>,
    /// A callee's exits. Its results stand in each state's values, by position.
    pub exits: Vec<(ExitKind, State<'a>)>,
    pub witnesses: Witnesses,
}

/// The ways in which an instruction can go on. With none, the path is impossible.
#[derive(Default)]
pub(super) struct Outcomes<'a> {
    pub normal: SmallVec<[State<'a>; 1]>,
    pub unwinding: Vec<State<'a>>,
}

impl<'a> Outcomes<'a> {
    pub fn just(state: State<'a>) -> Self {
        Self { normal: [state].into(), unwinding: Vec::new() }
    }
}

pub(super) struct Walk<'w, 'a> {
    pub tracker: &'w mut Tracker<'a>,
    pub sites: &'w [crate::plan::Site],
    pub facts: &'a Facts<'a>,
    pub role: Role,
    pub effort: Effort,
    /// The tracked sites, by their calls.
    pub tracked: FxHashMap<Inst, Vec<SiteId>>,
    /// In the ramp of a coroutine, the given instances that its frame owns once it has come to a save.
    pub owned: Vec<Name>,
    /// The objects that the walked coroutine borrows, which nobody else accesses.
    pub loan: Loan,
    pub findings: Findings<'a>,
    /// The blocks from which a tracked site can be reached.
    may_create: BlockSet,
    max_states: usize,
    /// The states at the start of a block, or after an instruction that had several outcomes.
    states: FxHashMap<Point, Vec<State<'a>>>,
    worklist: BTreeSet<Pending>,
}

/// A state that has yet to be run. These are taken in reverse postorder, except that within a short loop the state
/// with the most live instances goes first. A loop that destroys an array then settles in one pass, not in one for each
/// element.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pending {
    /// In reverse postorder, the place of the short loop's header, or else of the block.
    region: usize,
    alive: Reverse<usize>,
    position: usize,
    index: usize,
    /// Which of the point's states it is.
    which: usize,
}

impl<'w, 'a> Walk<'w, 'a> {
    pub fn new(
        tracker: &'w mut Tracker<'a>,
        sites: &'w [crate::plan::Site],
        facts: &'a Facts<'a>,
        (role, effort): (Role, Effort),
        tracked_sites: &[SiteId],
    ) -> Self {
        let mut tracked = FxHashMap::<Inst, Vec<SiteId>>::default();
        for &site in tracked_sites {
            tracked.entry(sites[site].call).or_default().push(site);
        }
        let blocks = tracked_sites.iter().map(|&site| sites[site].point.block);
        let may_create = BlockSet::reached(blocks, |block| predecessors(&facts.cfg, block));
        tracker.budget.spend(may_create.members().len());
        Self {
            tracker,
            sites,
            facts,
            role,
            effort,
            tracked,
            owned: Vec::new(),
            loan: Loan::default(),
            findings: Findings::default(),
            may_create,
            max_states: MAX_STATES + tracked_sites.len(),
            states: FxHashMap::default(),
            worklist: BTreeSet::new(),
        }
    }

    /// Whether the walk takes the function's suspends for edges like any other, and so sees all that it does in order.
    pub fn follows_resumes(&self) -> bool {
        matches!(self.role, Role::Owner | Role::Home { on_stack: false })
    }

    pub fn empty_state(&self) -> State<'a> {
        let graph = self.tracker.points_to.graph(self.facts.symbol);
        State::new(Context { graph, follows_resumes: self.follows_resumes() })
    }

    /// The findings mean nothing if the budget has run out by the end.
    pub fn run(mut self, state: State<'a>) -> Findings<'a> {
        self.max_states += state.alive.len();
        self.run_block(Point { block: self.facts.body.entry(), index: 0 }, state);
        while let Some(Pending { position, index, which, .. }) = self.worklist.pop_first() {
            if self.tracker.budget.is_spent() {
                break;
            }
            let point = Point { block: self.facts.cfg.order()[position], index };
            if self.is_join(point) {
                self.run_block(point, self.states[&point][which].clone());
            } else {
                for state in self.states.remove(&point).unwrap_or_default() {
                    self.run_block(point, state);
                }
            }
        }
        self.findings
    }

    /// Every cycle passes such a point, so it is enough to keep and join the states there.
    fn is_join(&self, point: Point) -> bool {
        point.index > 0 || self.facts.cfg.incoming(point.block).len() > 1
    }

    fn arrive(&mut self, point: Point, state: State<'a>) {
        let mut states = self.states.remove(&point).unwrap_or_default();
        let (facts, alive) = (self.facts, state.alive.len());
        let changed = match self.is_join(point) {
            true => self.merge(&mut states, state, |value| facts.is_live_at(value, point)),
            false => {
                // One entry of the worklist stands for all that wait here.
                states.push(state);
                Some(0)
            }
        };
        self.states.insert(point, states);
        let position = facts.cfg.position(point.block);
        let (region, alive) = match facts.short_loop(point.block) {
            Some(header) => (facts.cfg.position(header), Reverse(alive)),
            None => (position, Reverse(0)),
        };
        self.worklist.extend(changed.map(|which| Pending {
            region,
            alive,
            position,
            index: point.index,
            which,
        }));
    }

    /// Adds a state to a set, joined with one of them if that loses little. Gives the position that has changed.
    pub fn merge(
        &mut self,
        states: &mut Vec<State<'a>>,
        state: State<'a>,
        is_live: impl Fn(Value) -> bool + Copy,
    ) -> Option<usize> {
        let tolerated = match states.len() {
            count if count >= self.max_states => Loss::Handle,
            count
                if count < MAX_EXACT_STATES
                    && self.effort == Effort::Thorough
                    && !state.alive.is_empty() =>
            {
                Loss::None
            }
            _ => Loss::Facts,
        };
        let latest = (0..states.len()).rev().filter(|&index| states[index].phase == state.phase);
        let as_many =
            latest.clone().filter(|&index| states[index].alive.len() == state.alive.len());
        let mut partners: SmallVec<[usize; 2 * MAX_PARTNERS]> =
            as_many.take(MAX_PARTNERS).collect();
        for index in latest.take(MAX_PARTNERS) {
            if !partners.contains(&index) {
                partners.push(index);
            }
        }
        for index in partners {
            let joined = states[index].join(&state, tolerated, is_live);
            self.tracker.budget.spend(joined.steps);
            if let Some(joined) = joined.state {
                let is_changed = !joined.is_like(&states[index], is_live);
                states[index] = joined;
                return is_changed.then_some(index);
            }
        }
        states.push(state);
        Some(states.len() - 1)
    }

    fn run_block(&mut self, start: Point, mut state: State<'a>) {
        let body = self.facts.body;
        for (index, &inst) in body[start.block].insts.iter().enumerate().skip(start.index) {
            self.tracker.budget.spend(1);
            let (point, data) = (Point { block: start.block, index }, &body[inst]);
            if data.is_terminator() && !data.has_handler() {
                return self.terminate(point, inst, state);
            }
            let before = self.may_end_slots(inst).then(|| state.alive.clone());
            let Outcomes { mut normal, unwinding } = self.step(point, inst, state);
            if unwinding.is_empty() && data.has_handler() {
                self.record_untaken(point, before.as_ref(), (inst, Some(Edge::UNWIND)));
            }
            for state in unwinding {
                if data.has_handler() {
                    self.record_deaths(before.as_ref(), &state, (inst, Some(Edge::UNWIND)));
                    self.follow(inst, Edge::UNWIND, state.clone());
                }
                if can_bypass_handler(body, data) {
                    self.exit(
                        point,
                        state,
                        ExitKind::Unwind,
                        Event::MayThrow(self.callee_name(inst)),
                    );
                }
            }
            for state in &normal {
                let end = (inst, data.has_handler().then_some(Edge::NORMAL));
                self.record_deaths(before.as_ref(), state, end);
            }
            match normal.pop() {
                Some(only) if normal.is_empty() && !data.has_handler() => state = only,
                last => {
                    for state in normal.into_iter().chain(last) {
                        match data.has_handler() {
                            true => self.follow(inst, Edge::NORMAL, state),
                            false => self.arrive(Point { index: index + 1, ..point }, state),
                        }
                    }
                    return;
                }
            }
        }
    }

    fn may_end_slots(&self, inst: Inst) -> bool {
        use coro_ir::Intrinsic::{CoroDead, CoroDestroy, CoroResume};
        let op = &self.facts.body[inst].op;
        matches!(self.role, Role::Home { .. })
            && matches!(
                op,
                Op::Call(_)
                    | Op::Branch
                    | Op::Switch(_)
                    | Op::Intrinsic(CoroDead | CoroDestroy | CoroResume)
            )
    }

    /// `before` is none where no slot can end.
    fn record_deaths(&mut self, before: Option<&OrdMap<Name, Instance>>, after: &State, end: End) {
        let Some(before) = before else { return };
        let made = self.tracked.get(&end.0).into_iter().flatten().map(|&site| Name::Frame(site));
        let changed = before.diff(&after.alive).filter_map(|item| match item {
            imbl::ordmap::DiffItem::Remove(&name, _) => Some(name),
            _ => None,
        });
        let dead = changed.chain(made.filter(|name| !after.alive.contains_key(name)));
        self.findings.deaths.extend(dead.map(|name| (name, end)));
        let seen = self.findings.alive_after.entry(end).or_default();
        if !after.alive.is_empty() && !seen.last().is_some_and(|last| last.ptr_eq(&after.alive)) {
            seen.push(after.alive.clone());
        }
    }

    /// Slot liveness does not know that these instances cannot take this edge, so their slots have to end on it.
    fn record_untaken(&mut self, point: Point, alive: Option<&OrdMap<Name, Instance>>, edge: End) {
        if let Some(alive) = alive.filter(|alive| alive.len() <= MAX_ENDS_PER_EDGE)
            && !self.facts.shape.is_exposed(point)
        {
            self.findings.deaths.extend(alive.keys().map(|&name| (name, edge)));
            self.findings.alive_after.entry(edge).or_default();
        }
    }

    fn terminate(&mut self, point: Point, inst: Inst, mut state: State<'a>) {
        let data = &self.facts.body[inst];
        match &data.op {
            Op::Jump => self.follow(inst, 0, state),
            Op::Branch | Op::Switch(_) => self.branch(point, inst, state),
            Op::Return => {
                let results: Vec<Known> =
                    data.args.iter().map(|&value| self.known(&state, value)).collect();
                if let Role::Callee { .. } = self.role {
                    return self.keep_exit(ExitKind::Return, state, &results);
                }
                self.hand_back(&mut state, &results);
                self.findings.witnesses.returned_by_value = state.instances_behind(results);
                self.exit(point, state, ExitKind::Return, Event::Returns);
            }
            Op::TailCall(signature) if matches!(self.role, Role::Callee { .. }) => {
                let Outcomes { normal, unwinding } = self.call(point, inst, state);
                let results = vec![Known::Nothing; signature.results.len()];
                for state in normal {
                    self.keep_exit(ExitKind::Return, state, &results);
                }
                for state in unwinding {
                    self.keep_exit(ExitKind::Unwind, state, &[]);
                }
            }
            Op::TailCall(_) => self.exit(point, state, ExitKind::Return, Event::TailCalls),
            Op::Rethrow => self.exit(point, state, ExitKind::Unwind, Event::Rethrows),
            Op::Suspend { is_final } => self.suspend(point, inst, *is_final, state),
            _ => {}
        }
    }

    fn branch(&mut self, point: Point, inst: Inst, mut state: State<'a>) {
        let data = &self.facts.body[inst];
        let tested = self.known(&state, data.args[0]);
        let edges = match tested {
            Known::Bits(bits) => {
                let taken = evaluate::taken_edge(&data.op, bits.into());
                taken..taken + 1
            }
            _ => 0..data.edges.len(),
        };
        state.share(tested);
        let before = self.may_end_slots(inst).then(|| state.alive.clone());
        let is_open = data.op == Op::Branch && edges.len() > 1;
        let null_test =
            self.null_test(point, &state, data.args[0]).filter(|_| is_open && !self.races(point));
        for index in (0..data.edges.len()).filter(|index| !edges.contains(index)) {
            self.record_untaken(point, before.as_ref(), (inst, Some(index)));
        }
        for index in edges {
            let mut state = state.clone();
            if is_open && self.facts.body.as_const(data.args[0]).is_none() {
                state.bind(data.args[0], Known::Bits((index == 0).into()));
            }
            if let Some((name, _)) = null_test.filter(|&(_, null_edge)| null_edge == index) {
                state.end(name);
            }
            self.record_deaths(before.as_ref(), &state, (inst, Some(index)));
            self.follow(inst, index, state);
        }
    }

    /// If the condition compares with null a pointer that may be null, its object and the edge on which it is.
    fn null_test(&self, point: Point, state: &State, condition: Value) -> Option<(Name, usize)> {
        let (pointer, cond) = self.facts.null_test(condition)?;
        // What a state says of a value that is not live may be true of only some of its paths.
        let name = self
            .known(state, pointer)
            .object()
            .filter(|_| self.facts.is_live_at(pointer, point))?;
        state
            .is(name, |object| object.may_be_null)
            .then_some((name, usize::from(cond == IntCond::Ne)))
    }

    pub fn follow(&mut self, inst: Inst, index: usize, mut state: State<'a>) {
        let (body, edge) = (self.facts.body, &self.facts.body[inst].edges[index]);
        if self.is_idle(edge.block, &state) {
            return;
        }
        if let Some(point) =
            self.tracker.thread_exits.endless_loop_entry(self.facts.symbol, inst, index)
        {
            self.exit(point, state.clone(), ExitKind::EndOfThread, Event::MayEndThread(None));
        }
        let passed: SmallVec<[Known; 4]> =
            edge.args.iter().map(|&value| self.known(&state, value)).collect();
        for (&param, known) in body[edge.block].params.iter().zip(passed) {
            state.bind(param, known);
        }
        self.arrive(Point { block: edge.block, index: 0 }, state);
    }

    /// Whether nothing that happens from here on can matter to a verdict.
    fn is_idle(&self, block: Block, state: &State) -> bool {
        let has_caller = matches!(self.role, Role::Callee { .. });
        !has_caller
            && self.loan.is_empty()
            && state.alive.is_empty()
            && !self.may_create.contains(block)
    }

    /// Control leaves the function here.
    pub fn exit(&mut self, point: Point, mut state: State<'a>, kind: ExitKind, event: Event) {
        if let Role::Callee { .. } = self.role {
            if kind == ExitKind::EndOfThread {
                let alive: Vec<Name> = state.alive.keys().copied().collect();
                self.note(&mut state, &alive, point, event);
            }
            self.keep_exit(kind, state, &[]);
        } else if kind == ExitKind::EndOfThread && self.facts.is_coroutine && self.follows_resumes()
        {
            // The stack ends, but the coroutine's frame does not. If that frame is itself on this stack,
            // the proof of its site fails.
            self.tracker.budget.spend(state.alive.len() / super::SCANS_PER_STEP);
            self.findings.need_frame.extend(state.alive.keys());
        } else if self.ends_slots(&state) {
            self.fail_all(&state, Note::new(self.facts.symbol, point, event));
        }
    }

    /// Whether leaving the function in this state ends the place where the frames would be.
    pub fn ends_slots(&self, state: &State) -> bool {
        match (self.role, state.phase) {
            (Role::Callee { .. }, _) | (_, Phase::Suspended) => false,
            // Until its first save, the walk of the ramp says what becomes of the instances.
            (Role::Owner, Phase::Starting) => false,
            _ => true,
        }
    }

    pub fn fail_all(&mut self, state: &State, exit: Note) {
        self.findings.breaks_loan |= !self.loan.is_repaid(state);
        self.fail(state, &state.alive.keys().copied().collect::<Vec<_>>(), &exit);
    }

    /// Records that these instances may be alive when their slots end or are used again.
    pub fn fail(&mut self, state: &State, names: &[Name], exit: &Note) {
        self.tracker.budget.spend(names.len());
        for &name in names {
            self.findings.failed.insert(name);
            if state.is(name, |frame| frame.is_handed_back) {
                self.findings.handed_back.insert(name);
                self.findings.returned.extend((exit.event == Event::Returns).then_some(name));
            }
        }
        self.note_exit(state, names, exit);
    }

    /// The caller of the function that would hold the frames is given these values.
    pub fn hand_back(&mut self, state: &mut State, values: &[Known]) {
        let reached = state.reachable(values.iter().filter_map(|known| known.object()));
        self.tracker.budget.spend(reached.len());
        for &name in &reached {
            state.object_mut(name).is_handed_back = true;
        }
    }

    /// The object is destroyed or freed here, and with it the instances that it owns.
    pub fn kill(&mut self, state: &mut State, name: Name, point: Point, event: Event) {
        let note = Note::new(self.facts.symbol, point, event);
        state.repay(name);
        for (dead, instance) in state.end(name) {
            if dead == name && note.event == Event::Completed {
                self.findings.completed.insert(name);
            }
            if self.tracker.keeps_trails {
                self.findings.witnesses.add_death(dead, &instance.trail, [note.clone()]);
            }
        }
    }

    pub fn callee_name(&self, inst: Inst) -> Option<coro_ir::Name> {
        let callee = self.facts.body.direct_callee(inst)?;
        Some(self.tracker.all.module[callee].name.clone())
    }

    pub fn known(&self, state: &State, value: Value) -> Known {
        let body = self.facts.body;
        match body.as_const(value) {
            Some(Const::Bits(bits)) if body.ty(value).bits() <= 64 => Known::Bits(bits as u64),
            Some(Const::Symbol(symbol, offset)) => Known::Symbol(symbol, offset),
            Some(Const::Slot(slot, offset)) => Known::Pointer(Name::Slot(slot), Span::at(offset)),
            Some(_) => Known::Nothing,
            None => state.values.get(&value).copied().unwrap_or(Known::Nothing),
        }
    }
}
