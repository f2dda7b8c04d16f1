//! Instructions. Each variant of [`Op`] says what its operands, results and edges are.

use std::num::NonZeroU8;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{
    AnnotationKind, Block, Effects, Intrinsic, Loc, Name, Signature, Symbol, Value, worded_enum,
};

pub type Values = SmallVec<[Value; 4]>;

worded_enum! {
    /// Integers wrap. A shift by the width or more is poison. Dividing by zero, or the least signed
    /// number by -1, is undefined behaviour.
    BinaryOp {
        Add = "add", Sub = "sub", Mul = "mul", UDiv = "udiv", SDiv = "sdiv", URem = "urem", SRem = "srem",
        And = "and", Or = "or", Xor = "xor", Shl = "shl", LShr = "lshr", AShr = "ashr",
        FAdd = "fadd", FSub = "fsub", FMul = "fmul", FDiv = "fdiv", FRem = "frem",
    }
}

impl BinaryOp {
    pub fn is_float(self) -> bool {
        matches!(self, Self::FAdd | Self::FSub | Self::FMul | Self::FDiv | Self::FRem)
    }

    pub fn is_division(self) -> bool {
        matches!(self, Self::UDiv | Self::SDiv | Self::URem | Self::SRem)
    }
}

worded_enum! {
    IntCond {
        Eq = "eq", Ne = "ne", Ult = "ult", Ule = "ule", Ugt = "ugt", Uge = "uge",
        Slt = "slt", Sle = "sle", Sgt = "sgt", Sge = "sge",
    }
}

worded_enum! {
    /// The `o` conditions are false for a NaN, and the `u` conditions true.
    FloatCond {
        Oeq = "oeq", One = "one", Olt = "olt", Ole = "ole", Ogt = "ogt", Oge = "oge", Ord = "ord",
        Ueq = "ueq", Une = "une", Ult = "ult", Ule = "ule", Ugt = "ugt", Uge = "uge", Uno = "uno",
    }
}

worded_enum! {
    CastOp {
        Trunc = "trunc", ZExt = "zext", SExt = "sext", FpTrunc = "fptrunc", FpExt = "fpext",
        /// Poison when out of range.
        FpToUi = "fptoui",
        /// Poison when out of range.
        FpToSi = "fptosi",
        UiToFp = "uitofp", SiToFp = "sitofp",
        /// From `ptr` to `i64`.
        PtrToInt = "ptrtoint",
        /// From `i64` to `ptr`.
        IntToPtr = "inttoptr",
        /// Between an integer and a float or opaque value of one width. `f80` pairs with the low bits of `i128`.
        Bitcast = "bitcast",
    }
}

worded_enum! {
    Ordering { Relaxed = "relaxed", Acquire = "acquire", Release = "release", AcqRel = "acq_rel", SeqCst = "seq_cst", }
}

worded_enum! {
    /// `xchg` takes an integer or a pointer, the others an integer.
    RmwOp {
        Xchg = "xchg", Add = "add", Sub = "sub", And = "and", Nand = "nand", Or = "or", Xor = "xor",
        SMax = "smax", SMin = "smin", UMax = "umax", UMin = "umin",
    }
}

/// How a load or store reaches memory. A plain one needs no alignment; an atomic one needs its type's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access {
    /// Added to the address.
    pub offset: i32,
    pub volatile: bool,
    pub atomic: Option<Ordering>,
    /// A bad address is no undefined behaviour, but stops the program with this trap code of Cranelift's.
    pub trap: Option<NonZeroU8>,
    pub hints: AccessHints,
    /// The user's number for an alias region of Cranelift's. Like the hints, it is only handed on.
    pub region: Option<u32>,
}

bitflags::bitflags! {
    /// Cranelift's memory flags of the same names. No pass relies on them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AccessHints: u8 {
        const ALIGNED = 1;
        const READ_ONLY = 1 << 1;
        const CAN_MOVE = 1 << 2;
    }
}

impl Access {
    pub fn at(offset: i32) -> Self {
        Self { offset, ..Self::default() }
    }

    /// A plain access may still trap.
    pub fn is_plain(self) -> bool {
        !self.volatile && self.atomic.is_none()
    }

    /// Whether it has no effect but the read or write, so that it can go if nothing needs that.
    pub fn is_silent(self) -> bool {
        self.is_plain() && self.trap.is_none()
    }

