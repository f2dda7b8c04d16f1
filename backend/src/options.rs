//! What the caller can choose.

use std::path::PathBuf;

use crate::Target;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Without one, the module's own target, or else the host.
    pub target: Option<Target>,
    /// Skips Cranelift's optimiser.
    pub unoptimized: bool,
    /// How many threads compile functions; 0 is one for each core. The output does not depend on it.
    pub threads: usize,
    /// Shared libraries, each named as for `-l` or by its path.
    pub libraries: Vec<String>,
    /// Where `libraries` are looked for first.
    pub library_paths: Vec<PathBuf>,
    /// The C++ library, if not the one that the dynamic loader would find.
    pub cxx_library: Option<PathBuf>,
    /// Names and addresses that the JIT prefers to those of the runtime and the libraries.
    pub host_symbols: Vec<(String, usize)>,
    /// Whether the JIT adds its functions to `/tmp/perf-PID.map`.
    pub perf_map: bool,
    /// The C++ driver that links executables, if not the target's usual one.
    pub linker: Option<PathBuf>,
    /// Objects, archives and flags for that driver.
    pub linker_arguments: Vec<std::ffi::OsString>,
}
