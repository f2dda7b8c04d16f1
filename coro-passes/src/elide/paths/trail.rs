//! What happened to a handle on the way, for the witness. Only the walk that is repeated after the verdict keeps trails.

use std::cell::LazyCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use coro_ir::Symbol;

use super::state::{Known, Name, State};
use super::walk::{Role, Walk};
use crate::analysis::walk::Point;
use crate::plan::Note;
use crate::remark::Event;

/// A trail keeps its latest steps, and a step the innermost of the calls that lead to it.
const MAX_STEPS: usize = 8;
const MAX_CALLS: usize = 64;
/// With more instances alive, an unknown destroy says too little about any one of them.
const MAX_SUSPECTS: usize = 64;

impl Note {
    pub(super) fn seen_from(&self, function: Symbol, call: Point) -> Self {
        let mut note = self.clone();
        note.points.truncate(MAX_CALLS);
        note.points.push((function, call));
        note
    }
}

/// All trails compare equal, so that they keep no states apart.
#[derive(Clone, Debug, Default)]
pub(super) struct Trail(Option<Rc<Vec<Note>>>);

impl PartialEq for Trail {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Trail {}

impl Hash for Trail {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Trail {
    pub fn notes(&self) -> &[Note] {
        self.0.as_ref().map_or(&[], |notes| notes)
    }

    pub fn push(&mut self, note: Note) {
        if !self.notes().contains(&note) {
            let notes = Rc::make_mut(self.0.get_or_insert_default());
            notes.drain(..notes.len().saturating_sub(MAX_STEPS - 1));
            notes.push(note);
        }
    }

    /// Appends what happened in a call.
    pub fn extend(&mut self, inner: &Self, function: Symbol, call: Point) {
        for note in inner.notes() {
            self.push(note.seen_from(function, call));
        }
    }

    pub fn longer(&self, other: &Self) -> Self {
        if other.notes().len() > self.notes().len() { other.clone() } else { self.clone() }
    }
}

impl Walk<'_, '_> {
    /// Adds a step to the trails of these instances.
    pub fn note(&mut self, state: &mut State, instances: &[Name], point: Point, event: Event) {
        if !self.tracker.keeps_trails {
            return;
        }
        self.tracker.budget.spend(instances.len());
        let note = Note::new(self.facts.symbol, point, event);
        for name in instances {
            if let Some(instance) = state.alive.get_mut(name) {
                instance.trail.push(note.clone());
            }
        }
    }

    /// The live instances that these values lead to, if trails are kept.
    pub fn instances_to_note(&mut self, state: &State, values: &[Known]) -> Vec<Name> {
        let instances =
            state.instances_behind(values.iter().copied().filter(|_| self.tracker.keeps_trails));
        self.tracker.budget.spend(instances.len());
        instances
    }

    /// A destroy of an unknown handle may be that of any instance whose handle has been lost.
    pub fn note_unknown_destroy(&mut self, state: &mut State, point: Point) {
        if self.tracker.keeps_trails && state.alive.len() <= MAX_SUSPECTS {
            self.tracker.budget.spend(state.size() / super::SCANS_PER_STEP);
            let lost = state.instances_without_handle();
            self.note(state, &lost, point, Event::UnknownDestroy);
        }
    }

    pub fn note_exit(&mut self, state: &State, names: &[Name], exit: &Note) {
        if self.tracker.keeps_trails && matches!(self.role, Role::Home { .. }) {
            let (facts, point) = (self.facts, exit.points[0].1);
            let within_reach =
                LazyCell::new(|| state.within_reach(|value| facts.is_live_at(value, point)));
            for &name in names {
                self.findings
                    .witnesses
                    .add_exit(state, name, exit, || within_reach.contains(&name));
            }
            self.tracker.budget.spend(state.size() / super::SCANS_PER_STEP);
        }
    }

    /// Tells the trails where pointers go that the walk will not be able to follow.
    pub fn note_write(
        &mut self,
        point: Point,
        state: &mut State,
        address: Known,
        contents: &[Known],
    ) {
        if !self.tracker.keeps_trails {
            return;
        }
        let event = match address {
            Known::Pointer(name, offset) if offset.exact().is_none() => {
                let mut held = state.instances_behind([address]);
                held.retain(|&instance| instance != name);
                self.note(state, &held, point, Event::LostTrack(None));
                Event::StoredToMemory
            }
            _ if contents.is_empty() => return,
            Known::Pointer(name, offset) => {
                let object = state.object(name);
                if !object.is_shared || !state.written_async(&object.writers).overlaps(offset) {
                    return;
                }
                Event::StoredToMemory
            }
            Known::Symbol(global, _) | Known::Within(global) => {
                Event::StoredToGlobal(self.tracker.all.module[global].name.clone())
            }
            Known::Caller { is_result } => {
                let event = if is_result { Event::ReturnedInMemory } else { Event::StoredToCaller };
                let reached = state.reachable(contents.iter().filter_map(|known| known.object()));
                self.tracker.budget.spend(reached.len());
                for name in reached {
                    state.object_mut(name).trail.push(Note::new(
                        self.facts.symbol,
                        point,
                        event.clone(),
                    ));
                }
                let instances = state.instances_behind(contents.iter().copied());
                return self.note(state, &instances, point, event);
            }
            _ => Event::StoredToMemory,
        };
        for &content in contents.iter().filter(|content| content.object() != address.object()) {
            self.note_loss(point, state, content, event.clone(), Event::OwnerStored);
        }
    }

    /// Notes `of_handle` for the instances that `known` is the handle of, or of whose owner, and `of_holder` for
    /// those that it only leads to.
    fn note_loss(
        &mut self,
        point: Point,
        state: &mut State,
        known: Known,
        of_handle: Event,
        of_holder: Event,
    ) {
        let Some(name) = known.object() else { return };
        let direct = state.instances_ending_with(name);
        let mut held = state.instances_behind([known]);
        self.tracker.budget.spend(held.len());
        held.retain(|instance| !direct.contains(instance));
        self.note(state, &direct, point, of_handle);
        self.note(state, &held, point, of_holder);
    }
}
