//! What each reason and proof means in general, for tools that show a rule apart from its results.

use crate::{Reason, Verdict};

/// What follows from a verdict.
pub fn consequence(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Elided { .. } => "So the coroutine's frame needs no allocation of its own.",
        Verdict::Heap { .. } => "So the coroutine's frame is allocated on the heap at each call.",
    }
}

/// What to do about a verdict.
pub fn advice(verdict: Verdict) -> &'static str {
    let Verdict::Heap { reason } = verdict else {
        return "Nothing needs to change. `--only heap` leaves these results out.";
    };
    match reason {
        Reason::Escapes => {
            "Keep the handle local, or destroy the coroutine before its caller ends."
        }
        Reason::NotDestroyed => "Destroy the coroutine on every path out of its caller.",
        Reason::Unwinds => {
            "Give the handle to an owner whose destructor destroys it, or declare that the callee does not throw."
        }
        Reason::Overlaps => "End each coroutine before the same call makes the next.",
        Reason::Recursive => "Use a loop, recurse in a plain function, or allow a side stack.",
        Reason::TooLarge => {
            "Keep less alive across suspends, which `coroc layout` shows, or raise `--max-elided-size`."
        }
        Reason::Returned => "Compile the function together with its callers, or make it internal.",
        Reason::UnknownCallee => {
            "Call the coroutine by name, and compile it and what its owner goes to with the caller."
        }
        Reason::NoAllocGuard => "Allocate the frame only if `coro.alloc` is true.",
        Reason::Disabled => "Compile without `--no-elide` and `-O0`.",
        Reason::TooComplex => {
            "Split the caller, or keep the owner in a local that is never moved from."
        }
        Reason::NotHandedBack => "Remove the obstacle that the result's message names.",
        Reason::Exported => {
            "Make the coroutine internal, define it inline in a header, or compile it together with its callers."
        }
        Reason::Imported => {
            "Define the callee inline in a header, or compile it together with its caller."
        }
    }
}
