//! Chooses, once the verdict is in, the reason and the steps that explain it best.

use coro_ir::Value;
use coro_ir::cfg::Point;
use rustc_hash::{FxHashMap, FxHashSet};

use super::state::{Name, State};
use super::trail::Trail;
use crate::plan::Note;
use crate::remark::{Event, Reason};

/// How many deaths, and how many different ways to an exit, are kept for one instance.
const MAX_KEPT: usize = 32;

/// One way in which an instance comes alive to an exit.
struct Escape {
    trail: Vec<Note>,
    exit: Note,
    /// The function still has the handle, so it could have destroyed the instance.
    has_handle: bool,
    is_returned: bool,
}

#[derive(Default)]
struct Record {
    deaths: Vec<Note>,
    /// The last thing that happened to the handle, on one of the paths that go on to destroy it.
    before_death: Option<Note>,
    escapes: Vec<Escape>,
}

/// What a walk saw of each instance. The walk only adds to it.
#[derive(Default)]
pub(super) struct Witnesses {
    records: FxHashMap<Name, Record>,
    /// The instances that the results lead to, at the return that the walk has come to.
    pub returned_by_value: Vec<Name>,
}

/// How much a way to an exit tells the reader, from least to most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Unwinds,
    LostBeforeUnwinding,
    NotDestroyed,
    Returned,
    Lost,
    Overlaps,
}

impl Witnesses {
    pub fn add_death(&mut self, name: Name, trail: &Trail, deaths: impl IntoIterator<Item = Note>) {
        let mut deaths = deaths.into_iter().peekable();
        if deaths.peek().is_none() {
            return;
        }
        let record = self.records.entry(name).or_default();
        record.before_death = trail.notes().last().cloned().or(record.before_death.take());
        let owners = trail.notes().iter().filter(|note| matches!(note.event, Event::OwnedBy(_)));
        for note in owners.cloned().chain(deaths) {
            if record.deaths.len() < MAX_KEPT && !record.deaths.contains(&note) {
                record.deaths.push(note);
            }
        }
    }

    pub fn deaths(&self, name: Name) -> &[Note] {
        self.records.get(&name).map_or(&[], |record| &record.deaths)
    }

    /// The points of the walked function that destroy the instance on some path, and an unknown handle on none.
    pub fn decided_destroys(&self, name: Name) -> Vec<Point> {
        let Some(record) = self.records.get(&name) else { return Vec::new() };
        let point = |note: &Note| Some(note.points.last()?.1);
        let steps = record.escapes.iter().flat_map(|escape| &escape.trail);
        let unknown: Vec<Point> =
            steps.filter(|note| note.event == Event::UnknownDestroy).filter_map(point).collect();
        let destroys = record.deaths.iter().filter(|note| note.event == Event::Destroyed);
        destroys.filter_map(point).filter(|point| !unknown.contains(point)).collect()
    }

    pub fn add_exit(
        &mut self,
        state: &State,
        name: Name,
        exit: &Note,
        has_handle: impl FnOnce() -> bool,
    ) {
        let trail = state.alive.get(&name).map_or(&[][..], |instance| instance.trail.notes());
        let is_returned = exit.event == Event::Returns && self.returned_by_value.contains(&name);
        let escapes = &mut self.records.entry(name).or_default().escapes;
        let kind = std::mem::discriminant(&exit.event);
        let is_like = |known: &Escape| {
            std::mem::discriminant(&known.exit.event) == kind
                && known.is_returned == is_returned
                && known.trail == trail
        };
        if escapes.len() < MAX_KEPT && !escapes.iter().any(is_like) {
            let has_handle = !trail.is_empty() && has_handle();
            escapes.push(Escape {
                trail: trail.to_vec(),
                exit: exit.clone(),
                has_handle,
                is_returned,
            });
        }
    }

