//! What happened to a handle on the way, for the witness.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use coro_ir::Symbol;

use crate::analysis::walk::Point;
use crate::plan::Note;

/// A trail keeps its latest steps, and a step the innermost of the calls that lead to it.
const MAX_STEPS: usize = 8;
const MAX_CALLS: usize = 64;

impl Note {
    pub(super) fn seen_from(&self, function: Symbol, call: Point) -> Self {
        let mut note = self.clone();
        note.points.truncate(MAX_CALLS);
        note.points.push((function, call));
        note
    }
}

/// The walk only appends to a trail, and all trails compare equal. So no trail can change a verdict.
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
