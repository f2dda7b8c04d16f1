//! Bounds on the input, far above what real programs bring.

pub const FILE_BYTES: usize = 1 << 28;
/// Of types in types and of constants in constants. The parsers of both recurse.
pub const NESTING: u32 = 400;
pub const TYPE_BYTES: u64 = 1 << 46;
/// The scalars that one aggregate or vector value may turn into.
pub const SCALARS_IN_VALUE: u64 = 1024;
pub const INTEGER_BITS: u64 = 1024;
/// How far into a global its last byte that is not zero may lie.
pub const INITIALISED_BYTES: u64 = 1 << 28;
pub const ALIGNMENT: u64 = 1 << 29;
