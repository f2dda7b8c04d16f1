//! The runtime of code compiled by the coroc coroutine compiler.
//!
//! This crate is a part of `coroc`, which holds the stable interface.

mod allocator;
mod check;
mod handle;
mod print;
#[cfg(target_os = "linux")]
mod stack_maps;
mod stats;

pub use allocator::{
    Allocations, AllocatorInUse, FrameAllocator, allocations, coro_alloc, coro_free, set_allocator,
};
pub use handle::{Generator, Task};
#[cfg(target_os = "linux")]
pub use stack_maps::{Registration, stack_roots};
pub use stats::{SiteCount, Tally, site_counts};

/// A word of a function's frame that the collector has to see during one call.
#[derive(Clone, Copy, Debug)]
pub struct StackRoot {
    /// From the stack pointer.
    pub offset: u32,
    /// Whether it holds the handle of a routine that the function owns, and not a reference.
    pub is_routine: bool,
}

/// The name and address of each function that generated code may call.
pub fn symbols() -> impl Iterator<Item = (&'static str, *const u8)> {
    [
        ("coro_alloc", coro_alloc as *const u8),
        ("coro_free", coro_free as *const u8),
        ("coro_print_i32", print::print_i32 as *const u8),
        ("coro_print_i64", print::print_i64 as *const u8),
        ("coro_print_f64", print::print_f64 as *const u8),
        ("coro_print_str", print::print_str as *const u8),
        ("coro_stats_site", stats::set_site as *const u8),
        ("coro_stats_frame", stats::count_frame as *const u8),
        ("coro_check_place", check::check_place as *const u8),
        ("coro_check_end", check::check_end as *const u8),
    ]
    .into_iter()
}

/// Ends the run. What the program has printed comes out first.
fn fail(message: std::fmt::Arguments) -> ! {
    // SAFETY: null asks for every open stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    eprintln!("error: {message}");
    std::process::abort()
}
