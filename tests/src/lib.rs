//! What the test suites share: the binary under test, the corpus, and clang with a cache.
//!
//! tests/README.md says how to run the suites and add to them.

mod clang;
pub mod process;
mod programs;
pub mod stability;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use clang::Clang;
pub use programs::{Probe, Program};

/// A test's failure, as the text to show.
pub type Result<T = ()> = std::result::Result<T, String>;

/// The three ways in which every program has to be right, and their flags.
pub const MODES: [(&str, &[&str]); 3] =
    [("elide", &[]), ("no-elide", &["--no-elide"]), ("O0", &["-O0"])];

/// The `tests` folder.
pub fn tests_dir() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The checkout.
pub fn root_dir() -> &'static Path {
    tests_dir().parent().expect("the tests are in the checkout")
}

/// The folder of the profile that this program was built in, such as `target/debug`.
pub fn profile_dir() -> PathBuf {
    let program = std::env::current_exe().expect("a running program has a path");
    let folder = program.ancestors().skip(1).find(|folder| !folder.ends_with("deps"));
    folder.expect("a program is in a folder").to_owned()
}

/// The binary under test: `$COROC`, else the one that was built with the tests.
pub fn coroc_path() -> PathBuf {
    std::env::var_os("COROC").map_or_else(|| profile_dir().join("coroc-under-test"), PathBuf::from)
}

/// The binary under test, in the `tests` folder and free of the caller's settings.
pub fn coroc() -> Command {
    let mut command = Command::new(coroc_path());
    command.current_dir(tests_dir()).env("CLANGXX", Clang::v22().program).env_remove("NO_COLOR");
    command
}

/// What is in a folder, in order of name.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = folder.read_dir().unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<PathBuf> =
        listed.map(|entry| entry.expect("a readable folder").path()).collect();
    paths.sort();
    paths
}

/// Every file below a folder, in order of name.
pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let expand = |path: PathBuf| if path.is_dir() { files_below(&path) } else { vec![path] };
    entries(folder).into_iter().flat_map(expand).collect()
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}

pub fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))
}

/// The values of the comment lines `// key: value` or `; key: value` in a text.
pub fn headers<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| {
        let comment = line.strip_prefix("// ").or_else(|| line.strip_prefix("; "))?;
        Some(comment.strip_prefix(key)?.strip_prefix(':')?.trim())
    })
}