    pub fn has_cranelift_flags(self) -> bool {
        self.trap.is_some() || !self.hints.is_empty() || self.region.is_some()
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct CallHints: u8 {
        const NO_INLINE = 1;
        /// The source promises that the coroutine made here is destroyed before the caller exits or gets here again.
        const ELIDE_SAFE = 1 << 1;
        /// It is an error if a frame that this call makes stays on the heap.
        const MUST_ELIDE = 1 << 2;
        /// The callee is an unsplit coroutine, and the last operand, which the signature does not list, is
        /// storage for its frame, or null. With storage, `coro.alloc` is false, `coro.begin` gives the
        /// storage and `coro.free` gives null.
        const IN_STORAGE = 1 << 3;
        /// With `IN_STORAGE`: the storage's second word is null, so it links the frame to no side stack.
        const UNLINKED = 1 << 4;
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// With this call's own attributes. Those of a direct callee hold as well.
    pub signature: Arc<Signature>,
    /// This call's own effects. Those of a direct callee hold as well.
    pub effects: Effects,
    pub hints: CallHints,
    /// Set if the call names its callee in a text that is to be edited. The text form does not keep it.
    pub origin: Option<crate::edits::Origin>,
}

impl Call {
    pub fn new(signature: Arc<Signature>) -> Self {
        Self { signature, effects: Effects::empty(), hints: CallHints::empty(), origin: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Clause {
    /// Catches the type with this `type_info`, or with none, everything.
    Catch(Option<Symbol>),
    /// Catches every type but these.
    Filter(Vec<Symbol>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LandingPad {
    /// Whether exceptions that no clause matches land here too.
    pub cleanup: bool,
    pub clauses: Vec<Clause>,
}

impl LandingPad {
    /// Each `type_info` that a clause names.
    pub(crate) fn types(&self) -> impl Iterator<Item = Symbol> {
        let lists = self.clauses.iter().flat_map(|clause| match clause {
            Clause::Catch(caught) => caught.as_slice(),
            Clause::Filter(allowed) => allowed,
        });
        lists.copied()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `a, b` of the result's type.
    Binary(BinaryOp),
    /// `a, b`, integers or pointers, to `i1`.
    ICmp(IntCond),
    /// `a, b` to `i1`.
    FCmp(FloatCond),
    Cast(CastOp),
    /// `condition, if_true, if_false`.
    Select,
    /// `pointer, bytes: i64`. The result reaches only the object that `pointer` points into.
    PtrAdd,
    /// `address`.
    Load(Access),
    /// `value, address`.
    Store(Access),
    /// `address, value`, to the old value.
    AtomicRmw(RmwOp, Ordering),
    /// `address, expected, replacement`, to the old value and whether it was replaced.
    CmpXchg(Ordering),
    Fence(Ordering),
    /// `value`, to the same value with a tag on it.
    Annotate(AnnotationKind, Name),
    /// `callee, arguments...`. With the edges `normal, unwind` it ends its block; its results then exist only
    /// in `normal` and below, and no other edge may lead there if they are used. Without edges, an exception
    /// leaves the function.
    Call(Call),
    /// See [`Intrinsic`]. One that may unwind can have edges as a call does.
    Intrinsic(Intrinsic),
    /// To the exception and an `i32` selector. It opens every block that an unwind edge leads to, and no other.
    LandingPad(Arc<LandingPad>),

    /// One edge.
    Jump,
    /// `condition`, with the edges `if_true, if_false`.
    Branch,
    /// `integer`, with an edge for each of these distinct values and then the default.
    Switch(Arc<[u128]>),
    /// The function's results.
    Return,
    /// `exception, selector` of a landing pad: goes on unwinding.
    Rethrow,
    /// `callee, arguments...`, in a function of a tail convention. The slots end before the callee starts.
    TailCall(Arc<Signature>),
    /// `save, transfer`, with the edges `resume, destroy, suspended`.
    ///
    /// The coroutine counts as suspended from its `coro.save`, or from here if `save` is `none`. Whoever was
    /// running it takes `suspended`, which leads to `coro.end` or out of the function. Later a resume or a
    /// destroy goes on along its edge. A final suspend is never resumed.
    ///
    /// Unless `transfer` is the constant `null`, that coroutine is resumed next: in the ramp by a call before
    /// `suspended` is taken, and elsewhere by a tail call where the resume or destroy would have returned.
    Suspend {
        is_final: bool,
    },
    Unreachable,
    /// Stands for a construct that cannot be compiled, and all that follows it. It is an error if the program can
    /// reach it. Only text holds one: front ends call [`crate::Module::declare_unsupported`], so control goes on.
    Unsupported(Name),
}

/// A way from a terminator to a block, with the values of that block's parameters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub block: Block,
    pub args: Values,
}

impl Edge {
    /// The positions of a call's edges.
    pub const NORMAL: usize = 0;
    pub const UNWIND: usize = 1;
    /// The positions of a suspend's edges.
    pub const RESUME: usize = 0;
    pub const DESTROY: usize = 1;
    pub const SUSPENDED: usize = 2;

    pub fn new(block: Block, args: &[Value]) -> Self {
        Self { block, args: Values::from_slice(args) }
    }
}

impl From<Block> for Edge {
    fn from(block: Block) -> Self {
        Self::new(block, &[])
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstData {
    pub op: Op,
    pub args: Values,
    pub results: SmallVec<[Value; 2]>,
    pub edges: Vec<Edge>,
    pub loc: Loc,
}

impl InstData {
    #[inline]
    pub fn is_terminator(&self) -> bool {
        !self.edges.is_empty()
            || matches!(
                self.op,
                Op::Return | Op::Rethrow | Op::TailCall(_) | Op::Unreachable | Op::Unsupported(_)
            )
    }

    /// Whether this is a call or an intrinsic with an unwind edge.
    #[inline]
    pub fn has_handler(&self) -> bool {
        !self.edges.is_empty() && matches!(self.op, Op::Call(_) | Op::Intrinsic(_))
    }

    #[inline]
    pub fn is(&self, intrinsic: Intrinsic) -> bool {
        matches!(self.op, Op::Intrinsic(own) if own == intrinsic)
    }

    /// The operands, and then the arguments of each edge.
    #[inline]
    pub fn uses(&self) -> impl Iterator<Item = Value> + '_ {
        concat(self.args.iter(), self.edges.iter().map(|edge| edge.args.iter())).copied()
    }

    #[inline]
    pub fn uses_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        concat(self.args.iter_mut(), self.edges.iter_mut().map(|edge| edge.args.iter_mut()))
    }
}

/// The same as `first.chain(rest.flatten())`, whose extra state slows the passes' innermost loops.
#[inline]
pub(crate) fn concat<I: Iterator>(
    mut first: I,
    mut rest: impl Iterator<Item = I>,
) -> impl Iterator<Item = I::Item> {
    std::iter::from_fn(move || {
        loop {
            match first.next() {
                None => first = rest.next()?,
                item => return item,
            }
        }
    })
}
