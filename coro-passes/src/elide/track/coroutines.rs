//! What the coroutine operations do to a state.

use coro_ir::{Edge, Effects, Inst, Intrinsic};

use super::state::{Known, Life, Name, Path, Phase};
use super::walk::{Outcomes, Role, Walk};
use crate::analysis::walk::Point;
use crate::elide::lending::Touched;
use crate::elide::unwinding::Entry;
use crate::remark::{Event, Reason};

impl Walk<'_, '_> {
    /// Whether the walk goes on through the function's suspends, and not just to the end of the ramp.
    fn follows_resumes(&self) -> bool {
        matches!(self.role, Role::Survey | Role::Owner | Role::Home { on_stack: false, .. })
    }

    /// Whether the rest of the coroutine may run before this instruction does, or at the same time.
    pub fn races(&self, point: Point) -> bool {
        self.follows_resumes() && self.facts.shape.is_exposed(point)
    }

    fn own_frame(&self) -> Option<Name> {
        match self.role {
            Role::Callee { is_quarry: true, .. } => Some(Name::Frame),
            Role::Callee { .. } => self.facts.shape.begin.map(|(_, begin)| Name::Made(begin, 0)),
            _ => None,
        }
    }

    pub fn coroutine_operation(
        &mut self,
        point: Point,
        inst: Inst,
        intrinsic: Intrinsic,
        mut path: Path,
    ) -> Outcomes {
        let data = &self.facts.body[inst];
        let first =
            data.args.first().map_or(Known::Nothing, |&value| self.known(&path.state, value));
        let handle =
            first.object().filter(|&name| first == Known::start_of(name) && !self.races(point));
        let is_quarry = self.own_frame() == Some(Name::Frame);
        let mut result = Known::Nothing;
        match intrinsic {
            Intrinsic::CoroResume | Intrinsic::CoroDestroy => {
                return self.run_handle(point, intrinsic, first, handle, path);
            }
            Intrinsic::CoroDead if handle == Some(Name::Frame) && self.quarry.trusts_dead => {
                return self.bury(point, &path, Event::DeclaredDead);
            }
            Intrinsic::CoroDead => {}
            Intrinsic::CoroFree if is_quarry => {
                self.findings.has_finished = true;
                return self.bury(point, &path, Event::Completed);
            }
            Intrinsic::CoroFree | Intrinsic::CoroEnd if self.ends_home(intrinsic, &path) => {
                path.note(self.step_at(point, Event::ParentEnds));
                self.fail(&path, Reason::NotDestroyed);
                return Outcomes::default();
            }
            Intrinsic::CoroEnd if path.state.in_ramp == Some(false) => return Outcomes::default(),
            Intrinsic::CoroFree | Intrinsic::CoroEnd => {}
            Intrinsic::CoroBegin => {
                path.state.escape(self.known(&path.state, data.args[1]));
                result = self.own_frame().map_or(Known::Nothing, Known::start_of);
                if !is_quarry || self.facts.names_promise_slot() {
                    path.state.escape(result);
                }
                if is_quarry {
                    // Of its frame only numbers are followed, such as a count of owners in the promise.
                    path.state.expose(Name::Frame, Touched { written: None, ..Touched::ALL });
                    path.state.life = Life::Alive(self.facts.resumes_to_finish());
                }
            }
            // The proof is about the run in which the frame is elided.
            Intrinsic::CoroAlloc if is_quarry => result = Known::Bits(0),
            Intrinsic::CoroInRamp => {
                result =
                    path.state.in_ramp.map_or(Known::Nothing, |in_ramp| Known::Bits(in_ramp.into()))
            }
            Intrinsic::CoroSave => self.fork(point, &mut path),
            _ => self.lend_operands(point, inst, &mut path, None),
        }
        data.results.iter().for_each(|&value| path.state.bind(value, result));
        Outcomes::just(path)
    }

    /// Whether this operation of the caller's own leaves a live instance without its place.
    fn ends_home(&self, intrinsic: Intrinsic, path: &Path) -> bool {
        match intrinsic {
            // Even a suspended activation can free the frame, when the ramp fails to make its result.
            Intrinsic::CoroFree if path.state.phase == Phase::Suspended => {
                path.state.life != Life::Unborn
            }
            _ => self.is_ending(path),
        }
    }

