//! Dropping a module gives back all that it took, and the host can replace the frame allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use coroc::Options;
use coroc::runtime::{FrameAllocator, set_allocator};

use crate::handles::nested_tasks;
use crate::{Compiled, in_own_process, poll};

/// What the process holds: bytes from `malloc`, bytes of address space, and mappings.
fn holdings() -> [usize; 3] {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let size = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        Some(usize::from_str_radix(end, 16).ok()? - usize::from_str_radix(start, 16).ok()?)
    };
    let (mapped, mappings) = (maps.lines().filter_map(size).sum(), maps.lines().count());
    drop(maps);
    // SAFETY: it only reads the allocator's counters.
    [unsafe { libc::mallinfo2() }.uordblks, mapped, mappings]
}

/// Builds, compiles, runs and drops a module. The panic makes the unwinder read its tables.
fn use_a_module() {
    let fixture = nested_tasks();
    let jit = fixture.module.finish().unwrap().jit(&Options::default(), &fixture.host).unwrap();
    let code = Compiled { jit, log: fixture.log, elides: true };
    let mut task = code.task::<i64, i64>("outer").call(-1);
    assert!(poll(&mut task).is_pending());
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| poll(&mut task))).is_err());
}

#[test]
fn compiling_and_dropping_modules_holds_memory_level() {
    let output = in_own_process(|| {
        let count = std::env::var("COROC_MODULES").map_or(200, |count| count.parse().unwrap());
        (0..20).for_each(|_| use_a_module());
        let before = holdings();
        (0..count).for_each(|_| use_a_module());
        let after = holdings();
        println!("heap, address space, mappings: {before:?}, and after {count} modules {after:?}");
        // The allocator's caches account for this much, whatever the count. One page a module would be more.
        let slack = [32 << 10, 512 << 10, 4];
        assert!((0..3).all(|at| after[at] <= before[at] + slack[at]));
    });
    println!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn the_host_can_replace_the_allocator() {
    struct Counting(AtomicUsize);
    // SAFETY: the system's allocator does the work.
    unsafe impl FrameAllocator for Counting {
        fn allocate(&self, layout: Layout) -> *mut u8 {
            self.0.fetch_add(1, Ordering::Relaxed);
            // SAFETY: no frame is empty.
            unsafe { System.alloc(layout) }
        }

        unsafe fn release(&self, frame: *mut u8, layout: Layout) {
            self.0.fetch_sub(1, Ordering::Relaxed);
            // SAFETY: the caller's promise.
            unsafe { System.dealloc(frame, layout) }
        }
    }
    static LIVE: Counting = Counting(AtomicUsize::new(0));
    let output = in_own_process(|| {
        set_allocator(&LIVE).unwrap();
        nested_tasks().run(|code| {
            let mut task = code.task::<i64, i64>("inner").call(1);
            assert!(poll(&mut task).is_pending());
            assert_eq!(LIVE.0.load(Ordering::Relaxed), 2);
            drop(task);
            assert_eq!(LIVE.0.load(Ordering::Relaxed), 0);
        });
    });
    assert!(output.status.success(), "{output:?}");
}
