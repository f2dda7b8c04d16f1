//! Bounds on the input, far above what real programs bring.

pub const FILE_BYTES: usize = 1 << 28;
/// Of types in types and of constants in constants. The parsers of both recurse.
pub const NESTING: u32 = 400;
pub const EXPRESSION_NESTING: u32 = 100;
pub const TYPE_BYTES: u64 = 1 << 46;
/// The scalars that one aggregate or vector value may turn into.
pub const SCALARS_IN_VALUE: u64 = 1024;
pub const INTEGER_BITS: u64 = 1024;
/// The instructions and scalars that a file may turn into, beyond one for each of its bytes.
pub const EXPANSION: usize = 1 << 21;
/// How many times over the debug metadata that is asked for may add up to the whole file.
pub const METADATA_READINGS: usize = 64;
pub const ALIGNMENT: u64 = 1 << 29;