    /// For an instance that has failed. `is_opaque` says whether a callee's code is out of sight.
    pub fn explain(
        &self,
        name: Name,
        is_opaque: impl Fn(&coro_ir::Name) -> bool,
    ) -> (Reason, Vec<Note>) {
        let Some(record) = self.records.get(&name) else {
            return (Reason::NotDestroyed, Vec::new());
        };
        let ranked = record.escapes.iter().map(|escape| (escape.rank(&is_opaque), escape));
        // Of those that tell as much, the first that the walk came to.
        let Some(((_, mut reason), escape)) = ranked.rev().max_by(|a, b| a.0.0.cmp(&b.0.0)) else {
            return (Reason::NotDestroyed, Vec::new());
        };
        // If other paths publish the handle in the same way and then destroy it, the missing destroy is the fault.
        if reason == Reason::Escapes
            && escape.exit.event == Event::Returns
            && escape.trail.last().is_some_and(|last| record.before_death.as_ref() == Some(last))
        {
            reason = Reason::NotDestroyed;
        }
        let mut notes = escape.trail.clone();
        let is_told = |note: &Note| matches!(note.event, Event::MayEndThread(_));
        if !(is_told(&escape.exit) && notes.last().is_some_and(is_told)) {
            notes.push(escape.exit.clone());
        }
        (reason, notes)
    }
}

impl Escape {
    /// What happened to the handle on the way says more than the exit does.
    fn rank(&self, is_opaque: impl Fn(&coro_ir::Name) -> bool) -> (Rank, Reason) {
        let cause = self.trail.iter().rev().find_map(|note| match &note.event {
            Event::ReturnedInMemory => Some(Reason::Returned),
            Event::OwnerPassedTo(callee) if callee.as_ref().is_none_or(&is_opaque) => {
                Some(Reason::UnknownCallee)
            }
            Event::StoredToGlobal(_)
            | Event::StoredToMemory
            | Event::StoredToCaller
            | Event::PassedTo(_)
            | Event::LostTrack(_)
            | Event::OwnerPassedTo(_)
            | Event::OwnerStored
            | Event::Computed => Some(Reason::Escapes),
            _ => None,
        });
        let unwinds = matches!(self.exit.event, Event::MayThrow(_) | Event::Rethrows);
        match cause {
            None | Some(Reason::Escapes) if self.exit.event == Event::CreatedAgain => {
                (Rank::Overlaps, Reason::Overlaps)
            }
            _ if self.is_returned => (Rank::Returned, Reason::Returned),
            Some(cause) if unwinds && !self.has_handle => (Rank::LostBeforeUnwinding, cause),
            _ if unwinds => (Rank::Unwinds, Reason::Unwinds),
            Some(Reason::Returned) => (Rank::Returned, Reason::Returned),
            Some(cause) => (Rank::Lost, cause),
            None => (Rank::NotDestroyed, Reason::NotDestroyed),
        }
    }
}

impl State<'_> {
    /// The frames that some cell or live value points to, with the instances that end with them.
    pub fn within_reach(&self, is_live: impl Fn(Value) -> bool) -> FxHashSet<Name> {
        let cells = self.objects.values().flat_map(|object| &object.cells).map(|cell| cell.content);
        let values = self
            .values
            .iter()
            .filter(|(value, known)| known.object().is_some() && is_live(**value));
        let frames =
            cells.chain(values.map(|(_, &known)| known)).filter_map(|known| known.object());
        self.instances_ending_with_any(frames).into_iter().collect()
    }

    /// The live instances whose handle is no longer in any known place.
    pub fn instances_without_handle(&self) -> Vec<Name> {
        let has_trail = |instance: &super::state::Instance| !instance.trail.notes().is_empty();
        let mut lost: Vec<Name> = self
            .alive
            .iter()
            .filter(|(_, instance)| has_trail(instance))
            .map(|(&name, _)| name)
            .collect();
        if !lost.is_empty() {
            let within_reach = self.within_reach(|_| false);
            lost.retain(|name| !within_reach.contains(name));
        }
        lost
    }
}
