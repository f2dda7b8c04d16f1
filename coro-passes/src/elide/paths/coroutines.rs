//! What the coroutine operations do to a state.
//!
//! A coroutine's rest may run from its `coro.save` on, on any thread. A walk deals with that in one of two ways:
//!
//! - If it *follows resumes*, it takes the resume and destroy edges as ordinary edges. It is then the exposed code,
//!   between a save and its suspend and after a suspended edge, that runs at an unknown time. That code is not
//!   interpreted: all that it names becomes shared, and the points-to analysis counts its writes as asynchronous.
//! - Otherwise it interprets one activation, exposed code included. It is then the resumed code that runs at an
//!   unknown time. At each save, all that a resume or destroy could use becomes shared.
//!
//! The frame itself is not shared by a save, since only someone who has its address can resume it.

use coro_ir::{Edge, Effects, Inst, Intrinsic};

use super::loans::Loan;
use super::state::{Instance, Known, Name, Object, Phase, State, Writers};
use super::walk::{ExitKind, Outcomes, Role, Walk};
use crate::analysis::span::Span;
use crate::analysis::unwinding::Entry;
use crate::analysis::walk::Point;
use crate::elide::points_to::Bytes;
use crate::plan::Note;
use crate::remark::Event;

impl<'a> Walk<'_, 'a> {
    /// Whether this instruction may run after the code that the walk comes to later, or at the same time.
    pub fn races(&self, point: Point) -> bool {
        self.follows_resumes() && self.facts.shape.is_exposed(point)
    }

    pub fn coroutine_operation(
        &mut self,
        point: Point,
        inst: Inst,
        intrinsic: Intrinsic,
        mut state: State<'a>,
    ) -> Outcomes<'a> {
        let data = &self.facts.body[inst];
        let first = data.args.first().map_or(Known::Nothing, |&value| self.known(&state, value));
        let is_callee = matches!(self.role, Role::Callee { .. });
        let mut result = Known::Nothing;
        match intrinsic {
            Intrinsic::CoroResume | Intrinsic::CoroDestroy => {
                return self.run_handle(point, intrinsic == Intrinsic::CoroDestroy, first, state);
            }
            Intrinsic::CoroDead => self.declare_dead(point, first, &mut state),
            Intrinsic::CoroFree if is_callee => {
                self.kill(&mut state, Name::OwnFrame, point, Event::Completed);
            }
            // Even a suspended activation can free the frame, when the ramp fails to make its result.
            Intrinsic::CoroFree | Intrinsic::CoroEnd => {
                let frees_late =
                    intrinsic == Intrinsic::CoroFree && state.phase == Phase::Suspended;
                if frees_late || self.ends_slots(&state) {
                    self.fail_all(&state, Note::new(self.facts.symbol, point, Event::ParentEnds));
                    state.alive.clear();
                }
                if intrinsic == Intrinsic::CoroEnd && state.in_ramp == Some(false) {
                    return Outcomes::default();
                }
            }
            Intrinsic::CoroBegin => {
                state.share(self.known(&state, data.args[1]));
                self.begin(&mut state);
                result = Known::start_of(Name::OwnFrame);
            }
            Intrinsic::CoroInRamp => {
                result =
                    state.in_ramp.map_or(Known::Nothing, |in_ramp| Known::Bits(in_ramp.into()));
            }
            Intrinsic::CoroSave => self.fork(point, &mut state),
            // `coro.alloc` stays unknown: one instance's proof must not count on another's being elided.
            _ => self.skip(point, inst, &mut state, None),
        }
        for &value in &data.results {
            state.bind(value, result);
        }
        Outcomes::just(state)
    }

    fn begin(&mut self, state: &mut State) {
        let node = state.context.graph.and_then(|graph| graph.own_frame());
        let frame = Object {
            writers: node.map_or(Writers::Unknown, Writers::Node),
            coroutine: Some(self.facts.symbol),
            ..Object::default()
        };
        state.objects.insert(Name::OwnFrame, frame.into());
        if self.facts.has_aliased_frame() {
            state.object_mut(Name::OwnFrame).writers = Writers::Unknown;
        }
        if self.facts.has_aliased_frame() || !matches!(self.role, Role::Callee { .. }) {
            state.share(Known::start_of(Name::OwnFrame));
        }
        if self.role == (Role::Callee { is_tracked: true }) {
            let resumes_left = self.facts.resumes_to_finish();
            state.alive.insert(Name::OwnFrame, Instance { resumes_left, ..Instance::default() });
        }
    }

    /// The frame that a handle is sure to be.
    fn frame_of(
        &self,
        point: Point,
        handle: Known,
        state: &State,
    ) -> Option<(Name, coro_ir::Symbol)> {
        let name = handle.object().filter(|&name| handle == Known::start_of(name))?;
        let coroutine = state.objects.get(&name)?.coroutine?;
        (!self.races(point)).then_some((name, coroutine))
    }

    /// `coro.dead` says nothing of the instances that the coroutine owns, nor of children in its frame that others
    /// can still reach.
    fn declare_dead(&mut self, point: Point, handle: Known, state: &mut State) {
        if let Some((name, coroutine)) = self.frame_of(point, handle, state)
            && self.tracker.trusts_dead[coroutine]
            && let Some(instance) = state.alive.remove(&name)
        {
            let note = Note::new(self.facts.symbol, point, Event::DeclaredDead);
            self.findings.witnesses.add_death(name, &instance.trail, [note]);
        }
    }

    fn run_handle(
        &mut self,
        point: Point,
        is_destroy: bool,
        handle: Known,
        mut state: State<'a>,
    ) -> Outcomes<'a> {
        // Calling through a null handle is undefined, so this path is not taken.
        if handle == Known::Bits(0) {
            return Outcomes::default();
        }
        let frame = self.frame_of(point, handle, &state);
        let entry = frame.map_or(Entry::AnyHandle, |(_, coroutine)| match is_destroy {
            true => Entry::Destroy(coroutine),
            false => Entry::Resume(coroutine),
        });
        // A destroy that ends the thread may not have come to the children yet.
        if self.tracker.thread_exits.may_happen_in(entry) {
            self.exit(point, state.clone(), ExitKind::EndOfThread, Event::MayEndThread(None));
        }
        match frame {
            Some((name, _)) if is_destroy => {
                state.share_contents(name, Span::ANY);
                self.kill(&mut state, name, point, Event::Destroyed);
            }
            // The header of what is no known frame can name any function, and the points-to analysis says so too.
            _ => state.share(handle),
        }
        if is_destroy && handle.object().is_none() {
            self.note_unknown_destroy(&mut state, point);
        }
        // Exposed code may resume the instance too, so the count of resumes is only ever an upper bound.
        let counted =
            frame.and_then(|(name, _)| Some((name, state.alive.get(&name)?.resumes_left?)));
        let mut abnormal = state.clone();
        if let Some((name, left)) = counted {
            abnormal.alive[&name].resumes_left = None;
            match left {
                0 | 1 => self.kill(&mut state, name, point, Event::Completed),
                _ => state.alive[&name].resumes_left = Some(left - 1),
            }
        }
        let unwinding =
            Vec::from_iter(self.tracker.unwinding.may_unwind(entry).then_some(abnormal));
        Outcomes { unwinding, ..Outcomes::just(state) }
    }

    /// From here on the rest of the coroutine may run at any time.
    fn fork(&mut self, point: Point, state: &mut State) {
        let is_first = state.phase == Phase::Starting;
        if is_first {
            state.phase = Phase::Running;
        }
        match self.role {
            Role::Owner if is_first => forget_given(state, &self.loan),
            Role::Owner | Role::Home { on_stack: false } => {}
            Role::Callee { .. } | Role::Home { on_stack: true } => {
                if is_first {
                    self.take_ownership(point, state);
                }
                self.share_with_resumes(point, state);
            }
        }
    }

    fn take_ownership(&mut self, point: Point, state: &mut State) {
        let mut owned = self.owned.clone();
        owned.retain(|name| state.alive.contains_key(name));
        if owned.is_empty() {
            return;
        }
        let frame = state.object_mut(Name::OwnFrame);
        frame.owns = owned.clone();
        let (is_handed_back, notes) = (frame.is_handed_back, frame.trail.notes().to_vec());
        let owner = self.tracker.all.module[self.facts.symbol].name.clone();
        self.note(state, &owned, point, Event::OwnedBy(owner));
        // A frame is handed back before it turns out to own the instances.
        if is_handed_back {
            let handles: Vec<Known> = owned.iter().copied().map(Known::start_of).collect();
            self.hand_back(state, &handles);
            for note in notes {
                self.note(state, &owned, point, note.event);
            }
        }
    }

    /// Between a save and its suspend, whatever synchronises or runs other code may have the coroutine resumed. That
    /// resume can use what has been computed since the save.
    pub fn allow_for_early_resume(&mut self, point: Point, inst: Inst, state: &mut State) {
        let (facts, module) = (self.facts, self.tracker.all.module);
        if !self.follows_resumes()
            && facts.is_in_window(point)
            && !module.effects(facts.body, inst).contains(Effects::NO_SYNC | Effects::NO_CALLBACK)
        {
            self.share_with_resumes(point, state);
        }
    }

    fn share_with_resumes(&mut self, point: Point, state: &mut State) {
        let facts = self.facts;
        self.tracker.budget.spend(state.size());
        let values = state.values.iter().filter(|(value, _)| facts.is_used_when_resumed(**value));
        let slots = state.objects.keys().filter_map(|name| match *name {
            Name::Slot(slot) if !facts.body[slot].outside_frame => Some(slot),
            _ => None,
        });
        let slots = slots.chain(facts.pinned_slots().iter().copied());
        let mut used: Vec<Name> = values.filter_map(|(_, known)| known.object()).collect();
        used.extend(slots.map(Name::Slot));
        used.retain(|&name| name != Name::OwnFrame && !state.is(name, |object| object.is_shared));
        let held = |state: &State| {
            let holders = used.iter().filter(|name| !matches!(name, Name::Slot(_)));
            state.instances_behind(holders.copied().map(Known::start_of))
        };
        let mut lost = held(state);
        for &name in &used {
            state.share(Known::start_of(name));
        }
        let still_held = held(state);
        lost.retain(|instance| !still_held.contains(instance));
        let borrower = self.tracker.all.module[facts.symbol].name.clone();
        self.note(state, &lost, point, Event::LostTrack(Some(borrower)));
    }

    pub fn suspend(&mut self, point: Point, inst: Inst, is_final: bool, mut state: State<'a>) {
        let (facts, data) = (self.facts, &self.facts.body[inst]);
        self.fork(point, &mut state);
        let target = self.known(&state, data.args[1]);
        state.share(target);
        if let Role::Callee { .. } = self.role {
            if state.alive.get(&Name::OwnFrame).is_some_and(|own| !own.trail.notes().is_empty()) {
                self.note(&mut state, &[Name::OwnFrame], point, Event::Suspended);
            }
            let transfers = target != Known::Bits(0);
            if transfers && self.tracker.unwinding.may_unwind(Entry::AnyHandle) {
                self.exit(point, state.clone(), ExitKind::Unwind, Event::MayThrow(None));
            }
            if transfers && self.tracker.thread_exits.may_happen_in(Entry::AnyHandle) {
                self.exit(point, state.clone(), ExitKind::EndOfThread, Event::MayEndThread(None));
            }
            return self.follow(inst, Edge::SUSPENDED, state);
        }
        // A slot on the stack cannot outlast a suspend, and an owner that suspends while it is being destroyed has not
        // finished its work when that destroy returns.
        if !self.follows_resumes() || (self.role, state.phase) == (Role::Owner, Phase::Destroying) {
            self.fail_all(&state, Note::new(facts.symbol, point, Event::ParentEnds));
            self.findings.breaks_loan = true;
            state.alive.clear();
        }
        self.tracker.budget.spend(state.alive.len() / super::SCANS_PER_STEP);
        self.findings.cross_suspend.extend(state.alive.keys());
        let phase = if self.follows_resumes() { Phase::Suspended } else { state.phase };
        self.follow(inst, Edge::SUSPENDED, State { phase, ..state.clone() });

        // No edge shows when the suspended activation touches what it names.
        for &value in facts.suspended_operands().iter().chain(&data.edges[Edge::SUSPENDED].args) {
            state.share(self.known(&state, value));
        }
        for &slot in facts.stack_slots() {
            state.forget(Name::Slot(slot), &Bytes::all());
        }
        state.in_ramp = Some(false);
        if !is_final {
            self.follow(inst, Edge::RESUME, State { phase: Phase::Running, ..state.clone() });
        }
        if self.role == Role::Owner {
            state.phase = Phase::Destroying;
        }
        self.follow(inst, Edge::DESTROY, state);
    }
}

/// An owner's caller goes on running, and may do anything to what it passed outside a loan, also to a count in a promise.
fn forget_given(state: &mut State, loan: &Loan) {
    let given: Vec<Name> =
        state.objects.range(..=Name::Given(u32::MAX)).map(|(&name, _)| name).collect();
    for name in given.into_iter().filter(|&name| !loan.contains(name)) {
        state.object_mut(name).writers = Writers::Unknown;
        state.share(Known::start_of(name));
        state.forget(name, &Bytes::all());
    }
}
