//! What the passes found out, as plain data. Rendering is the command line's job.

use std::time::Duration;

use coro_ir::{Loc, Name};

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub remarks: Vec<Remark>,
    pub layouts: Vec<FrameLayout>,
    pub times: Vec<(&'static str, Duration)>,
}

/// A place in the source, seen through the calls that were inlined to put it where it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// The function and the location in it: innermost first, and last the function that holds the code.
    pub frames: Vec<(Name, Loc)>,
}

impl Place {
    pub(crate) fn new(function: &Name, body: &coro_ir::Body, loc: Loc) -> Self {
        Self { frames: loc.frames(function, body) }
    }
}

/// The verdict for one creation site in one calling context.
#[derive(Clone, Debug)]
pub struct Remark {
    pub coroutine: Name,
    /// The function in which the verdict was reached.
    pub caller: Name,
    /// The call in `caller`, then the call in each factory below it. The last one calls the coroutine.
    pub calls: Vec<Place>,
    /// The remark that heap frames of this site are counted under: contexts of one site share a count.
    pub counted_as: u32,
    /// The frame's size and alignment, once the coroutine is split.
    pub frame: Option<(u64, u64)>,
    /// Whether one of `calls` is marked `must_elide`.
    pub must_elide: bool,
    /// Whether the post-dominance proof sufficed.
    pub by_post_dominance: bool,
    /// The verdict is for a copy of `caller` that only this module calls.
    pub is_for_local_copy: bool,
    pub verdict: Verdict,
    /// For an elided frame, the points that make the proof. For a heap frame, the witness, in order.
    pub steps: Vec<Step>,
    /// Why the coroutine may have ended by the witness's last step, although the analysis did not see it end.
    pub doubt: Option<Doubt>,
}

