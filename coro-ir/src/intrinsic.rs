//! The one table of intrinsics: their names, signatures and effects.

use crate::{Effects, Type};

/// What an intrinsic takes or gives at one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Is(Type),
    /// An integer, a float or any storable value: of one type at every such position.
    Int,
    Float,
    Any,
    /// A pointer that is not kept, and that is read or written. Undef here is undefined behaviour.
    Read,
    Written,
    /// The same, but a length of zero touches nothing, and then any pointer will do.
    MaybeRead,
    MaybeWritten,
    /// A pointer that only names its object, which is neither kept nor touched.
    Named,
    /// The handle of a live coroutine, whose code may do anything. Undef here is undefined behaviour.
    Handle,
    /// An `i1` for which undef is undefined behaviour.
    Fact,
    /// An `i64` constant.
    Immediate,
    /// The address of a symbol, as a constant.
    Symbol,
}

impl Operand {
    /// The type, unless it is up to the instruction.
    pub fn ty(self) -> Option<Type> {
        match self {
            Self::Int | Self::Float | Self::Any => None,
            Self::Is(ty) => Some(ty),
            Self::Fact => Some(Type::I1),
            Self::Immediate => Some(Type::I64),
            _ => Some(Type::Ptr),
        }
    }

    pub fn is_noundef(self) -> bool {
        matches!(self, Self::Read | Self::Written | Self::Handle | Self::Fact)
    }

    pub fn is_nocapture(self) -> bool {
        self.is_read() || self.is_written() || self == Self::Named
    }

