//! What proving finds, as plain data: each creation site in each calling context, with its verdict.
//!
//! The rewrite, the counters and the remarks all read the plan, and none of them writes it. Its instructions and
//! points are those of the module as it was proven.

use coro_ir::cfg::Point;
use coro_ir::{FrameSlot, Inst, Name, Slot, Symbol};
use smallvec::SmallVec;

use crate::remark::{Budget, Event, Place, Proof, Reason};

/// A position in [`Plan::sites`].
pub(crate) type SiteId = usize;

/// Names an [`Entry`] in the IR, in the counters of a running program, and among the remarks. Functions are proven
/// in an order that goes by their names, so it does not depend on their order in the file.
pub(crate) type EntryId = u32;

/// The id of a site that is in no plan of this run.
pub(crate) const NO_ENTRY: EntryId = EntryId::MAX;

#[derive(Default)]
pub(crate) struct Plan {
    /// A site in a factory comes before the calls of that factory.
    pub sites: Vec<Site>,
    /// One for each site.
    pub verdicts: Vec<Result<Success, Failure>>,
    /// The ids count from here through `given` and then `entries`.
    pub first_id: EntryId,
    pub given: Vec<GivenFrame>,
    /// Those that are proven come first, so that their ids do not hang on how the others are explained.
    pub entries: Vec<Entry>,
    pub indirect: Vec<IndirectSite>,
    /// The name of each local copy, with that of its original.
    pub copies: Vec<(Name, Name)>,
}

/// A call that makes a coroutine: itself, or through factories that hand it back.
pub(crate) struct Site {
    pub function: Symbol,
    pub call: Inst,
    pub point: Point,
    /// Where the call is in the input.
    pub place: Place,
    /// For a call of a factory, the site in the factory.
    pub inner: Option<SiteId>,
    pub coroutine: Symbol,
    /// The caller is a coroutine whose frame may not exist here, so the slot cannot be in it.
    pub cannot_use_frame: bool,
    pub may_use_side_stack: bool,
    /// The call is marked `must_elide`.
    pub must_elide: bool,
}

/// A site at which a verdict is final: the frame is elided there, or stays on the heap in that context.
pub(crate) struct Entry {
    pub id: EntryId,
    pub site: SiteId,
    /// The heap frames of all the contexts of one call of a coroutine are counted under one entry.
    pub counted_as: EntryId,
    /// Some call on the way to the coroutine is marked `must_elide`.
    pub must_elide: bool,
    /// The frame is inside its parent, and a usual run of the parent does not make it.
    pub is_rare: bool,
    /// The frame is inside its parent, and any number of such parents can be alive at once.
    pub has_many_parents: bool,
    /// The slot has to be on the stack, although its function is a coroutine.
    pub outside_frame: bool,
}

/// A frame that an earlier run elided, and that has yet to be placed.
pub(crate) struct GivenFrame {
    pub function: Symbol,
    pub slot: Slot,
    pub frame: FrameSlot,
    pub place: Place,
}

/// A coroutine whose address is taken, with a call through a pointer that may reach it, or else its definition.
pub(crate) struct IndirectSite {
    pub coroutine: Symbol,
    pub function: Symbol,
    pub place: Place,
    pub must_elide: bool,
}

/// Just after an instruction, or on one of its edges.
pub(crate) type End = (Inst, Option<usize>);

/// Nothing can touch the frame once its slot has ended.
pub(crate) struct Success {
    pub proof: Proof,
    /// The post-dominance proof sufficed.
    pub by_post_dominance: bool,
    /// Where the slot can end before its function does.
    pub ends: Vec<End>,
    /// The frame may be in use across a suspend of its caller.
    pub crosses_suspend: bool,
    /// It may be in use when the thread ends, so it has to lie in its caller's frame whether or not it crosses a suspend.
    pub needs_frame: bool,
    /// The frame would contain its caller's, so it needs a side stack.
    pub is_recursive: bool,
    pub notes: Vec<Note>,
}

pub(crate) struct Failure {
    /// Unless explanations are asked for, a walk's failure is just `Returned` or `NotDestroyed`.
    pub reason: Reason,
    /// The witness.
    pub notes: Vec<Note>,
    /// The points of the function at which the walk could tell on each path whether the coroutine is destroyed.
    pub decided_destroys: Vec<Point>,
    /// The function's caller gets a way to the frame, and so may be able to hold it.
    pub reaches_caller: bool,
    /// It gets that on a path which returns with the coroutine alive.
    pub is_returned: bool,
    /// Some analysis could not do all that it might have for this site.
    pub is_out_of_budget: bool,
}

impl Success {
    /// For a proof that says nothing of where the slot ends.
    pub fn new(proof: Proof, crosses_suspend: bool) -> Self {
        let (ends, notes) = Default::default();
        Self {
            proof,
            by_post_dominance: false,
            ends,
            crosses_suspend,
            needs_frame: false,
            is_recursive: false,
            notes,
        }
    }
}

impl Failure {
    pub fn new(reason: Reason) -> Self {
        Self {
            reason,
            notes: Vec::new(),
            decided_destroys: Vec::new(),
            reaches_caller: false,
            is_returned: false,
            is_out_of_budget: false,
        }
    }
}

/// An event at an instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Note {
    /// The instruction, and then each call that leads to it, up to the site's function.
    pub points: SmallVec<[(Symbol, Point); 2]>,
    pub event: Event,
}

impl Note {
    pub fn new(function: Symbol, point: Point, event: Event) -> Self {
        Self { points: smallvec::smallvec![(function, point)], event }
    }
}

/// Where a proven frame went, if that is not where the proof put it. Only the passes that know sizes can tell.
#[derive(Clone, Copy)]
pub(crate) enum MovedTo {
    /// It would have exceeded a budget of this many bytes.
    Heap { budget: Budget, limit: u64 },
    /// It turned out to live across no suspend.
    Stack,
    /// A fixed slot would have cost too much.
    SideStack,
}

impl Plan {
    /// The site, and the site in each factory below it. The last one calls the coroutine.
    pub fn chain(&self, site: SiteId) -> impl Iterator<Item = &Site> {
        std::iter::successors(Some(&self.sites[site]), |site| Some(&self.sites[site.inner?]))
    }

    /// The entries whose frames are proven.
    pub fn elisions(&self) -> impl Iterator<Item = (&Entry, &Success)> {
        self.entries
            .iter()
            .filter_map(|entry| Some((entry, self.verdicts[entry.site].as_ref().ok()?)))
    }
}
