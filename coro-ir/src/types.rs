//! The scalar types.

crate::worded_enum! {
    /// The type of a value. Front ends turn aggregates, vectors and odd widths into these.
    Type {
        /// One bit. In memory it is a byte that holds 0 or 1.
        I1 = "i1",
        I8 = "i8",
        I16 = "i16",
        I32 = "i32",
        I64 = "i64",
        I128 = "i128",
        F32 = "f32",
        F64 = "f64",
        /// The x87 `long double`. Loads and stores touch ten bytes.
        F80 = "f80",
        /// IEEE binary128. It travels in a vector register, so it also carries 16-byte vectors across calls.
        F128 = "f128",
        /// A 64-bit address.
        Ptr = "ptr",
        /// What `coro.id` and `coro.save` give. It is never stored, selected or passed.
        Token = "token",
    }
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Self::Token => 0,
            Self::I1 => 1,
            Self::I8 => 8,
            Self::I16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 | Self::Ptr => 64,
            Self::F80 => 80,
            Self::I128 | Self::F128 => 128,
        }
    }

    /// The bytes that a load or a store touches.
    pub fn bytes(self) -> u64 {
        self.bits().div_ceil(8).into()
    }

    pub fn align(self) -> u64 {
        self.bytes().next_power_of_two()
    }

    pub fn is_int(self) -> bool {
        matches!(self, Self::I1 | Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::I128)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F80 | Self::F128)
    }

    pub fn int_with_bits(bits: u64) -> Option<Self> {
        Self::ALL.iter().copied().find(|ty| ty.is_int() && u64::from(ty.bits()) == bits)
    }

    /// The value with all of this type's bits set.
    pub fn mask(self) -> u128 {
        u128::MAX.checked_shr(128 - self.bits()).unwrap_or(0)
    }

    /// The bits of a value of this type, read as a signed number.
    pub fn signed(self, bits: u128) -> i128 {
        let unused = 128 - self.bits().max(1);
        ((bits << unused) as i128) >> unused
    }
}