    fn run_handle(
        &mut self,
        point: Point,
        intrinsic: Intrinsic,
        operand: Known,
        handle: Option<Name>,
        mut path: Path,
    ) -> Outcomes {
        let is_destroy = intrinsic == Intrinsic::CoroDestroy;
        let is_alive = path.state.life != Life::Unborn;
        if is_destroy && is_alive && handle.is_some_and(|name| path.state.is_decisive(name)) {
            return self.bury(point, &path, Event::Destroyed);
        }
        // Calling through a null handle is undefined, so this path is not taken.
        if operand == Known::Bits(0) {
            return Outcomes::default();
        }
        if is_destroy && is_alive && operand.object().is_none() && !path.state.knows_handle() {
            path.note(self.step_at(point, Event::UnknownDestroy));
        }
        // The header of a frame that is not a coroutine's can name any function.
        if operand != Known::start_of(Name::Frame) {
            path.state.escape(operand);
        }
        let entry = self
            .quarry
            .coroutine
            .filter(|_| operand == Known::start_of(Name::Frame))
            .map_or(Entry::AnyHandle, if is_destroy { Entry::Destroy } else { Entry::Resume });
        if self.tracker.thread_exits.may_happen_in(entry) {
            self.end_thread(point, path.clone(), None);
        }
        let mut unwinding: Vec<Path> =
            self.tracker.unwinding.may_unwind(entry).then(|| path.clone()).into_iter().collect();
        if let (Life::Alive(Some(left)), Some(Name::Frame)) = (path.state.life, handle) {
            unwinding.iter_mut().for_each(|path| path.state.life = Life::Alive(None));
            if left <= 1 {
                self.findings.has_finished = true;
                return Outcomes { unwinding, ..self.bury(point, &path, Event::Completed) };
            }
            path.state.life = Life::Alive(Some(left - 1));
        }
        Outcomes { unwinding, ..Outcomes::just(path) }
    }

    /// In a ramp, the rest of the coroutine may run at any time from here on.
    fn fork(&mut self, point: Point, path: &mut Path) {
        let Some(frame) = self.own_frame() else { return };
        let (facts, module) = (self.facts, self.tracker.all.module);
        let slots = self.frame_slots(path);
        let roots =
            path.state.values.values().copied().chain(slots.iter().copied().map(Known::start_of));
        if !path.state.is_decisive(frame)
            && path.state.leads_to_handle(roots)
            && self.destroys_in_the_end(point, path)
        {
            path.state.object_mut(frame).is_owner = true;
            path.note(self.step_at(point, Event::OwnedBy(module[facts.symbol].name.clone())));
            if let Some(event) = path.state.object_mut(frame).stored_to_caller.clone() {
                self.findings.reaches_caller = true;
                path.note(self.step_at(point, event));
            }
        }
        self.lend_to_resumes(point, path);
    }

    /// The slots of the coroutine's frame of which something is known.
    fn frame_slots(&self, path: &Path) -> Vec<Name> {
        let is_in_frame =
            |name: &Name| matches!(name, Name::Slot(slot) if !self.facts.body[*slot].outside_frame);
        path.state.objects.keys().copied().filter(is_in_frame).collect()
    }

    /// Between a ramp's save and its suspend, whatever synchronises or runs other code may have it resumed. That
    /// resume can use what the ramp has computed since the save.
    pub fn allow_for_early_resume(&mut self, point: Point, inst: Inst, path: &mut Path) {
        let (facts, module) = (self.facts, self.tracker.all.module);
        let is_quiet =
            || module.effects(facts.body, inst).contains(Effects::NO_SYNC | Effects::NO_CALLBACK);
        if self.own_frame().is_some() && facts.is_in_window(point) && !is_quiet() {
            self.lend_to_resumes(point, path);
            for &slot in facts.pinned_slots() {
                path.state.escape(Known::start_of(Name::Slot(slot)));
            }
        }
    }

    fn lend_to_resumes(&mut self, point: Point, path: &mut Path) {
        let (facts, module) = (self.facts, self.tracker.all.module);
        let slots = self.frame_slots(path);
        for (value, known) in
            path.state.values.clone().into_iter().filter(|(_, known)| known.object().is_some())
        {
            let held_handle = known.object().is_some_and(|name| !path.state.is_decisive(name))
                && path.state.leads_to_handle([known]);
            path.state.lend(known, self.tracker.loans.of_value(module, facts, value, true));
            if held_handle && !path.state.leads_to_handle([known]) {
                path.note(
                    self.step_at(point, Event::LostTrack(Some(module[facts.symbol].name.clone()))),
                );
            }
        }
        // A slot of the frame that holds nothing yet may be filled before the suspend, which forks again.
        for name in slots {
            path.state.expose(name, Touched::ALL);
        }
    }

