//! What is promised about a call, and about the values that it takes and gives.

bitflags::bitflags! {
    /// Promises about what a call does not do. The empty set promises nothing; two sets combine by union.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Effects: u16 {
        /// Reads no memory that the caller can see.
        const NO_READ = 1;
        /// Writes no memory that the caller can see.
        const NO_WRITE = 1 << 1;
        /// Touches only the objects that its pointer arguments point into.
        const ARG_MEMORY = 1 << 2;
        const NO_UNWIND = 1 << 3;
        /// Comes back, by returning or unwinding.
        const WILL_RETURN = 1 << 4;
        /// Does not communicate with another thread.
        const NO_SYNC = 1 << 5;
        /// Frees no memory that existed before the call.
        const NO_FREE = 1 << 6;
        /// Runs no code that it does not name, such as a callback or a coroutine.
        const NO_CALLBACK = 1 << 7;
        /// Has no undefined behaviour for any arguments, so it may run where the program did not ask for it.
        const SPECULATABLE = 1 << 8;
        /// Never returns, though it may unwind.
        const NO_RETURN = 1 << 9;
    }
}

impl Effects {
    pub const NO_MEMORY: Self = Self::NO_READ.union(Self::NO_WRITE).union(Self::ARG_MEMORY);
    /// Does its work on this thread and returns.
    pub const SIMPLE: Self = Self::NO_UNWIND
        .union(Self::WILL_RETURN)
        .union(Self::NO_SYNC)
        .union(Self::NO_FREE)
        .union(Self::NO_CALLBACK);
    /// A total function of its operands.
    pub const PURE: Self = Self::SIMPLE.union(Self::NO_MEMORY).union(Self::SPECULATABLE);

    pub fn may_read(self) -> bool {
        !self.contains(Self::NO_READ)
    }

    pub fn may_write(self) -> bool {
        !self.contains(Self::NO_WRITE)
    }

    pub fn may_unwind(self) -> bool {
        !self.contains(Self::NO_UNWIND)
    }

    /// Whether nothing is lost by dropping the operation when its results are unused.
    pub fn is_removable(self) -> bool {
        self.contains(Self::NO_WRITE | Self::NO_UNWIND | Self::WILL_RETURN)
    }
}

bitflags::bitflags! {
    /// The attributes of a parameter or result that take no number.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Guarantees: u8 {
        /// No copy of the pointer outlives the call.
        const NO_CAPTURE = 1;
        /// The callee does not write through this pointer.
        const READ_ONLY = 1 << 1;
        /// Undef or poison here is undefined behaviour.
        const NO_UNDEF = 1 << 2;
        /// Null here becomes poison.
        const NON_NULL = 1 << 3;
    }
}

/// What is promised about one parameter or result. None of it changes how the value is passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes {
    pub guarantees: Guarantees,
    /// A pointer that is not a multiple of this becomes poison. Zero promises nothing.
    pub align: u32,
    /// Fewer readable bytes than this are undefined behaviour.
    pub dereferenceable: u64,
    /// The same, unless the pointer is null.
    pub dereferenceable_or_null: u64,
}

impl Attributes {
    /// Whether breaking one of these attributes is undefined behaviour at once, and not just poison.
    pub fn imply_undefined_behaviour(&self) -> bool {
        *self != self.poison_only()
    }

    /// The attributes that stay true wherever the call is moved to.
    pub fn poison_only(&self) -> Self {
        Self {
            guarantees: self.guarantees - Guarantees::NO_UNDEF,
            align: self.align,
            ..Self::default()
        }
    }
}
