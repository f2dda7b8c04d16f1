//! What split records about each frame, for the optimiser to use on the code that runs it.

use coro_ir::{Body, FrameInfo, SecondaryMap, Slot, Symbol, Type};

/// The fields that split added to each coroutine's frame: the spilled SSA values, and the state.
#[derive(Default)]
pub(crate) struct Spills {
    /// The values' offsets and types in order, those of children included. Each is only ever read as it was written, so it
    /// is a variable of its own even where it shares bytes.
    pub values: SecondaryMap<Symbol, Vec<(i64, Type)>>,
    /// The offset of the one that says whether the frame is on the heap, if it is there at every suspend.
    pub on_heap: SecondaryMap<Symbol, Option<i64>>,
    /// The frame and the state that each resume function works on, if its coroutine has more than one suspend.
    pub of_resume: SecondaryMap<Symbol, Option<(FrameInfo, StateField)>>,
}

/// The field that says at which suspend a coroutine is.
#[derive(Clone, Copy)]
pub(crate) struct StateField {
    pub offset: i64,
    pub ty: Type,
    /// A guess at the state of a task that has finished and transferred to its awaiter.
    pub finished: Option<u128>,
}

impl Spills {
    /// Whether the slot is a frame with a spilled value of this type at this offset.
    pub fn contains(&self, body: &Body, slot: Slot, offset: i64, ty: Type) -> bool {
        body[slot]
            .frame
            .is_some_and(|frame| self.values[frame.coroutine].binary_search(&(offset, ty)).is_ok())
    }
}
