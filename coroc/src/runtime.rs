//! What compiled code calls at run time: above all, the allocator of the frames that are not elided.
//!
//! By default each thread keeps a pool of spare frames for each size. A frame may be freed on any thread.

pub use coro_runtime::{
    Allocations, AllocatorInUse, FrameAllocator, allocations, set_allocator, symbols,
};