    /// Whether this coroutine, from here on, destroys the instance before it ends or finishes being destroyed.
    fn destroys_in_the_end(&mut self, point: Point, path: &Path) -> bool {
        let mut path = Path { state: path.state.clone(), trail: Default::default() };
        // Its caller goes on running, and may do anything to what it lent.
        let lent: Vec<Name> = path
            .state
            .reachable(path.state.values.values().copied())
            .into_iter()
            .chain(path.state.objects.keys().copied())
            .collect();
        let is_callers = |name: &Name| {
            matches!(name, Name::Given(_))
                || matches!(name, Name::Slot(slot) if self.facts.body[*slot].outside_frame)
        };
        lent.into_iter().filter(is_callers).for_each(|name| path.state.expose(name, Touched::ALL));
        // It may also change a count of owners in the promise.
        path.state.expose(Name::Frame, Touched::ALL);
        let mut walk = Walk::new(self.tracker, self.quarry, self.facts, Role::Owner);
        walk.run_from(point, path);
        walk.findings.failure.is_none()
    }

    pub fn suspend(&mut self, point: Point, inst: Inst, is_final: bool, mut path: Path) {
        let (facts, data) = (self.facts, &self.facts.body[inst]);
        let target = self.known(&path.state, data.args[1]);
        if matches!(self.role, Role::Callee { .. }) {
            self.fork(point, &mut path);
            path.state.escape(target);
            if self.own_frame() == Some(Name::Frame)
                && path.state.life != Life::Unborn
                && !path.trail.is_empty()
            {
                path.note(self.step_at(point, Event::Suspended));
            }
            if target != Known::Bits(0) && self.tracker.unwinding.may_unwind(Entry::AnyHandle) {
                self.unwind(point, path.clone(), Event::MayThrow(None));
            }
            if target != Known::Bits(0) && self.tracker.thread_exits.may_happen_in(Entry::AnyHandle)
            {
                self.end_thread(point, path.clone(), None);
            }
            return self.follow(inst, Edge::SUSPENDED, path);
        }
        if path.state.life != Life::Unborn
            && (path.state.phase == Phase::Destroying && self.role == Role::Owner
                || !self.follows_resumes())
        {
            path.note(self.step_at(point, Event::ParentEnds));
            return self.fail(&path, Reason::NotDestroyed);
        }
        self.findings.crosses_suspend = true;
        path.state.escape(target);
        let mut suspended = path.clone();
        suspended.state.phase = Phase::Suspended;
        self.follow(inst, Edge::SUSPENDED, suspended);

        // No edge shows when the suspended activation touches these.
        let onward = &data.edges[Edge::SUSPENDED];
        let values = path
            .state
            .values
            .iter()
            .filter(|&(value, _)| facts.is_live_into(*value, onward.block))
            .map(|(_, known)| *known);
        let slots = facts.suspended_slots().iter().map(|&slot| Known::start_of(Name::Slot(slot)));
        let shared: Vec<Known> = values
            .chain(slots)
            .chain(onward.args.iter().map(|&value| self.known(&path.state, value)))
            .collect();
        shared.into_iter().for_each(|known| path.state.escape(known));
        let on_stack: Vec<Name> = path
            .state
            .objects
            .keys()
            .copied()
            .filter(|name| matches!(name, Name::Slot(slot) if facts.body[*slot].outside_frame))
            .collect();
        on_stack.into_iter().for_each(|name| path.state.disturb(name, Touched::ALL));
        path.state.in_ramp = Some(false);
        if !is_final {
            self.follow(
                inst,
                Edge::RESUME,
                Path {
                    state: super::state::State { phase: Phase::Running, ..path.state.clone() },
                    trail: path.trail.clone(),
                },
            );
        }
        if self.role == Role::Owner {
            path.state.phase = Phase::Destroying;
        }
        self.follow(inst, Edge::DESTROY, path);
    }
}
