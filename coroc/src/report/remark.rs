//! The verdict for one creation site: where its frame lives, and why.

use std::fmt;

use coro_passes::remark::{self as inner, Event};

use super::Original;
use super::places::{library_line, user_calls};
use super::wording::{Wording, passed_to};
use crate::{Location, names};

/// The verdict for one creation site in one calling context.
///
/// `Display` gives the verdict, its steps and its help as plain lines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The coroutine's name, demangled.
    pub coroutine: String,
    /// The coroutine's symbol.
    pub symbol: String,
    /// The function that holds an elided frame, or in which a heap frame's verdict was reached. Demangled.
    pub caller: String,
    /// The caller's symbol.
    pub caller_symbol: String,
    /// The call that makes the coroutine. If that is in library code, the user's line that leads to it.
    pub location: Option<Location>,
    /// The calls that lead from the caller to `location`, innermost first.
    pub context: Vec<Call>,
    /// If the caller is library code, one call in the user's own source that leads to it.
    pub reached_from: Option<Call>,
    /// Where the frame lives.
    pub verdict: Verdict,
    /// The verdict as a sentence.
    pub message: String,
    /// The frame's size and alignment. A coroutine that is out of sight has none.
    pub frame: Option<FrameSize>,
    /// For an elided frame, the points that make the proof. For a heap frame, the witness, in order.
    pub path: Vec<Step>,
    /// Whether post-dominance sufficed for the proof: the handle is one value, and its destroys lie on every way
    /// out of the caller.
    pub by_post_dominance: bool,
    /// Whether the verdict is for an internal copy of the caller, which only the module's own calls use.
    pub is_for_local_copy: bool,
    /// Whether the frame is on the heap only because the analysis could not tell what becomes of it.
    pub inconclusive: bool,
    /// The changes that would get a heap frame elided, one on each line.
    pub help: Option<String>,
    /// Whether the call is marked `must_elide`.
    pub must_elide: bool,
    /// The line of a library at which the analysis lost the handle, if `path` shows only the user's line that leads there.
    pub(crate) stopped_at: Option<Call>,
    /// The function that `location` is in.
    pub(crate) creator_symbol: String,
    /// The remark under which this site's heap frames are counted at run time.
    pub(crate) counted_as: u32,
}

/// A call in a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// The function that makes the call, demangled.
    pub function: String,
    /// That function's symbol.
    pub symbol: String,
    /// Where the call is.
    pub location: Location,
}

/// One point of a proof or a witness.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// Where it happens. If that is in library code, the user's line that leads to it.
    pub location: Option<Location>,
    /// What happens, in words.
    pub note: String,
    /// The calls that lead here from the function that made the coroutine, innermost first.
    pub called_from: Vec<Call>,
}

/// How much memory a frame takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameSize {
    /// In bytes.
    pub size: u64,
    /// In bytes.
    pub align: u64,
}

/// Where a frame lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The frame needs no allocation of its own.
    #[non_exhaustive]
    Elided {
        /// Where it is instead.
        placement: Placement,
        /// Why that is safe.
        proof: Proof,
    },
    /// The frame is allocated.
    #[non_exhaustive]
    Heap {
        /// Why.
        reason: Reason,
    },
}

/// Declares an enum whose variants each have a stable code and a meaning, which is also their documentation.
macro_rules! coded_enum {
    ($(#[$meta:meta])* $name:ident { $($variant:ident = $code:literal, $meaning:literal;)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum $name { $(#[doc = $meaning] $variant,)* }

        impl $name {
            /// The stable word for this in the command line's output.
            pub fn code(self) -> &'static str {
                match self { $(Self::$variant => $code,)* }
            }

            /// What this means, as a sentence.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.code())
            }
        }
    };
}

coded_enum! {
    /// Where an elided frame is.
    Placement {
        Stack = "stack", "The frame is on the caller's stack.";
        Parent = "parent", "The frame is inside the frame of the caller, which is a coroutine.";
        SideStack = "side-stack", "The frame is on a side stack, which grows in chunks and is freed when its chain ends.";
    }
}

coded_enum! {
    /// Why a frame cannot be touched after its place in the caller ends.
    Proof {
        Destroyed = "destroyed", "Every way out of the caller destroys the coroutine or declares it dead.";
        Completes = "completes", "The coroutine runs off its end before the caller can exit.";
        Confined = "confined", "Nothing that outlives the caller can reach the frame.";
        Promised = "promised", "The call is marked as safe to elide.";
    }
}

