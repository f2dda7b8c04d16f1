//! One value of the running program.

use coro_ir::Type;

/// Undef is tracked bit by bit, so that a bit-field can be set in a word that nobody has written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scalar {
    /// Zero-extended, and zero wherever `undef` is set.
    pub bits: u128,
    pub undef: u128,
    /// If set, so is every bit of `undef`.
    pub poison: bool,
    /// The promise under which a running call was handed this pointer, or zero.
    pub loan: u32,
}

impl Scalar {
    pub const ZERO: Self = Self { bits: 0, undef: 0, poison: false, loan: 0 };

    pub fn new(bits: impl Into<u128>) -> Self {
        Self { bits: bits.into(), ..Self::ZERO }
    }

    /// A number, wrapped to a type.
    pub fn signed(ty: Type, number: impl Into<i128>) -> Self {
        Self::new(number.into() as u128 & ty.mask())
    }

    pub fn partial(ty: Type, bits: u128, undef: u128) -> Self {
        let mask = ty.mask();
        Self { bits: bits & !undef & mask, undef: undef & mask, ..Self::ZERO }
    }

    pub fn undef(ty: Type) -> Self {
        Self { undef: ty.mask(), ..Self::ZERO }
    }

    pub fn poison(ty: Type) -> Self {
        Self { poison: true, ..Self::undef(ty) }
    }

    pub fn is_defined(self) -> bool {
        self.undef == 0
    }

    /// The low bits, as an address or a length.
    pub fn word(self) -> u64 {
        self.bits as u64
    }

    /// This pointer, moved.
    pub fn offset(self, bytes: i64) -> Self {
        if !self.is_defined() {
            return Self { poison: self.poison, ..Self::undef(Type::Ptr) };
        }
        Self { bits: self.word().wrapping_add_signed(bytes).into(), ..self }
    }

    /// What is wrong with a value that is not defined.
    pub fn defect(self) -> &'static str {
        if self.poison { "poison" } else { "uninitialised" }
    }
}
