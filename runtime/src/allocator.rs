//! Memory for the frames that are not elided.
//!
//! Each thread keeps a bounded list of spare blocks for each size. A block is a whole allocation of the
//! global allocator, so it does not matter which thread's list it ends up in.
//!
//! Objects link a pool with the same limits, written in coroc's IR. `backend/src/object/runtime.rs` says why.

use std::alloc::Layout;
use std::cell::Cell;
use std::sync::OnceLock;
use std::{fmt, ptr};

/// The step between the pooled sizes, and the alignment of every pooled block.
const GRAIN: usize = 16;
/// How many sizes are pooled. Larger frames come straight from the global allocator.
const SIZE_CLASSES: usize = 128;
/// The most that one thread keeps in its lists.
const SPARE_BYTES: usize = 1 << 20;

/// A source of memory for frames, in place of the pool.
///
/// # Safety
/// `allocate` gives null, or memory that fits the layout and is not used otherwise until it is released.
pub unsafe trait FrameAllocator: Sync {
    /// Gives memory for one frame. Null ends the run.
    fn allocate(&self, layout: Layout) -> *mut u8;

    /// Takes a frame back, perhaps on another thread than the one that made it.
    ///
    /// # Safety
    /// `frame` came from `allocate` with this layout, and is not used again.
    unsafe fn release(&self, frame: *mut u8, layout: Layout);
}

/// The allocator can no longer be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllocatorInUse;

impl fmt::Display for AllocatorInUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the frame allocator has already been set or used")
    }
}

impl std::error::Error for AllocatorInUse {}

/// The host's allocator, or `None` for the pool. Allocating the first frame fixes the choice.
static HOST_ALLOCATOR: OnceLock<Option<&'static dyn FrameAllocator>> = OnceLock::new();

/// Replaces the pool for the whole process. It has to come before the first frame is allocated.
pub fn set_allocator(allocator: &'static dyn FrameAllocator) -> Result<(), AllocatorInUse> {
    HOST_ALLOCATOR.set(Some(allocator)).map_err(|_| AllocatorInUse)
}

/// What one thread has asked of the frame allocator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocations {
    /// The frames that it has allocated.
    pub allocated: u64,
    /// The frames that it has freed.
    pub freed: u64,
    /// The total size of the frames that it has allocated.
    pub bytes: u64,
}

/// What this thread has asked of the frame allocator so far.
pub fn allocations() -> Allocations {
    POOL.with(|pool| Allocations {
        allocated: pool.allocated.get(),
        freed: pool.freed.get(),
        bytes: pool.bytes.get(),
    })
}

struct Pool {
    /// Each spare block starts with the address of the next.
    spare: [Cell<*mut u8>; SIZE_CLASSES],
    /// How many more bytes may be kept. It is zero unless [`Drain`] is going to run.
    room: Cell<usize>,
    is_open: Cell<bool>,
    allocated: Cell<u64>,
    freed: Cell<u64>,
    bytes: Cell<u64>,
}

/// Empties the pool when its thread ends. The pool itself has no destructor, so that it is cheap to
/// reach, and usable by the destructors that run after this one.
struct Drain;

thread_local! {
    static POOL: Pool = const {
        Pool {
            spare: [const { Cell::new(ptr::null_mut()) }; SIZE_CLASSES],
            room: Cell::new(0),
            is_open: Cell::new(false),
            allocated: Cell::new(0),
            freed: Cell::new(0),
            bytes: Cell::new(0),
        }
    };
    static DRAIN: Drain = const { Drain };
}

impl Pool {
    #[inline]
    fn take(&self, class: usize) -> Option<*mut u8> {
        let block = ptr::NonNull::new(self.spare[class].get())?.as_ptr();
        // SAFETY: `keep` wrote the link, and a spare block is the pool's alone.
        self.spare[class].set(unsafe { block.cast::<*mut u8>().read() });
        self.room.set(self.room.get() + class_size(class));
        Some(block)
    }

    /// # Safety
    /// `block` is of this class, and is not used again.
    #[inline]
    unsafe fn keep(&self, class: usize, block: *mut u8) -> bool {
        let Some(room) = self.room.get().checked_sub(class_size(class)) else { return false };
        self.room.set(room);
        // SAFETY: the smallest block has room for an address.
        unsafe { block.cast::<*mut u8>().write(self.spare[class].replace(block)) };
        true
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        POOL.with(|pool| {
            for class in 0..SIZE_CLASSES {
                while let Some(block) = pool.take(class) {
                    // SAFETY: every block of a class was allocated with this layout.
                    unsafe { std::alloc::dealloc(block, block_layout(class_size(class), GRAIN)) };
                }
            }
            pool.room.set(0);
        });
    }
}

