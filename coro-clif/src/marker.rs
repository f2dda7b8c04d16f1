//! The calls that mark coroutine operations in Cranelift's IR.
//!
//! A marker's callee has a name of the kind that `.clif` text writes as `%name`, so no module has to declare it. Each
//! use states its own signature, which is how a marker gets its types.
//!
//! The name has up to three parts, as in `coro_try_delegate__returns_i64_async`: `try_` if the marker catches what it
//! throws, its own word, and behind two underscores the words of a routine's type.

use coro_ir::routine::RoutineType;
use cranelift_codegen::ir::{self, ExternalName, Function, InstructionData};

macro_rules! markers {
    ($($(#[$meta:meta])* $variant:ident = $word:literal ($($params:ident),*) -> ($($results:ident),*);)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Marker { $($(#[$meta])* $variant,)* }

        impl Marker {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => concat!("coro_", $word),)* }
            }

            /// What it takes and gives.
            pub(crate) fn shape(self) -> [&'static [Shape]; 2] {
                match self { $(Self::$variant => [&[$(Shape::$params),*], &[$(Shape::$results),*]],)* }
            }
        }
    };
}

/// What stands at one position of a marker's signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// A handle, or another address.
    Address,
    /// An `i8`: a flag, or a routine's status.
    Flag,
    /// An `i64` that is no address.
    Count,
    /// An `i32` that names a cleanup, or is a constant.
    Number,
    /// One value of any type.
    Any,
    /// One such value, or none.
    Optional,
    /// Any number of them.
    Rest,
}

markers! {
    /// Its result is never used, and gives the items' type.
    Generator = "generator" () -> (Any);
    Task = "task" () -> ();
    /// It may take the address of a slot, which is then the promise.
    Coroutine = "coroutine" (Optional) -> ();
    Yield = "yield" (Rest) -> (Rest);
    Suspend = "suspend" () -> ();
    OwnHandle = "own_handle" () -> (Address);
    /// Whether the generator has made another item.
    Next = "next" (Address) -> (Flag);
    Item = "item" (Address) -> (Any);
    Await = "await" (Address) -> (Optional);
    AwaitShared = "await_shared" (Address) -> (Optional);
    Resume = "resume" (Address) -> ();
    Destroy = "destroy" (Address) -> ();
    Done = "done" (Address) -> (Flag);
    /// Takes the promise's alignment too.
    Promise = "promise" (Address, Number) -> (Address);
    MustElide = "must_elide" (Address) -> ();
    DeferDestroy = "defer_destroy" (Address) -> (Number);
    /// Takes a `func_addr` and that function's arguments.
    Defer = "defer" (Address, Rest) -> (Number);
    RunCleanup = "run_cleanup" (Number) -> ();
    Scope = "scope" () -> (Number);
    Throw = "throw" (Rest) -> ();
    /// Takes the address and the count of the handles, and the reason with which to close them.
    Join = "join" (Address, Count, Rest) -> ();
    Race = "race" (Address, Count, Rest) -> (Count);
    Status = "status" (Address) -> (Flag);
    Routine = "routine" () -> ();
    Own = "own" (Address) -> (Number);
    Send = "send" (Address, Rest) -> (Flag);
    ThrowInto = "throw_into" (Address, Rest) -> (Flag);
    Close = "close" (Address, Rest) -> (Flag);
    Poll = "poll" (Address) -> (Flag);
    NextValues = "next_values" (Address) -> (Flag);
    ItemValues = "item_values" (Address) -> (Rest);
    Result = "result" (Address) -> (Rest);
    Error = "error" (Address) -> (Rest);
    Delegate = "delegate" (Address) -> (Rest);
    DelegateShared = "delegate_shared" (Address, Rest) -> (Flag, Rest);
}

const PREFIX: &str = "coro_";
const TRY: &str = "try_";
const BEFORE_TYPE: &str = "__";

/// All that a marker's name says.
pub struct MarkerCall<'a> {
    pub marker: Marker,
    /// Whether its results end with the error that it has caught, and a flag for that.
    pub catches: bool,
    /// The words of a routine's type.
    pub words: Vec<&'a str>,
}

impl<'a> MarkerCall<'a> {
    pub fn named(name: &'a ExternalName) -> Option<Self> {
        let ExternalName::TestCase(name) = name else { return None };
        let name = str::from_utf8(name.raw()).ok()?.strip_prefix(PREFIX)?;
        let (name, words) = name.split_once(BEFORE_TYPE).unwrap_or((name, ""));
        let word = name.strip_prefix(TRY).unwrap_or(name);
        let marker = Marker::ALL.iter().copied().find(|it| &it.name()[PREFIX.len()..] == word)?;
        Some(Self { marker, catches: word != name, words: words.split_terminator('_').collect() })
    }