coded_enum! {
    /// Why a frame stays on the heap.
    Reason {
        Escapes = "escapes", "The handle is put where it outlives the caller.";
        NotDestroyed = "not-destroyed", "The caller can return with the coroutine alive.";
        Unwinds = "unwinds", "An exception can leave the caller with the coroutine alive.";
        Overlaps = "overlaps", "The site can be reached again while its last coroutine is alive.";
        Recursive = "recursive", "The frame would have to contain itself.";
        TooLarge = "too-large", "The frame, or the caller's elided frames together, are over the size limit.";
        Returned = "returned", "The handle is returned to a caller that is out of sight.";
        UnknownCallee = "unknown-callee", "The coroutine or its owner is reached through code that is out of sight.";
        NoAllocGuard = "no-alloc-guard", "The coroutine allocates without asking `coro.alloc`.";
        Disabled = "disabled", "Elision is switched off.";
        TooComplex = "too-complex", "The analysis used up its budget for the caller.";
        NotHandedBack = "not-handed-back", "The frame is proven, but clang cannot be told where to put it.";
        Exported = "exported", "Other files can call the coroutine, and their calls allocate its frame.";
        Imported = "imported", "The call gets a coroutine from a function that another file defines.";
    }
}

impl Remark {
    /// The `counted_as` of a remark that is about no direct call.
    pub(crate) const NOT_COUNTED: u32 = u32::MAX;

    /// Whether the frame needs no allocation of its own.
    pub fn is_elided(&self) -> bool {
        matches!(self.verdict, Verdict::Elided { .. })
    }

    /// Why the frame is on the heap, if it is.
    pub fn reason(&self) -> Option<Reason> {
        match self.verdict {
            Verdict::Heap { reason } => Some(reason),
            Verdict::Elided { .. } => None,
        }
    }

    /// Whether the pattern occurs in the name of the coroutine, or of a function on the way from the
    /// caller to its creation.
    ///
    /// `*` stands for any text, and `^` and `$` for the ends of the name. Names are demangled, and have
    /// their parameters only if the pattern has a `(`. A whole symbol matches too.
    pub fn matches(&self, pattern: &str) -> bool {
        let between = self.context.iter().map(|call| &call.symbol);
        let ends = [&self.symbol, &self.creator_symbol, &self.caller_symbol];
        ends.into_iter().chain(between).any(|symbol| names::matches(pattern, symbol))
    }

    /// Whether this is a heap frame that the input or the pattern requires to be elided.
    pub(crate) fn breaks_requirement(&self, pattern: Option<&str>) -> bool {
        !self.is_elided() && (self.must_elide || pattern.is_some_and(|p| self.matches(p)))
    }

    /// One step for each of the remark's, repeats included.
    pub(crate) fn every_step(remark: &inner::Remark, ir: &coro_ir::Module) -> Vec<Step> {
        let (calls, original) = (site_calls(remark, ir), Original::default());
        let wording = Wording::new(remark, calls.first(), &original);
        remark.steps.iter().map(|step| Step::new(step, &calls, &wording, ir)).collect()
    }

    /// For its verdict and its names. Its help needs [`Self::explained`].
    pub(crate) fn new(remark: &inner::Remark, ir: &coro_ir::Module) -> Self {
        Self::explained(remark, ir, &Original::default())
    }

    pub(super) fn explained(
        remark: &inner::Remark,
        ir: &coro_ir::Module,
        original: &Original,
    ) -> Self {
        let calls = site_calls(remark, ir);
        let wording = Wording::new(remark, calls.first(), original);
        let told = remark.steps.iter().filter(|step| wording.is_worth_telling(step));
        let mut path: Vec<Step> = told.map(|step| Step::new(step, &calls, &wording, ir)).collect();
        if let Some((place, note)) = wording.doubt() {
            let location = user_calls(place.frames.iter(), ir).pop().map(|call| call.location);
            let step = Step { location, note: note.to_owned(), called_from: Vec::new() };
            path.insert(path.len().saturating_sub(1), step);
        }
        // Several copies of one line, as inlining and unwinding make, are one step to the reader.
        let mut seen = std::collections::HashSet::new();
        path.retain(|step| seen.insert((step.location.clone(), step.note.clone())));
        let (message, help, inconclusive) =
            (wording.message(), wording.help(ir), wording.is_inconclusive());
        let stopped_at = wording.losses().find_map(|step| {
            let callee = passed_to(&step.event).and_then(|it| original.definition(it.as_ref()?));
            library_line(callee, &step.place.frames, ir)
        });
        let mut calls = calls.into_iter();
        let site = calls.next();
        let explained = Self {
            coroutine: names::demangle(&remark.coroutine),
            symbol: remark.coroutine.to_string(),
            caller: names::demangle(&remark.caller),
            caller_symbol: remark.caller.to_string(),
            creator_symbol: site.as_ref().map_or(&*remark.caller, |site| &site.symbol).to_owned(),
            location: site.map(|site| site.location),
            context: calls.collect(),
            reached_from: None,
            verdict: Verdict::new(remark.verdict),
            message,
            frame: remark.frame.map(|(size, align)| FrameSize { size, align }),
            path,
            by_post_dominance: remark.by_post_dominance,
            is_for_local_copy: remark.is_for_local_copy,
            inconclusive,
            help,
            must_elide: remark.must_elide,
            stopped_at,
            counted_as: remark.counted_as,
        };
        Self { reached_from: original.ways_in.to(&explained, ir), ..explained }
    }
}