#[inline]
fn class_of(size: usize, align: usize) -> Option<usize> {
    let class = size.wrapping_sub(1) / GRAIN;
    (class < SIZE_CLASSES && align <= GRAIN).then_some(class)
}

#[inline]
fn class_size(class: usize) -> usize {
    (class + 1) * GRAIN
}

fn exact_layout(size: usize, align: usize) -> Layout {
    Layout::from_size_align(size.max(1), align.max(1)).unwrap_or_else(|_| {
        crate::fail(format_args!("no frame can have {size} bytes aligned to {align}"))
    })
}

fn block_layout(size: usize, align: usize) -> Layout {
    match class_of(size, align) {
        Some(class) => exact_layout(class_size(class), GRAIN),
        None => exact_layout(size, align),
    }
}

/// Gives memory for a frame, or ends the run.
pub extern "C" fn coro_alloc(size: u64, align: u64) -> *mut u8 {
    let spare = POOL.with(|pool| {
        pool.allocated.set(pool.allocated.get() + 1);
        pool.bytes.set(pool.bytes.get().wrapping_add(size));
        pool.take(class_of(size as usize, align as usize)?)
    });
    spare.unwrap_or_else(|| allocate_fresh(size as usize, align as usize))
}

#[cold]
fn allocate_fresh(size: usize, align: usize) -> *mut u8 {
    let frame = match HOST_ALLOCATOR.get_or_init(|| None) {
        Some(host) => host.allocate(exact_layout(size, align)),
        // SAFETY: the layout's size is not zero.
        None => unsafe { std::alloc::alloc(block_layout(size, align)) },
    };
    if frame.is_null() {
        crate::fail(format_args!("out of memory for a frame of {size} bytes"));
    }
    frame
}

/// Takes a frame back, on any thread. Null is ignored.
///
/// # Safety
/// `frame` came from [`coro_alloc`] with this size and alignment, and is not used again.
pub unsafe extern "C" fn coro_free(frame: *mut u8, size: u64, align: u64) {
    if frame.is_null() {
        return;
    }
    let (size, align) = (size as usize, align as usize);
    let kept = POOL.with(|pool| {
        pool.freed.set(pool.freed.get() + 1);
        // SAFETY: the same size and alignment give the class that the block was made for.
        class_of(size, align).is_some_and(|class| unsafe { pool.keep(class, frame) })
    });
    if !kept {
        // SAFETY: the caller's promise.
        unsafe { release(frame, size, align) };
    }
}

/// # Safety
/// As for [`coro_free`].
#[cold]
unsafe fn release(frame: *mut u8, size: usize, align: usize) {
    if let Some(Some(host)) = HOST_ALLOCATOR.get() {
        // SAFETY: the choice of allocator was settled before this frame was made.
        return unsafe { host.release(frame, exact_layout(size, align)) };
    }
    POOL.with(|pool| {
        if !pool.is_open.replace(true) && DRAIN.try_with(|_| ()).is_ok() {
            pool.room.set(SPARE_BYTES);
        }
    });
    // SAFETY: `allocate_fresh` used the same layout.
    unsafe { std::alloc::dealloc(frame, block_layout(size, align)) };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free(frame: *mut u8, size: u64, align: u64) {
        // SAFETY: each test frees its own frames, once.
        unsafe { coro_free(frame, size, align) };
    }

    #[test]
    fn a_freed_block_serves_the_next_frame_of_its_class() {
        free(coro_alloc(40, 8), 40, 8);
        let first = coro_alloc(40, 8);
        free(first, 40, 8);
        assert_eq!(POOL.with(|pool| pool.spare[2].get()), first);
        assert_ne!(coro_alloc(49, 8), first);
        assert_eq!(coro_alloc(48, 16), first);
        assert_eq!(allocations(), Allocations { allocated: 4, freed: 2, bytes: 177 });
    }

    #[test]
    fn alignment_holds() {
        for align in [1, 8, 16, 64, 4096] {
            for size in [0, 1, 100, 2048, 2049] {
                let frame = coro_alloc(size, align);
                assert_eq!(frame.addr() as u64 % align, 0);
                free(frame, size, align);
            }
        }
    }

    #[test]
    fn a_thread_that_only_frees_keeps_a_bounded_amount() {
        let frames: Vec<usize> = (0..5000).map(|_| coro_alloc(1024, 8) as usize).collect();
        let kept = std::thread::spawn(|| {
            for frame in frames {
                free(frame as *mut u8, 1024, 8);
            }
            POOL.with(|pool| {
                let kept: Vec<_> = std::iter::from_fn(|| pool.take(63)).collect();
                for &frame in &kept {
                    free(frame, 1024, 8);
                }
                kept.len()
            })
        });
        assert_eq!(kept.join().unwrap(), SPARE_BYTES / 1024);
    }
}
