// The passes make many small allocations. Programs that `coroc run` runs still get the C library's `malloc`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    coroc::cli::main()
}