/// What keeps a witness from showing that its coroutine is still alive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The code here runs a destroy, which may be this coroutine's.
    Destroys(Place),
    /// The code here resumes a coroutine or is out of sight, and so may end this one.
    Runs(Place),
    /// The way to the last step was too long to search.
    Unsearched,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Elided { placement: Placement, proof: Proof },
    Heap(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// On the stack of the remark's caller.
    Stack,
    /// Inside the frame of the remark's caller, which is a coroutine.
    Parent,
    /// In a block that the remark's caller takes from a side stack.
    SideStack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Proof {
    Destroyed,
    Completes,
    Confined,
    /// The call is marked `elide_safe`.
    Promised,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// The handle is put where it outlives the caller.
    Escapes,
    /// A path returns with the coroutine alive.
    NotDestroyed,
    /// An exception leaves with the coroutine alive.
    Unwinds,
    /// The site is reached again with the coroutine alive.
    Overlaps,
    /// The frame would contain itself.
    Recursive,
    /// The frame would exceed a budget, of this many bytes.
    TooLarge { budget: Budget, limit: u64 },
    /// The handle goes to the caller's caller, which is out of sight.
    Returned,
    /// The coroutine is called through a pointer or may be replaced at link time, or its owner goes to unknown code.
    UnknownCallee,
    /// The coroutine allocates without asking `coro.alloc`.
    NoAllocGuard,
    /// The analysis used up its budget for the caller before it came to a verdict.
    TooComplex,
    /// Elision is switched off.
    Disabled,
    /// It is proven, but clang's text cannot be edited to match.
    NotHandedBack(Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Obstacle {
    /// The text makes the call through a pointer, after a `setjmp` or under `optnone`, or the optimiser has copied it.
    NoPlace,
    /// The caller is a coroutine whose frame may not exist at the call.
    NoFrame,
    /// The coroutine or a factory cannot have an internal copy.
    CannotCopy,
    /// The proof needs to know all callers, and clang may keep an inline function that adds more.
    OtherCallers,
    /// The caller has several frames of a recursion alive at once.
    Branches,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Budget {
    Frame,
    /// All the frames of one function.
    Function,
    /// The frames on the stack of a function and of its callees.
    CallChain,
    /// The frames on the stack of a function that calls itself, directly or through a pointer.
    Recursion,
    /// The same, if a handle or unknown code may lead back to the function.
    PossibleRecursion,
    /// A frame inside a parent that does not always make it.
    RareChild,
    /// A frame inside a parent of which any number can be alive at once.
    ChildOfMany,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub place: Place,
    pub event: Event,
    /// The caller's block that the step is in, as the module was when elision ran.
    pub block: Option<coro_ir::Block>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    Created,
    Destroyed,
    /// By `coro.dead`.
    DeclaredDead,
    /// The coroutine has run off its end.
    Completed,
    /// The frame of this coroutine takes the handle over, and destroys it when it is destroyed.
    OwnedBy(Name),
    /// A pointer to the frame is stored to this global.
    StoredToGlobal(Name),
    /// A pointer to the frame is stored to memory that others can reach.
    StoredToMemory,
    /// A pointer to the frame is stored to memory of the caller's caller.
    StoredToCaller,
    /// The handle is stored in the function's result.
    ReturnedInMemory,
    /// The handle's owner goes to this function, or to an indirect call, which may take the handle out of it.
    OwnerPassedTo(Option<Name>),
    /// A pointer to the frame goes to this function, or to an indirect call, which may keep it.
    PassedTo(Option<Name>),
    /// The address of the handle's owner gets away here, so the analysis cannot tell what becomes of the handle.
    LostTrack(Option<Name>),
    /// The address of an object that holds the handle is stored where the analysis cannot follow it.
    OwnerStored,
    /// The frame's address goes into arithmetic, which the analysis does not follow.
    Computed,
    /// A destroy whose handle the analysis cannot identify. It may be this coroutine's.
    UnknownDestroy,
    /// The coroutine is suspended here when the call that made it returns.
    Suspended,
    /// A call with no handler may throw.
    MayThrow(Option<Name>),
    /// A call may end the thread, or jump out of the function, with no handler run.
    MayEndThread(Option<Name>),
    Rethrows,
    Returns,
    TailCalls,
    /// The caller is a coroutine, and its own frame ends.
    ParentEnds,
    CreatedAgain,
    /// The analysis had used up its budget for the caller, and so did not try all that it could for this site.
    OutOfBudget,
    /// The frame of this coroutine, which is made here, is inside that of its caller. A run of these leads round a
    /// recursion.
    Holds(Name),
}

/// A way in which the slots of a function can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Return,
    TailCall,
    Rethrow,
    /// An exception that runs no handler of the function.
    Unwind,
    /// A call that gives up the stack with no handler run.
    EndOfThread,
    /// The function is a coroutine, and its own frame ends.
    FrameEnds,
}

/// A block as the post-dominance proof sees it.
#[derive(Clone, Copy, Debug)]
pub struct BlockSummary {
    pub block: coro_ir::Block,
    /// The last exit in the block.
    pub exit: Option<Exit>,
    pub parent: PostDominator,
}

/// What is nearest on every path from a block to an exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostDominator {
    Block(coro_ir::Block),
    Exit,
    /// No path leads to an exit.
    None,
}

/// The frame of one split coroutine.
#[derive(Clone, Debug)]
pub struct FrameLayout {
    pub coroutine: Name,
    pub is_local_copy: bool,
    pub size: u64,
    pub align: u64,
    pub suspends: Vec<Place>,
    /// In order of offset. Fields that overlap share bytes.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub offset: u64,
    pub size: u64,
    pub align: u64,
    pub kind: FieldKind,
    /// The source variable.
    pub name: Option<Name>,
    /// The indices of the suspends that it lives across.
    pub across: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FieldKind {
    Resume,
    Destroy,
    Promise,
    State,
    Value(coro_ir::Type),
    Slot,
    /// The elided frame of this coroutine.
    Child(Name),
}