    pub fn name(&self) -> ExternalName {
        let (catches, word) =
            (if self.catches { TRY } else { "" }, &self.marker.name()[PREFIX.len()..]);
        let separator = if self.words.is_empty() { "" } else { BEFORE_TYPE };
        ExternalName::testcase(format!(
            "{PREFIX}{catches}{word}{separator}{}",
            self.words.join("_")
        ))
    }

    pub(crate) fn at(function: &'a Function, inst: ir::Inst) -> Option<Self> {
        Self::named(&function.dfg.ext_funcs[callee_of(function, inst)?].name)
    }

    pub(crate) fn routine_type(&self) -> Result<Option<RoutineType>, String> {
        match self.marker.states_type() {
            true => RoutineType::from_words(self.words.iter().copied()).map(Some),
            false if self.words.is_empty() => Ok(None),
            false => Err(format!("`%{}` takes no routine's type", self.marker.name())),
        }
    }
}

impl Marker {
    pub fn named(name: &ExternalName) -> Option<Self> {
        MarkerCall::named(name).map(|call| call.marker)
    }

    pub(crate) fn called_by(function: &Function, inst: ir::Inst) -> Option<Self> {
        Self::named(&function.dfg.ext_funcs[callee_of(function, inst)?].name)
    }

    pub(crate) fn opens_coroutine(self) -> bool {
        matches!(self, Self::Generator | Self::Task | Self::Coroutine | Self::Routine)
    }

    /// Whether its name ends with a routine's type.
    fn states_type(self) -> bool {
        use Marker::*;
        let is_step = matches!(self, Send | ThrowInto | Close | Poll | NextValues);
        is_step
            || matches!(
                self,
                Routine | Own | ItemValues | Result | Error | Delegate | DelegateShared
            )
    }

    /// Whether an error can come out of it, in a routine at least.
    pub(crate) fn can_throw(self) -> bool {
        use Marker::*;
        matches!(
            self,
            Yield
                | Suspend
                | Await
                | AwaitShared
                | Join
                | Race
                | Send
                | ThrowInto
                | Close
                | Poll
                | NextValues
                | Delegate
                | DelegateShared
        )
    }

    pub(crate) fn accepts(self, params: &[ir::AbiParam], results: &[ir::AbiParam]) -> bool {
        let [takes, gives] = self.shape();
        fits(takes, params) && fits(gives, results)
    }

    /// Its signature, as an error message gives it.
    pub(crate) fn usage(self) -> String {
        let [params, results] = self.shape().map(|shapes| {
            let words = shapes.iter().map(|shape| match shape {
                Shape::Address | Shape::Count => "i64",
                Shape::Flag => "i8",
                Shape::Number => "i32",
                Shape::Any => "T",
                Shape::Optional => "[T]",
                Shape::Rest => "...",
            });
            words.collect::<Vec<_>>().join(", ")
        });
        let arrow = if results.is_empty() { "" } else { " -> " };
        format!("%{}({params}){arrow}{results}", self.name())
    }
}

fn fits(shapes: &[Shape], values: &[ir::AbiParam]) -> bool {
    let mut types = values.iter().map(|value| value.value_type);
    let each_fits = shapes.iter().all(|shape| match shape {
        Shape::Address | Shape::Count => types.next() == Some(ir::types::I64),
        Shape::Flag => types.next() == Some(ir::types::I8),
        Shape::Number => types.next() == Some(ir::types::I32),
        Shape::Any => types.next().is_some(),
        Shape::Optional => types.nth(1).is_none(),
        Shape::Rest => types.by_ref().all(|_| true),
    });
    each_fits && types.next().is_none()
}

/// The function that a call of any kind names.
pub(crate) fn callee_of(function: &Function, inst: ir::Inst) -> Option<ir::FuncRef> {
    match function.dfg.insts[inst] {
        InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
            Some(func_ref)
        }
        _ => None,
    }
}

pub(crate) fn insts(function: &Function) -> impl Iterator<Item = ir::Inst> {
    function.layout.blocks().flat_map(|block| function.layout.block_insts(block))
}

/// This looks only at the function's list of callees, and at none of its instructions.
fn has_markers(function: &Function) -> bool {
    function.dfg.ext_funcs.values().any(|callee| Marker::named(&callee.name).is_some())
}

/// The marker that makes the function a coroutine.
pub(crate) fn opening(function: &Function) -> Option<(Marker, ir::Inst)> {
    let marker = |inst| Some((Marker::called_by(function, inst)?, inst));
    let mut markers = has_markers(function).then(|| insts(function).filter_map(marker))?;
    markers.find(|(marker, _)| marker.opens_coroutine())
}

pub fn is_coroutine(function: &Function) -> bool {
    opening(function).is_some()
}
