//! The sentences of a remark: its verdict, the note on each step, and its help.

use coro_ir::{Name, unsupported_construct};
use coro_passes::remark::{Budget, Doubt, Event, Place, Placement, Reason, Remark, Step, Verdict};

use super::Call;
use super::original::{Original, Sight};
use crate::names;

pub(super) struct Wording<'a> {
    remark: &'a Remark,
    original: &'a Original,
    coroutine: String,
    caller: String,
    /// Whether the reader wrote C++, and so has owners and destructors, not `coro.destroy`.
    is_cpp: bool,
}

/// A symbol's name in backquotes, or the construct that it stands for.
fn quoted(symbol: &str) -> String {
    match unsupported_construct(symbol) {
        Some(construct) => construct.to_owned(),
        None => format!("`{}`", names::short(symbol)),
    }
}

/// Whether the analysis does not know what becomes of the handle after this.
fn loses_track(event: &Event) -> bool {
    matches!(
        event,
        Event::LostTrack(_)
            | Event::UnknownDestroy
            | Event::PassedTo(_)
            | Event::OwnerPassedTo(_)
            | Event::OwnerStored
            | Event::StoredToMemory
            | Event::Computed
            | Event::OutOfBudget
    )
}

pub(super) fn passed_to(event: &Event) -> Option<&Option<Name>> {
    match event {
        Event::PassedTo(callee) | Event::OwnerPassedTo(callee) => Some(callee),
        _ => None,
    }
}

/// A change and its alternative, if the event is a store to a global.
fn or_keep_out(change: &str, event: &Event) -> Option<String> {
    let Event::StoredToGlobal(global) = event else { return None };
    Some(format!("{change}, or keep it out of {}", quoted(global)))
}

impl<'a> Wording<'a> {
    pub fn new(remark: &'a Remark, site: Option<&Call>, original: &'a Original) -> Self {
        let in_ir = site.is_some_and(|site| site.location.file.to_lowercase().ends_with(".coro"));
        Self {
            remark,
            original,
            coroutine: quoted(&remark.coroutine),
            caller: quoted(&remark.caller),
            is_cpp: remark.coroutine.starts_with("_Z") && !in_ir,
        }
    }

    fn events(&self) -> impl Iterator<Item = &Event> {
        self.remark.steps.iter().map(|step| &step.event)
    }

    /// That a coroutine suspends matters only if nobody is handed its handle.
    pub fn is_worth_telling(&self, step: &Step) -> bool {
        let hands_over =
            |event: &Event| matches!(event, Event::StoredToCaller | Event::ReturnedInMemory);
        step.event != Event::Suspended || !self.events().any(hands_over)
    }

    pub fn is_inconclusive(&self) -> bool {
        match self.remark.verdict {
            Verdict::Heap(Reason::UnknownCallee | Reason::TooComplex) => true,
            Verdict::Heap(
                Reason::Escapes | Reason::NotDestroyed | Reason::Unwinds | Reason::Overlaps,
            ) => self.remark.doubt.is_some() || self.events().any(loses_track),
            _ => false,
        }
    }

    /// The steps at which the handle gets away from the analysis.
    pub fn losses(&self) -> impl Iterator<Item = &Step> {
        self.remark.steps.iter().filter(|step| {
            loses_track(&step.event)
                || matches!(step.event, Event::StoredToGlobal(_) | Event::StoredToCaller)
        })
    }

    /// Where the coroutine may end after all, if no step says why the verdict is inconclusive.
    pub fn doubt(&self) -> Option<(&Place, &'static str)> {
        if !self.is_inconclusive() || self.events().any(loses_track) {
            return None;
        }
        match self.remark.doubt.as_ref()? {
            Doubt::Destroys(place) => Some((place, "a destroy here may be this coroutine's")),
            Doubt::Runs(place) => Some((place, "what runs here may end the coroutine")),
            Doubt::Unsearched => None,
        }
    }

    fn callee(&self, symbol: &Option<Name>, otherwise: &str) -> String {
        let name = |symbol| quoted(self.original.as_written(symbol));
        symbol.as_deref().map_or_else(|| otherwise.to_owned(), name)
    }

    pub fn message(&self) -> String {
        let scope = if self.remark.is_for_local_copy { ", in calls from this module" } else { "" };
        self.verdict() + scope
    }

