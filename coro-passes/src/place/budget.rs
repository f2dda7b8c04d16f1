//! How much room elided frames may take. A proof says that a frame may move; this says whether it should.
//!
//! An elided frame takes its room for as long as its holder exists, whether or not it is made. So the limits are
//! lower wherever there can be many holders: on the stack of a recursion, and in the frames of a coroutine.

use coro_ir::{Module, SecondaryMap, Symbol};

use crate::Options;
use crate::analysis::recursion::{self, Recursion};
use crate::remark::{Budget, Placement};

/// The elided frames of one function may together take this many times the limit for one frame.
const FUNCTION_FACTOR: u64 = 4;
/// The elided frames on the stacks of a function and of its callees may together take this many times that limit.
const CALL_CHAIN_FACTOR: u64 = 16;

// The limits in bytes hold at the default limit for one frame, and rise in proportion to a larger one.

/// What elision may add to the stack at each level of a recursion. It is about an ordinary function's own stack frame,
/// so that the depth which the program can reach stays of the same order.
const RECURSION_BYTES: u64 = 256;
/// The largest child that a parent sets room aside for if it may never make that child.
const RARE_CHILD_BYTES: u64 = 1024;
/// The largest child that a parent sets room aside for if any number of such parents can be alive. Each holds the room
/// for its whole life, however briefly the child lives.
const CHILD_OF_MANY_BYTES: u64 = 4096;

/// A frame that is proven, and wants room.
pub(super) struct Request {
    pub size: u64,
    pub placement: Placement,
    pub is_likely: bool,
    pub has_many_parents: bool,
    /// The source insists on it, and so answers for the depth of a recursion and for the number of parents.
    pub must_elide: bool,
}

/// What one function's frames take so far.
pub(super) struct Account {
    function: Symbol,
    total: u64,
    on_stack: u64,
    /// The most that the frames on the stacks of its callees take at once.
    in_callees: u64,
}

pub(crate) struct Budgets {
    one_frame: u64,
    recursion: SecondaryMap<Symbol, Recursion>,
    /// The most that elided frames add to the stack during a call of each function that is finished.
    stack_use: SecondaryMap<Symbol, u64>,
}

impl Budgets {
    pub fn new(module: &Module, options: &Options) -> Self {
        let has_frames =
            module.bodies().any(|(_, body)| body.slots.values().any(|slot| slot.frame.is_some()));
        Self {
            one_frame: options.max_elided_size,
            recursion: if has_frames { recursion::find(module) } else { SecondaryMap::new() },
            stack_use: SecondaryMap::new(),
        }
    }

    /// A lower limit, which rises with the one that the user sets.
    fn scaled(&self, bytes: u64) -> u64 {
        bytes.saturating_mul((self.one_frame / Options::default().max_elided_size).max(1))
    }

    /// What may be added to the stack of this function, if it can be active many times at once.
    pub fn recursion_limit(&self, function: Symbol) -> Option<(Budget, u64)> {
        match self.recursion[function] {
            Recursion::None => None,
            Recursion::Possible => Some((Budget::PossibleRecursion, self.scaled(RECURSION_BYTES))),
            Recursion::ByCalls => Some((Budget::Recursion, self.scaled(RECURSION_BYTES))),
        }
    }

    /// The resume and destroy functions of a coroutine recurse when it does.
    pub fn add_part(&mut self, coroutine: Symbol, part: Symbol) {
        self.recursion[part] = self.recursion[coroutine];
    }

    /// `total` is what the function's frames take already, and `on_stack` the part of that on its stack.
    pub(super) fn open(
        &self,
        module: &Module,
        function: Symbol,
        total: u64,
        on_stack: u64,
    ) -> Account {
        let mut in_callees = 0;
        module.for_each_reference(function, |callee| {
            in_callees = self.stack_use[callee].max(in_callees)
        });
        Account { function, total, on_stack, in_callees }
    }

    /// Books the frame, or gives the budget that it would exceed with its limit.
    pub(super) fn grant(
        &self,
        account: &mut Account,
        request: &Request,
    ) -> Result<(), (Budget, u64)> {
        let within = |bytes: u64, budget, limit: u64| {
            if bytes <= limit { Ok(()) } else { Err((budget, limit)) }
        };
        let (size, total) = (request.size, account.total + request.size);
        let on_stack =
            account.on_stack + if request.placement == Placement::Stack { size } else { 0 };
        // The lowest limit comes first, so that a remark does not advise raising one that would not be enough.
        if request.placement == Placement::Stack
            && !request.must_elide
            && let Some((budget, limit)) = self.recursion_limit(account.function)
        {
            within(on_stack, budget, limit)?;
        }
        within(size, Budget::Frame, self.one_frame)?;
        within(total, Budget::Function, self.one_frame.saturating_mul(FUNCTION_FACTOR))?;
        match request.placement {
            _ if request.must_elide => {}
            Placement::Parent if !request.is_likely => {
                within(size, Budget::RareChild, self.scaled(RARE_CHILD_BYTES))?
            }
            Placement::Parent if request.has_many_parents => {
                within(size, Budget::ChildOfMany, self.scaled(CHILD_OF_MANY_BYTES))?
            }
            Placement::Parent | Placement::SideStack => {}
            Placement::Stack => {
                let limit = self
                    .scaled(Options::default().max_elided_size)
                    .saturating_mul(CALL_CHAIN_FACTOR);
                within(on_stack + account.in_callees, Budget::CallChain, limit)?;
            }
        }
        (account.total, account.on_stack) = (total, on_stack);
        Ok(())
    }

    pub(super) fn close(&mut self, account: Account) {
        let known = &mut self.stack_use[account.function];
        *known = (*known).max(account.on_stack + account.in_callees);
    }
}
