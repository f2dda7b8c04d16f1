// The passes make many small allocations. Programs that `coroc run` runs still get the C library's `malloc`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The bindings leave this option of mimalloc's unnamed.
const OPTION_PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
/// One pass frees what the next allocates, so giving it back to the system at once is wasted work.
const PURGE_DELAY_MS: std::ffi::c_long = 1000;

fn main() -> std::process::ExitCode {
    // SAFETY: no other thread exists yet.
    unsafe { libmimalloc_sys::mi_option_set_default(OPTION_PURGE_DELAY, PURGE_DELAY_MS) };
    coroc::cli::main()
}
