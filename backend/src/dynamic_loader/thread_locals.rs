//! The instances of a module's thread-locals.
//!
//! This takes the place of libgcc's `__emutls_get_address`, whose instances differ from native ones in two ways that
//! a program can see. They come from `malloc`, which may be the program's own and use a thread-local. And a key's
//! destructor frees them, while later destructors still read them. Here they come from this process's allocator, and
//! another thread frees them once the kernel says that their own is gone.
//!
//! Nothing takes a lock, which a `fork` could leave held.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

/// What a thread-local's symbol stands for, as [`crate::program`] writes it.
#[repr(C)]
pub(super) struct Record {
    size: usize,
    align: usize,
    /// One more than its index in each thread's list, or zero until it is first used.
    number: AtomicUsize,
    /// Null for zeros.
    contents: *const u8,
}

struct Instance {
    start: NonNull<u8>,
    layout: Layout,
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: `add_instance` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}

struct Thread {
    process: libc::pid_t,
    id: libc::pid_t,
    /// Only whoever has taken the thread from [`THREADS`], or has yet to put it there, touches this.
    next: *mut Thread,
    /// Only the thread itself touches these, until it is gone.
    instances: Vec<Option<Instance>>,
}

thread_local! {
    /// It has no destructor, so it is usable until the thread's last instruction.
    static OWN: Cell<*mut Thread> = const { Cell::new(ptr::null_mut()) };
}

static LAST_NUMBER: AtomicUsize = AtomicUsize::new(0);
/// A list of the threads that have instances.
static THREADS: AtomicPtr<Thread> = AtomicPtr::new(ptr::null_mut());
/// How many more threads may join the list before it is swept. Waiting for it to double keeps the work linear.
static UNTIL_SWEEP: AtomicUsize = AtomicUsize::new(0);

/// The address of this thread's instance.
///
/// # Safety
/// The record's alignment is a power of two, its size is not zero, and its contents are null or of that size.
pub(super) unsafe extern "C" fn address(record: &Record) -> *mut u8 {
    let (thread, index) = (OWN.get(), record.number.load(Ordering::Relaxed).wrapping_sub(1));
    // SAFETY: a thread's own entry outlives it, and no other thread touches its instances.
    let instances = (!thread.is_null()).then(|| unsafe { &(*thread).instances });
    if let Some(Some(instance)) = instances.and_then(|instances| instances.get(index)) {
        return instance.start.as_ptr();
    }
    // SAFETY: the caller's promise.
    unsafe { add_instance(record) }
}

/// # Safety
/// As for [`address`].
#[cold]
unsafe fn add_instance(record: &Record) -> *mut u8 {
    // SAFETY: `errno` is this thread's. Taking a thread-local's address must not change it.
    let errno = unsafe { *libc::__errno_location() };
    if record.number.load(Ordering::Relaxed) == 0 {
        let fresh = LAST_NUMBER.fetch_add(1, Ordering::Relaxed) + 1;
        // If another thread was first, its number stands.
        _ = record.number.compare_exchange(0, fresh, Ordering::Relaxed, Ordering::Relaxed);
    }
    if OWN.get().is_null() {
        OWN.set(add_thread());
    }
    let index = record.number.load(Ordering::Relaxed) - 1;
    // SAFETY: the caller's promise covers the layout and the contents, and the entry is this thread's own.
    unsafe {
        let layout = Layout::from_size_align_unchecked(record.size, record.align);
        let start = NonNull::new(alloc::alloc_zeroed(layout));
        let start = start.unwrap_or_else(|| alloc::handle_alloc_error(layout));
        if !record.contents.is_null() {
            ptr::copy_nonoverlapping(record.contents, start.as_ptr(), record.size);
        }
        let instances = &mut (*OWN.get()).instances;
        instances.resize_with(instances.len().max(index + 1), || None);
        instances[index] = Some(Instance { start, layout });
        *libc::__errno_location() = errno;
        start.as_ptr()
    }
}

fn add_thread() -> *mut Thread {
    // SAFETY: both only ask the kernel.
    let (process, id) = unsafe { (libc::getpid(), libc::gettid()) };
    let count_down = |left: usize| left.checked_sub(1);
    if UNTIL_SWEEP.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count_down).is_err() {
        UNTIL_SWEEP.store(sweep(process), Ordering::Relaxed);
    }
    let thread = Thread { process, id, next: ptr::null_mut(), instances: Vec::new() };
    let thread = Box::into_raw(Box::new(thread));
    // SAFETY: it is new.
    unsafe { push(thread) };
    thread
}

/// # Safety
/// The thread came from a box, and is not in the list.
unsafe fn push(thread: *mut Thread) {
    let link = |first| {
        // SAFETY: nobody else can reach `next` before the thread is in the list.
        unsafe { (*thread).next = first };
        Some(thread)
    };
    _ = THREADS.fetch_update(Ordering::Release, Ordering::Relaxed, link);
}

/// Frees the instances of the threads that are gone, and counts the others.
fn sweep(process: libc::pid_t) -> usize {
    let (mut thread, mut kept) = (THREADS.swap(ptr::null_mut(), Ordering::Acquire), 0);
    while !thread.is_null() {
        // SAFETY: the swap has made these entries ours, and one is freed only when its thread no longer exists.
        unsafe {
            let next = (*thread).next;
            // After a `fork`, one of the parent's threads lives on under another id.
            if (*thread).process == process && is_gone(process, (*thread).id) {
                drop(Box::from_raw(thread));
            } else {
                push(thread);
                kept += 1;
            }
            thread = next;
        }
    }
    kept
}

fn is_gone(process: libc::pid_t, thread: libc::pid_t) -> bool {
    // SAFETY: signal zero is not delivered; it only looks for the thread.
    let status = unsafe { libc::syscall(libc::SYS_tgkill, process, thread, 0) };
    status != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}
