//! How a function is called.

use crate::{Attributes, Type};

/// How one scalar is passed, where its type does not say it all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Abi {
    #[default]
    Plain,
    ZeroExtend,
    SignExtend,
    /// The pointer to a result in memory.
    StructReturn,
    /// Cranelift's pointer to a virtual machine's context.
    VmContext,
    /// A pointer to bytes of which the callee gets its own copy.
    ByValue {
        size: u64,
        align: u32,
    },
    /// The first of `len` scalars that were one aggregate, as in AArch64's `[2 x i64]`. They go all in
    /// registers or all in memory, where they lie side by side at this alignment.
    Group {
        len: u8,
        align: u8,
        /// Each is an `f32` that carries a 16-bit float in its low half, and in memory takes only those two bytes.
        halves: bool,
    },
}

impl Abi {
    /// Whether a member of the group that this opens takes two bytes in memory.
    pub fn packs_as_half(self, member: Type) -> bool {
        matches!(self, Self::Group { halves: true, .. }) && member == Type::F32
    }
}

/// A parameter or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    pub ty: Type,
    pub abi: Abi,
    pub attributes: Attributes,
}

impl From<Type> for Param {
    fn from(ty: Type) -> Self {
        Self { ty, abi: Abi::Plain, attributes: Attributes::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Convention {
    /// The target's C convention.
    #[default]
    C,
    /// Takes one pointer, returns nothing, and may end in a `tailcall`. Its address is callable as the C
    /// function `void(void *)`, and a call with this convention may reach any C function of that type.
    Tail,
    /// Cranelift assigns the registers, as it does for a signature of these types in its own IR.
    Cranelift(CallConv),
}

crate::worded_enum! {
    /// Cranelift's calling conventions, by its names for them.
    CallConv {
        Fast = "fast", Tail = "tail", SystemV = "system_v", WindowsFastcall = "windows_fastcall",
        AppleAarch64 = "apple_aarch64", Probestack = "probestack", Winch = "winch", PreserveAll = "preserve_all",
    }
}

/// The signature of a function, or of one call. A call's lists every argument, variadic ones included.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    pub params: Vec<Param>,
    pub results: Vec<Param>,
    /// For a variadic function or call, how many parameters come before the `...`.
    pub fixed: Option<u32>,
    pub convention: Convention,
}

impl Signature {
    pub fn new(params: &[Type], results: &[Type]) -> Self {
        let plain = |types: &[Type]| types.iter().map(|&ty| ty.into()).collect();
        Self { params: plain(params), results: plain(results), ..Self::default() }
    }

    /// The signature of the two functions in a frame's header.
    pub fn tail() -> Self {
        Self { convention: Convention::Tail, ..Self::new(&[Type::Ptr], &[]) }
    }

    /// Whether both pass the same values in the same way. C allows a call that does not match its callee.
    pub fn passes_like(&self, other: &Self) -> bool {
        fn same(a: &[Param], b: &[Param]) -> bool {
            let in_memory =
                |param: &Param| matches!(param.abi, Abi::ByValue { .. }).then_some(param.abi);
            a.len() == b.len()
                && a.iter().zip(b).all(|(a, b)| a.ty == b.ty && in_memory(a) == in_memory(b))
        }
        self.fixed == other.fixed
            && same(&self.params, &other.params)
            && same(&self.results, &other.results)
    }
}
