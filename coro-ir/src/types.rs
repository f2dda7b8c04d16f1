//! The types of values.

crate::worded_enum! {
    /// The type of a value. Front ends turn aggregates and odd widths into these.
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
        /// This and the vectors are *opaque*: the IR moves and bit-casts them, and only Cranelift's instructions
        /// compute with them.
        F16 = "f16",
        I8x2 = "i8x2",
        I8x4 = "i8x4",
        I16x2 = "i16x2",
        I8x8 = "i8x8",
        I16x4 = "i16x4",
        I32x2 = "i32x2",
        F32x2 = "f32x2",
        I8x16 = "i8x16",
        I16x8 = "i16x8",
        I32x4 = "i32x4",
        I64x2 = "i64x2",
        F16x8 = "f16x8",
        F32x4 = "f32x4",
        F64x2 = "f64x2",
    }
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Self::Token => 0,
            Self::I1 => 1,
            Self::I8 => 8,
            Self::I16 | Self::F16 | Self::I8x2 => 16,
            Self::I32 | Self::F32 | Self::I8x4 | Self::I16x2 => 32,
            Self::I64 | Self::F64 | Self::Ptr => 64,
            Self::I8x8 | Self::I16x4 | Self::I32x2 | Self::F32x2 => 64,
            Self::F80 => 80,
            Self::I128 | Self::F128 | Self::I8x16 | Self::I16x8 | Self::I32x4 | Self::I64x2 => 128,
            Self::F16x8 | Self::F32x4 | Self::F64x2 => 128,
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

    pub fn is_opaque(self) -> bool {
        !(self.is_int() || self.is_float() || matches!(self, Self::Ptr | Self::Token))
    }

    /// Whether it lives in a float or vector register, and so needs a `bitcast` to become an integer.
    pub fn is_float_or_opaque(self) -> bool {
        self.is_float() || self.is_opaque()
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
