fn main() -> std::process::ExitCode {
    coroc::cli::main()
}