    pub fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::MaybeRead)
    }

    /// Whether the pointee may be written, and perhaps read first.
    pub fn is_written(self) -> bool {
        matches!(self, Self::Written | Self::MaybeWritten)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct IntrinsicInfo {
    pub params: &'static [Operand],
    pub results: &'static [Operand],
    pub effects: Effects,
}

const PURE: Effects = Effects::PURE;
/// Has no effect, but is tied to its place: it is not merged or moved.
const PINNED: Effects = Effects::SIMPLE.union(Effects::NO_MEMORY);
const TOUCHES_ARGS: Effects = Effects::SIMPLE.union(Effects::ARG_MEMORY);
const READS_ARGS: Effects = TOUCHES_ARGS.union(Effects::NO_WRITE);
const WRITES_ARGS: Effects = TOUCHES_ARGS.union(Effects::NO_READ);
/// Orders every access to memory that others can reach.
const BARRIER: Effects = Effects::NO_UNWIND.union(Effects::WILL_RETURN);
const ANYTHING: Effects = Effects::empty();

macro_rules! intrinsics {
    ($($(#[$meta:meta])* $variant:ident = $word:literal ($($param:expr),*) -> ($($result:expr),*) $effects:expr;)*) => {
        crate::worded_enum! { Intrinsic { $($(#[$meta])* $variant = $word,)* } }

        impl Intrinsic {
            pub fn info(self) -> &'static IntrinsicInfo {
                use {Operand::*, Type::*};
                match self {$(
                    Self::$variant => &const {
                        IntrinsicInfo { params: &[$($param),*], results: &[$($result),*], effects: $effects }
                    },
                )*}
            }
        }
    };
}

intrinsics! {
    /// Takes the promise's slot, or null. A coroutine's own is the one that its `coro.begin` takes.
    CoroId = "coro.id" (Is(Ptr)) -> (Is(Token)) READS_ARGS;
    /// Whether this instance has to find memory for its frame.
    CoroAlloc = "coro.alloc" (Is(Token)) -> (Is(I1)) PINNED;
    CoroSize = "coro.size" () -> (Is(I64)) PURE;
    CoroAlign = "coro.align" () -> (Is(I64)) PURE;
    /// Makes the frame in the given memory, or in the caller's storage, and gives the handle.
    CoroBegin = "coro.begin" (Is(Token), Is(Ptr)) -> (Is(Ptr)) TOUCHES_ARGS;
    /// From here on others may resume or destroy the coroutine, as if at the one suspend that takes the token.
    /// Control may instead go back to the body, and the suspend is then called off.
    CoroSave = "coro.save" () -> (Is(Token)) BARRIER;
    /// Ends the frame's use, and gives the memory to release: what `coro.begin` took, or null for storage.
    CoroFree = "coro.free" (Is(Token), Is(Ptr)) -> (Is(Ptr)) BARRIER;
    /// Returns from a resume or destroy. The ramp goes on.
    CoroEnd = "coro.end" () -> () BARRIER;
    /// The storage that the caller brought, or null.
    CoroStorage = "coro.storage" () -> (Is(Ptr)) PINNED;
    /// Whether the call that made the coroutine is running this, and not a resume or destroy.
    CoroInRamp = "coro.in_ramp" () -> (Is(I1)) PINNED;
    CoroResume = "coro.resume" (Handle) -> () ANYTHING;
    CoroDestroy = "coro.destroy" (Handle) -> () ANYTHING;
    /// Whether the coroutine is at a final suspend.
    CoroDone = "coro.done" (Read) -> (Is(I1)) READS_ARGS;
    /// From a handle and the promise's alignment to the promise.
    CoroPromise = "coro.promise" (Is(Ptr), Immediate) -> (Is(Ptr)) PURE;
    /// From a promise and its alignment to the handle.
    CoroFromPromise = "coro.from_promise" (Is(Ptr), Immediate) -> (Is(Ptr)) PURE;
    /// A handle whose resume and destroy do nothing.
    CoroNoop = "coro.noop" () -> (Is(Ptr)) PURE;
    /// The resume (0) or destroy (1) function of a handle.
    CoroSubfnAddr = "coro.subfn.addr" (Read, Immediate) -> (Is(Ptr)) READS_ARGS;
    /// Promises that nothing touches this coroutine's frame again.
    CoroDead = "coro.dead" (Named) -> () TOUCHES_ARGS;
    /// The size of the storage that this coroutine's frame needs.
    CoroSizeOf = "coro.size_of" (Symbol) -> (Is(I64)) PURE;
    CoroAlignOf = "coro.align_of" (Symbol) -> (Is(I64)) PURE;
    /// Gives back its pointer, and records that it is a frame of this split coroutine.
    CoroFrame = "coro.frame" (Is(Ptr), Symbol) -> (Is(Ptr)) PURE;

    /// The slot becomes usable, with undefined contents. A slot with no start is usable throughout.
    LifetimeStart = "lifetime.start" (Named) -> () WRITES_ARGS;
    /// The slot is unusable until its next start. Ending it twice is fine.
    LifetimeEnd = "lifetime.end" (Named) -> () WRITES_ARGS;
    /// `destination, source, length`. They are the same bytes or do not overlap.
    Memcpy = "memcpy" (MaybeWritten, MaybeRead, Is(I64)) -> () TOUCHES_ARGS;
    Memmove = "memmove" (MaybeWritten, MaybeRead, Is(I64)) -> () TOUCHES_ARGS;
    Memset = "memset" (MaybeWritten, Is(I8), Is(I64)) -> () WRITES_ARGS;
    /// `address, mask, fallback`: loads only if the mask is set.
    MaskedLoad = "masked.load" (MaybeRead, Is(I1), Any) -> (Any) READS_ARGS;
    /// `value, address, mask`: stores only if the mask is set.
    MaskedStore = "masked.store" (Any, MaybeWritten, Is(I1)) -> () WRITES_ARGS;
    /// Makes the object count as read and written by unknown code here. It brackets a volatile `memset` or `memcpy`.
    Observe = "observe" (Is(Ptr)) -> () BARRIER;
    /// This thread's instance of a thread-local.
    TlsAddr = "tls.addr" (Symbol) -> (Is(Ptr)) PINNED;
    /// `size, alignment`: memory that lasts until the function exits or `stack.restore` releases it.
    StackAlloc = "stack.alloc" (Is(I64), Immediate) -> (Is(Ptr)) TOUCHES_ARGS;
    StackSave = "stack.save" () -> (Is(Ptr)) TOUCHES_ARGS;
    StackRestore = "stack.restore" (Is(Ptr)) -> () BARRIER;
    /// Fills in the target's `va_list`.
    VaStart = "va.start" (Written) -> () WRITES_ARGS;
    /// The selector that landing pads give for this `type_info`. It is the same throughout the module.
    EhTypeId = "eh.typeid" (Symbol) -> (Is(I32)) PURE;
    /// False here is undefined behaviour.
    Assume = "assume" (Fact) -> () PINNED;
    /// Gives undef or poison some fixed value.
    Freeze = "freeze" (Any) -> (Any) PURE;
    Trap = "trap" () -> () Effects::NO_UNWIND.union(Effects::NO_RETURN).union(Effects::NO_CALLBACK);
    /// Stops in a debugger, and may go on.
    DebugTrap = "debugtrap" () -> () Effects::NO_UNWIND;
    /// A hint that this is a spin loop.
    Pause = "pause" () -> () BARRIER;
    /// A count that rises with time: `rdtsc` on x86-64, and `cntvct_el0` on AArch64.
    CycleCounter = "cycle_counter" () -> (Is(I64)) BARRIER;
    /// How far that count rises in a second.
    Aarch64Cntfrq = "aarch64.cntfrq" () -> (Is(I64)) BARRIER;
    /// That count, and the number that the system has given the processor.
    X86Rdtscp = "x86.rdtscp" () -> (Is(I64), Is(I32)) BARRIER;
    /// From `eax, ecx` to `eax, ebx, ecx, edx`.
    X86Cpuid = "x86.cpuid" (Is(I32), Is(I32)) -> (Is(I32), Is(I32), Is(I32), Is(I32)) BARRIER;
    /// The extended control register of this number.
    X86Xgetbv = "x86.xgetbv" (Is(I32)) -> (Is(I64)) BARRIER;

    /// Zero gives the width, here and in `cttz`.
    Ctlz = "ctlz" (Int) -> (Int) PURE;
    Cttz = "cttz" (Int) -> (Int) PURE;
    Ctpop = "ctpop" (Int) -> (Int) PURE;
    Bswap = "bswap" (Int) -> (Int) PURE;
    BitReverse = "bitreverse" (Int) -> (Int) PURE;
    /// `value, amount`, modulo the width.
    Rotl = "rotl" (Int, Int) -> (Int) PURE;
    SMin = "smin" (Int, Int) -> (Int) PURE;
    SMax = "smax" (Int, Int) -> (Int) PURE;
    UMin = "umin" (Int, Int) -> (Int) PURE;
    UMax = "umax" (Int, Int) -> (Int) PURE;
    /// The wrapped result, and whether it overflowed.
    SAddOverflow = "sadd.overflow" (Int, Int) -> (Int, Is(I1)) PURE;
    UAddOverflow = "uadd.overflow" (Int, Int) -> (Int, Is(I1)) PURE;
    SSubOverflow = "ssub.overflow" (Int, Int) -> (Int, Is(I1)) PURE;
    USubOverflow = "usub.overflow" (Int, Int) -> (Int, Is(I1)) PURE;
    SMulOverflow = "smul.overflow" (Int, Int) -> (Int, Is(I1)) PURE;
    UMulOverflow = "umul.overflow" (Int, Int) -> (Int, Is(I1)) PURE;
    FNeg = "fneg" (Float) -> (Float) PURE;
    FAbs = "fabs" (Float) -> (Float) PURE;
    CopySign = "copysign" (Float, Float) -> (Float) PURE;
    Sqrt = "sqrt" (Float) -> (Float) PURE;
    Floor = "floor" (Float) -> (Float) PURE;
    Ceil = "ceil" (Float) -> (Float) PURE;
    FTrunc = "ftrunc" (Float) -> (Float) PURE;
}

impl Intrinsic {
    /// Whether this is a coroutine operation. Cleanup leaves none.
    pub fn is_coroutine_operation(self) -> bool {
        self <= Self::CoroFrame
    }

    /// Whether this speaks of the coroutine that it stands in, so that no plain function may use it.
    pub fn needs_coroutine(self) -> bool {
        self <= Self::CoroInRamp
    }

    /// Whether this asks the processor for its counter or its features.
    pub fn is_processor_query(self) -> bool {
        (Self::CycleCounter..=Self::X86Xgetbv).contains(&self)
    }

    /// Whether two of these may give different results from the same operands and memory.
    pub fn has_identity(self) -> bool {
        matches!(self, Self::CoroId | Self::CoroAlloc | Self::CoroInRamp)
    }
}
