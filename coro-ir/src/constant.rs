//! Values that no instruction defines.

use crate::{Slot, Symbol};

/// A value that is the same throughout one activation, and so is usable anywhere in a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Const {
    /// The bits of an integer, float or address, zero-extended. Zero is also `null` and the token `none`.
    Bits(u128),
    /// Any bits, perhaps different at each use.
    Undef,
    /// Like `Undef`, but it spreads to whatever is computed from it.
    Poison,
    /// A symbol's address plus an offset. For a thread-local it is only an operand of `tls.addr`.
    Symbol(Symbol, i64),
    /// A slot's address plus an offset.
    Slot(Slot, i64),
}

impl Const {
    pub const ZERO: Self = Self::Bits(0);
}
