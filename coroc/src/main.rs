// The passes make many small allocations. Programs that `coroc run` runs still get the C library's `malloc`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The bindings leave this option of mimalloc's unnamed.
const PURGE_DELAY_MS: libmimalloc_sys::mi_option_t = 15;

fn main() -> std::process::ExitCode {
    // One pass frees what the next allocates, so giving it back to the system at once is wasted work.
    // SAFETY: no other thread exists yet.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY_MS, 1000) };
    coroc::cli::main()
}