    fn verdict(&self) -> String {
        let Self { coroutine, caller, .. } = self;
        let reason = match self.remark.verdict {
            Verdict::Elided { placement: Placement::Stack, .. } => {
                return format!("the frame of {coroutine} is on the stack of {caller}");
            }
            Verdict::Elided { placement: Placement::Parent, .. } => {
                return format!("the frame of {coroutine} is inside the frame of {caller}");
            }
            Verdict::Elided { placement: Placement::SideStack, .. } => {
                return format!("the frame of {coroutine} is on the side stack of {caller}");
            }
            Verdict::Heap(reason) => reason,
        };
        let can = if self.is_inconclusive() { "may" } else { "can" };
        let why = match reason {
            Reason::Escapes
                if self.events().any(|e| matches!(e, Event::Rethrows | Event::MayThrow(_))) =>
            {
                format!("its handle {can} outlive {caller} when an exception is thrown")
            }
            Reason::Escapes => format!("its handle {can} outlive {caller}"),
            Reason::NotDestroyed => format!("{caller} {can} end without destroying it"),
            Reason::Unwinds => format!("an exception {can} leave {caller} without destroying it"),
            Reason::Overlaps if self.is_inconclusive() => {
                format!("{caller} may make another before this one has ended")
            }
            Reason::Overlaps => format!("{caller} can make another while this one is alive"),
            Reason::Recursive => format!("it would have to contain itself{}", self.cycle()),
            Reason::TooLarge { budget, limit } => self.excess(budget, limit),
            Reason::Returned => format!("{caller} hands it to callers that are out of sight"),
            Reason::UnknownCallee if self.opaque_callee().is_some() => {
                "its owner goes to code that is out of sight".to_owned()
            }
            Reason::UnknownCallee => "the call may reach code that is out of sight".to_owned(),
            Reason::NoAllocGuard => "it allocates without asking `coro.alloc`".to_owned(),
            Reason::TooComplex => format!("the analysis used up its budget for {caller}"),
            Reason::Disabled => "elision is switched off".to_owned(),
            Reason::NotHandedBack(obstacle) => super::obstacles::cause(obstacle).to_owned(),
        };
        format!("the frame of {coroutine} stays on the heap: {why}")
    }

    fn excess(&self, budget: Budget, limit: u64) -> String {
        let caller = &self.caller;
        let whose = match budget {
            Budget::Frame | Budget::Function => String::new(),
            Budget::CallChain => " for one chain of calls".to_owned(),
            Budget::Recursion => " for a recursive function".to_owned(),
            Budget::PossibleRecursion => {
                " for a function that a resume or a callback may re-enter".to_owned()
            }
            Budget::RareChild => format!(" for a child that {caller} does not always make"),
            Budget::ChildOfMany => format!(" for a child of {caller}, of which many can be alive"),
        };
        match self.remark.frame {
            Some((size, _)) if size > limit => {
                format!("its {size} bytes are over the limit of {limit}{whose}")
            }
            _ => {
                format!("the frames in {caller} would be over their limit of {limit} bytes{whose}")
            }
        }
    }

    /// The coroutines of a recursion, if there are several. The steps of a long one stop short of the caller.
    fn cycle(&self) -> String {
        let held = self.events().filter_map(|event| match event {
            Event::Holds(child) => Some(child),
            _ => None,
        });
        let held: Vec<&Name> = held.collect();
        let Some(&last) = held.last() else { return String::new() };
        let Self { coroutine, caller, .. } = self;
        let chain: String =
            held.iter().map(|child| format!("{}, which holds ", quoted(child))).collect();
        let rest = match *last == self.remark.caller {
            true => String::new(),
            false => format!("others down to {caller}, which holds "),
        };
        format!(", as it holds {chain}{rest}{coroutine}")
    }

    /// The first call that the handle or its owner goes to and that the analysis cannot follow.
    fn opaque_callee(&self) -> Option<&Option<Name>> {
        self.events().find_map(passed_to)
    }