/// The creation and the calls that lead to it, innermost first.
fn site_calls(remark: &inner::Remark, ir: &coro_ir::Module) -> Vec<Call> {
    user_calls(remark.calls.iter().rev().flat_map(|call| &call.frames), ir)
}

impl Step {
    fn new(step: &inner::Step, site: &[Call], wording: &Wording, ir: &coro_ir::Module) -> Self {
        let mut calls = user_calls(step.place.frames.iter(), ir);
        let on_the_way = |call: &Call| site.iter().any(|outer| outer.symbol == call.symbol);
        if let Some(joins) = calls.iter().position(on_the_way) {
            calls.truncate(joins + 1);
            // Which destructor ended a coroutine says less than which scope did.
            if matches!(step.event, Event::Destroyed | Event::DeclaredDead | Event::Completed) {
                calls.drain(..joins);
            }
        }
        if step.event == Event::Created && !site.is_empty() {
            calls = site[..1].to_vec();
        }
        let mut calls = calls.into_iter();
        Self {
            location: calls.next().map(|call| call.location),
            note: wording.note(step),
            called_from: calls.collect(),
        }
    }
}

impl Verdict {
    fn new(verdict: inner::Verdict) -> Self {
        match verdict {
            inner::Verdict::Elided { placement, proof } => Self::Elided {
                placement: match placement {
                    inner::Placement::Stack => Placement::Stack,
                    inner::Placement::SideStack => Placement::SideStack,
                    inner::Placement::Parent => Placement::Parent,
                },
                proof: match proof {
                    inner::Proof::Destroyed => Proof::Destroyed,
                    inner::Proof::Completes => Proof::Completes,
                    inner::Proof::Confined => Proof::Confined,
                    inner::Proof::Promised => Proof::Promised,
                },
            },
            inner::Verdict::Heap(reason) => Self::Heap {
                reason: match reason {
                    inner::Reason::Escapes => Reason::Escapes,
                    inner::Reason::NotDestroyed => Reason::NotDestroyed,
                    inner::Reason::Unwinds => Reason::Unwinds,
                    inner::Reason::Overlaps => Reason::Overlaps,
                    inner::Reason::Recursive => Reason::Recursive,
                    inner::Reason::TooLarge { .. } => Reason::TooLarge,
                    inner::Reason::Returned => Reason::Returned,
                    inner::Reason::UnknownCallee => Reason::UnknownCallee,
                    inner::Reason::NoAllocGuard => Reason::NoAllocGuard,
                    inner::Reason::TooComplex => Reason::TooComplex,
                    inner::Reason::Disabled => Reason::Disabled,
                    inner::Reason::NotHandedBack(_) => Reason::NotHandedBack,
                },
            },
        }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place =
            |at: &Option<Location>| at.as_ref().map_or(String::new(), |at| format!("{at}: "));
        match self.verdict {
            Verdict::Elided { proof, .. } => write!(f, "{}elided[{proof}]", place(&self.location))?,
            Verdict::Heap { reason } => write!(f, "{}heap[{reason}]", place(&self.location))?,
        }
        write!(f, ": {}", self.message)?;
        for step in &self.path {
            write!(f, "\n  {}{}", place(&step.location), step.note)?;
        }
        if let Some(call) = &self.stopped_at {
            write!(
                f,
                "\n  {}: the proof stops in `{}`",
                call.location,
                names::short(&call.symbol)
            )?;
        }
        let mut helps = self.help.iter().flat_map(|help| help.lines());
        helps.try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}
