//! The command's allocator: mimalloc, behind a few of the small blocks that each thread has freed last.
//!
//! The passes make and drop many small tables. mimalloc goes through a whole page before it reuses a block, so each table
//! would start with a cache miss. Reusing the last block first saves about 4% of a build's CPU time. Programs that `coroc run`
//! runs still get the C library's `malloc`.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr;

use mimalloc::MiMalloc;

/// The sizes of small blocks are multiples of this, and they are aligned to it.
const GRANULE: usize = 16;
const CLASSES: usize = 64;
/// For each class. A thread that ends leaves its blocks behind, and the command starts few threads.
const MAX_KEPT: usize = 64;

/// Each block starts with the address of the next.
#[derive(Clone, Copy)]
struct FreeList {
    first: *mut u8,
    length: usize,
}

const EMPTY: FreeList = FreeList { first: ptr::null_mut(), length: 0 };

thread_local! {
    // It has no destructor, so using it neither allocates nor fails.
    static FREE: [Cell<FreeList>; CLASSES] = const { [const { Cell::new(EMPTY) }; CLASSES] };
}

/// A small block's class, and the layout that all blocks of that class have.
fn class_of(layout: Layout) -> Option<(usize, Layout)> {
    let class = layout.size().wrapping_sub(1) / GRANULE;
    if class >= CLASSES || layout.align() > GRANULE {
        return None;
    }
    Some((class, Layout::from_size_align((class + 1) * GRANULE, GRANULE).ok()?))
}

pub struct Allocator;

// SAFETY: every block is mimalloc's, with the caller's layout or with its class's, which is no smaller and no less aligned. A
// block is in at most one list, and only while no caller has it.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some((class, whole)) = class_of(layout) else {
            // SAFETY: the caller's promises are passed on.
            return unsafe { MiMalloc.alloc(layout) };
        };
        FREE.with(|lists| {
            let FreeList { first, length } = lists[class].get();
            if length == 0 {
                // SAFETY: no class has the size zero.
                return unsafe { MiMalloc.alloc(whole) };
            }
            // SAFETY: `dealloc` wrote the link, and nothing has had the block since.
            lists[class].set(FreeList { first: unsafe { *first.cast() }, length: length - 1 });
            first
        })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some((class, whole)) = class_of(layout) else {
            // SAFETY: the caller's promises are passed on.
            return unsafe { MiMalloc.dealloc(block, layout) };
        };
        FREE.with(|lists| {
            let FreeList { first, length } = lists[class].get();
            if length == MAX_KEPT {
                // SAFETY: mimalloc made the block with this layout, and any thread may free it.
                return unsafe { MiMalloc.dealloc(block, whole) };
            }
            // SAFETY: the caller gives the block up, and it has the size and alignment of a pointer at least.
            unsafe { *block.cast() = first };
            lists[class].set(FreeList { first: block, length: length + 1 });
        })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a layout with the old alignment, and that `block` has the layout `old`.
        // The copy stays within both blocks, which are alive together and so apart.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            match (class_of(old), class_of(new)) {
                (None, None) => MiMalloc.realloc(block, old, size),
                (before, after) if before == after => block,
                _ => {
                    let moved = self.alloc(new);
                    if !moved.is_null() {
                        ptr::copy_nonoverlapping(block, moved, old.size().min(size));
                        self.dealloc(block, old);
                    }
                    moved
                }
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on, and a small block's layout is its class's.
        unsafe { MiMalloc.alloc_zeroed(class_of(layout).map_or(layout, |(_, whole)| whole)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test harness runs on this allocator too.
    #[test]
    fn blocks_keep_their_contents_through_every_class() {
        let mut lists: Vec<Vec<u8>> = vec![Vec::new(); 2 * MAX_KEPT];
        for size in (1..=2 * CLASSES * GRANULE).step_by(7).chain([600, 17, 16, 1]) {
            for (number, list) in (0..).zip(&mut lists) {
                list.reserve_exact(size.saturating_sub(list.len()));
                list.resize(size, number);
                list.shrink_to_fit();
            }
            assert!((0..).zip(&lists).all(|(number, list)| list.iter().all(|&it| it == number)));
            assert!(vec![0u8; size].iter().all(|&byte| byte == 0));
        }
    }

    #[test]
    fn a_freed_block_is_reused_only_where_it_is_aligned() {
        #[repr(align(64))]
        struct Line(#[expect(dead_code)] [u8; 64]);
        drop(vec![vec![0u8; 64]; MAX_KEPT]);
        let lines: Vec<_> = (0..MAX_KEPT).map(|_| Box::new(Line([0; 64]))).collect();
        assert!(lines.iter().all(|line| std::hint::black_box(&raw const **line).addr() % 64 == 0));
    }
}
