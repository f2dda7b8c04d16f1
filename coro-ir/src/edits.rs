//! A plan as changes to the text that a module was imported from, so that another compiler can finish the work.
//!
//! The passes make these and the importer's crate applies them, so that neither has to know the other.

use std::num::NonZeroU32;

use crate::Name;

/// Where a call starts in the imported text, in bytes.
pub type Origin = NonZeroU32;

/// A function of the text with some calls changed. If its name is not its source's, it is an internal copy.
#[derive(Clone, Debug)]
pub struct Version {
    pub source: Name,
    pub name: Name,
    pub takes: Takes,
    /// It is in a cycle of the call graph.
    pub is_recursive: bool,
    pub slots: Vec<Room>,
    pub calls: Vec<CallEdit>,
}

/// The storage that a version takes after its source's parameters. Null stands for the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    /// For so many frames that it makes and hands back.
    Frames(usize),
    /// It is a coroutine, and this is for its own frame.
    OwnFrame,
}

/// A slot for frames that are never alive together. Only the compiler that splits them knows their sizes.
#[derive(Clone, Debug, Default)]
pub struct Room {
    /// Versions that take their own frame.
    pub coroutines: Vec<Name>,
    /// The frames would contain their holder's, so the slot only points to them. A version has one such at most.
    pub is_on_side_stack: bool,
    /// A frame that turns out to need more is aligned at run time.
    pub align: u64,
    /// A frame may be left in it without ever being destroyed.
    pub may_be_abandoned: bool,
    /// What to say before stopping the program, if a frame is alive when the slot ends.
    pub complaint: Option<String>,
}

#[derive(Clone, Debug)]
pub struct CallEdit {
    pub origin: Origin,
    /// The version to call instead.
    pub callee: Option<Name>,
    pub storage: Vec<Storage>,
    /// It makes a frame that is too large for a slot, which the other compiler must not elide either.
    pub is_over_budget: bool,
}

impl CallEdit {
    /// Changes nothing.
    pub fn new(origin: Origin) -> Self {
        Self { origin, callee: None, storage: Vec::new(), is_over_budget: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    Heap,
    /// One of those that the version takes.
    Parameter(usize),
    Slot {
        index: usize,
        coroutine: Name,
    },
}
