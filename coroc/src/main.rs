mod allocator;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

/// The bindings leave this option of mimalloc's unnamed.
const PURGE_DELAY_MS: libmimalloc_sys::mi_option_t = 15;
const NEVER: std::ffi::c_long = -1;

fn main() -> std::process::ExitCode {
    // One pass frees what the next allocates, so giving it back to the system is wasted work, and at exit too.
    // SAFETY: no other thread exists yet.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY_MS, NEVER) };
    coroc::cli::main()
}