    pub fn note(&self, step: &Step) -> String {
        let holder = |place: &Place| {
            place
                .frames
                .last()
                .map_or_else(|| self.caller.clone(), |(function, _)| quoted(function))
        };
        let is_sure = !self.is_inconclusive();
        let alive = match self.remark.verdict {
            Verdict::Heap(Reason::Returned) => " with the handle",
            _ if is_sure => " without a destroy",
            _ => ", and no destroy is proved",
        };
        let still_alive =
            if is_sure { "with the coroutine alive" } else { "and the coroutine may be alive" };
        match &step.event {
            Event::Created => "created here".to_owned(),
            Event::Destroyed => "destroyed here".to_owned(),
            Event::DeclaredDead => "declared dead here".to_owned(),
            Event::Completed => "has run off its end here".to_owned(),
            Event::OwnedBy(owner) => format!("owned from here by the frame of {}", quoted(owner)),
            Event::StoredToGlobal(global) => {
                format!("stored to the global {} here", quoted(global))
            }
            Event::ReturnedInMemory => "stored in the function's result here".to_owned(),
            Event::OwnerPassedTo(callee) => format!(
                "the analysis loses track here: the owner goes to {}",
                self.callee(callee, "an indirect call")
            ),
            Event::StoredToMemory => "stored here to memory that others may reach".to_owned(),
            Event::StoredToCaller => {
                format!("stored here to memory that outlives {}", self.caller)
            }
            Event::PassedTo(callee) => {
                format!(
                    "passed here to {}, which may keep it",
                    self.callee(callee, "an indirect call")
                )
            }
            Event::LostTrack(callee @ Some(_)) => {
                format!("the analysis loses track here: the owner goes to {}", self.callee(callee, ""))
            }
            Event::LostTrack(None) => "the analysis loses track of the owner here".to_owned(),
            Event::OwnerStored => {
                "the address of an object that holds the handle is stored here, and the analysis loses track".to_owned()
            }
            Event::Computed => "its address goes into arithmetic here, and the analysis loses track".to_owned(),
            Event::UnknownDestroy => {
                "the analysis cannot tell which coroutine is destroyed here".to_owned()
            }
            Event::Suspended => "suspends here, and control goes back to its creator".to_owned(),
            Event::MayThrow(Some(callee)) if ["__cxa_throw", "__cxa_rethrow"].contains(&&**callee) => {
                format!("an exception is thrown here, {still_alive}")
            }
            Event::MayThrow(callee) => {
                format!(
                    "{} may throw here, {still_alive}",
                    self.callee(callee, "this call")
                )
            }
            Event::MayEndThread(callee) => format!(
                "{} may end the thread or jump away here, {still_alive}",
                self.callee(callee, "unknown code")
            ),
            Event::Rethrows => format!("the exception leaves {} here{alive}", holder(&step.place)),
            Event::Returns => format!("{} returns here{alive}", holder(&step.place)),
            Event::TailCalls => {
                format!("{} leaves by a tail call here{alive}", holder(&step.place))
            }
            Event::ParentEnds => format!("the frame of {} ends here{alive}", self.caller),
            Event::Holds(child) => {
                format!("{} holds the frame of {}, created here", holder(&step.place), quoted(child))
            }
            Event::OutOfBudget => format!("the analysis has used up its budget for {}, and stops here", self.caller),
            Event::CreatedAgain if is_sure => "created again here, while the last one is alive".to_owned(),
            Event::CreatedAgain => "created again here, while the last one may be alive".to_owned(),
        }
    }

    /// One line for each way to get the frame elided.
    pub fn help(&self, ir: &coro_ir::Module) -> Option<String> {
        // Where the witness is sure, the promise would be false.
        let elidable = self.is_inconclusive().then(|| self.original.elidable.help(self.remark, ir));
        let Some(elidable) = elidable.flatten() else { return self.help_for_reason() };
        // A temporary has no handle in the reader's code, so the other changes cannot be made.
        match self.opaque_callee().and_then(|callee| self.reveal(callee)) {
            Some(reveal) => Some(format!("{reveal}\n{elidable}")),
            None => Some(elidable),
        }
    }

