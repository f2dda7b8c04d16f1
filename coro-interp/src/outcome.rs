//! What a run found, as plain data.

use coro_ir::{Loc, Name};

#[derive(Clone, Debug)]
pub struct Outcome {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub end: End,
    /// The heap frames that a program which exited never freed, by the place that made them.
    pub leaks: Vec<Leak>,
    pub fuel_used: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Exited(u8),
    /// By `abort`, `std::terminate` or a trap.
    Aborted {
        why: String,
        at: Backtrace,
    },
    Fault(Fault),
    /// The program needs this function, global or operation, of which the interpreter has no model.
    NotModelled {
        what: String,
        at: Backtrace,
    },
    Exhausted(Limit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Fuel,
    Memory,
    CallDepth,
    Output,
}

/// Functions and the places in them, innermost first. A call that was inlined counts as a call.
pub type Backtrace = Vec<(Name, Loc)>;

/// Undefined behaviour.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub code: FaultCode,
    pub message: String,
    pub at: Backtrace,
    /// What led to it, in order of time.
    pub notes: Vec<(&'static str, Backtrace)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leak {
    pub created: Backtrace,
    pub frames: u64,
}

macro_rules! fault_codes {
    ($($variant:ident = $word:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum FaultCode { $($variant,)* }

        impl FaultCode {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The stable name that users see.
            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }
    };
}

fault_codes! {
    UseAfterDestroy = "use-after-destroy",
    DoubleDestroy = "double-destroy",
    ResumeAfterDone = "resume-after-done",
    NotSuspended = "not-suspended",
    UseAfterDead = "use-after-dead",
    MisplacedFrame = "misplaced-frame",
    UseAfterScope = "use-after-scope",
    UseAfterFree = "use-after-free",
    InvalidFree = "invalid-free",
    OutOfBounds = "out-of-bounds",
    InvalidPointer = "invalid-pointer",
    WriteToConstant = "write-to-constant",
    OverlappingCopy = "overlapping-copy",
    InvalidCall = "invalid-call",
    InvalidDivision = "invalid-division",
    Unreachable = "unreachable",
    AssumeViolated = "assume-violated",
    NoundefViolated = "noundef-violated",
    DereferenceableViolated = "dereferenceable-violated",
    NocaptureViolated = "nocapture-violated",
    ReadonlyViolated = "readonly-violated",
    EffectViolated = "effect-violated",
}
