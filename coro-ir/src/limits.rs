//! The largest things that a module may hold.

/// The bytes of one `.coro` file.
pub const TEXT_SIZE: usize = 256 << 20;
/// The bytes of one slot, frame or `byval` argument.
pub const SLOT_SIZE: u64 = 1 << 30;
/// The bytes of one global.
pub const GLOBAL_SIZE: u64 = 1 << 30;
/// The bytes that the globals of one `.coro` file spell out, apart from each one's last zeros.
pub const INITIALIZED_SIZE: u64 = 256 << 20;
/// The alignment of anything.
pub const ALIGN: u64 = 1 << 16;
/// The results that one call of a `.coro` file may leave without names. Each takes memory but no text.
pub const UNNAMED_RESULTS: usize = 16;