    fn help_for_reason(&self) -> Option<String> {
        let Verdict::Heap(reason) = self.remark.verdict else { return None };
        let Self { coroutine, caller, .. } = self;
        let or_promise = |change: &str, when: &str| format!("{change}\n{}", self.promise(when));
        let when_it_ends = format!("{caller} ends");
        Some(match reason {
            Reason::Escapes | Reason::NotDestroyed => or_promise(&self.keep_local(), &when_it_ends),
            Reason::Unwinds if self.is_cpp => or_promise(
                "give the handle to an owner whose destructor destroys it, or make what is called `noexcept`",
                "the exception leaves",
            ),
            Reason::Unwinds => or_promise(
                "give the call an unwind edge that destroys the coroutine, or mark the callee `nounwind`",
                "the exception leaves",
            ),
            Reason::Overlaps => or_promise(
                "destroy each coroutine before the next is made, or give each that has to stay a call of its own",
                "the next is made",
            ),
            Reason::Recursive => format!(
                "a frame of fixed size cannot hold a recursion: make {coroutine} a loop, or recurse in a plain function\n\
                 a side stack would hold it, unless that is turned off or the frame has an allocator of its own"
            ),
            Reason::TooLarge { budget, limit } => match self.remark.frame {
                Some((size, _)) if size > limit => format!(
                    "keep less alive across suspends (`coroc layout` shows what is), or {}",
                    match budget {
                        Budget::Frame =>
                            format!("pass `--max-elided-size {size}` if the stack has room"),
                        Budget::RareChild | Budget::ChildOfMany => format!(
                            "raise `--max-elided-size` if few instances of {caller} are alive at once"
                        ),
                        _ => "raise `--max-elided-size` if the stack has room".to_owned(),
                    }
                ),
                _ => format!(
                    "move some of the coroutines of {caller} into another function, or raise `--max-elided-size`"
                ),
            },
            Reason::Returned => format!(
                "call {caller} by name, and compile it together with its callers, so that the frame can move into the one that destroys it"
            ),
            Reason::UnknownCallee => match self.opaque_callee() {
                Some(_) => {
                    let mut callees = self.events().filter_map(passed_to);
                    let reveal = callees.find_map(|callee| self.reveal(callee));
                    or_promise(&reveal.unwrap_or_else(|| self.keep_local()), &when_it_ends)
                }
                None => format!(
                    "call {coroutine} by name, and give it a definition that the linker cannot replace"
                ),
            },
            Reason::NoAllocGuard => format!(
                "in {coroutine}, allocate only if `coro.alloc` is true, and free only what `coro.free` gives"
            ),
            Reason::TooComplex => format!(
                "split {caller} into smaller functions, or keep the owner of {coroutine} in a local that is never moved from"
            ),
            Reason::Disabled => "compile without `--no-elide` and `-O0`".to_owned(),
            Reason::NotHandedBack(obstacle) => super::obstacles::fix(obstacle).to_owned(),
        })
    }

    /// The change for a coroutine that is alive when its caller ends.
    fn keep_local(&self) -> String {
        let caller = &self.caller;
        let destroy = format!("destroy the coroutine on every path out of {caller}");
        let through_local =
            || format!("keep the handle in a local of {caller}, and destroy it through that");
        // To ask for a destroy that may be there already would mislead.
        let may_be_destroyed = matches!(self.remark.doubt, Some(Doubt::Destroys(_)));
        let particular = self.events().find_map(|event| match event {
            Event::StoredToCaller | Event::StoredToMemory if may_be_destroyed => Some(format!(
                "{}, or create it in the function that goes on to own it",
                through_local()
            )),
            Event::StoredToCaller | Event::StoredToMemory => {
                Some(format!("{destroy}, or create it in the function that goes on to own it"))
            }
            Event::PassedTo(callee) | Event::OwnerPassedTo(callee) => {
                let reveal = self.reveal(callee);
                Some(reveal.map_or_else(through_local, |reveal| format!("{destroy}, or {reveal}")))
            }
            Event::LostTrack(_) | Event::UnknownDestroy | Event::OwnerStored | Event::Computed => {
                Some(through_local())
            }
            _ => or_keep_out(&destroy, event),
        });
        let is_detached =
            |step: &Step| step.event == Event::Suspended && self.is_worth_telling(step);
        if !self.remark.steps.iter().any(is_detached) {
            return particular.unwrap_or(destroy);
        }
        let own =
            format!("give the coroutine an owner in {caller} that waits for it and destroys it");
        self.events().find_map(|event| or_keep_out(&own, event)).unwrap_or(own)
    }

    /// The change that lets the analysis see into a callee. None if it can already.
    fn reveal(&self, callee: &Option<Name>) -> Option<String> {
        let Some(symbol) = callee else {
            return Some("call a known function in place of the indirect call".to_owned());
        };
        let name = self.callee(callee, "");
        if unsupported_construct(symbol).is_some() {
            return Some(format!("keep the handle and its owner away from {name}"));
        }
        let or_else = match self.is_cpp {
            true => "lend it the handle and not the owner",
            false => "mark its parameter `nocapture`",
        };
        match self.original.sight_of(symbol) {
            Sight::Defined => None,
            Sight::Replaceable => Some(format!(
                "give {name} a definition that the linker cannot replace, or {or_else}"
            )),
            Sight::Missing => {
                Some(format!("compile the definition of {name} with this file, or {or_else}"))
            }
        }
    }

    /// What `coro.dead` would do, and what the user answers for by writing it.
    fn promise(&self, when: &str) -> String {
        let spelling = if self.is_cpp {
            "`asm(\"llvm.coro.dead\")` names it in C++"
        } else {
            "`coroc check` tests the promise"
        };
        format!(
            "if it is in fact dead when {when}, `coro.dead` on its handle promises that nothing resumes, destroys or reads it again ({spelling})"
        )
    }
}
