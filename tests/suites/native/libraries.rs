//! Runs the programs on folly, Boost and `std::generator`. They are left out unless `scripts/test --libraries`
//! has installed those.

use std::path::{Path, PathBuf};

use coro_tests::process::{finish, succeed};
use coro_tests::{Clang, Program, Result, coroc};
use libtest_mimic::Trial;

use crate::ways::{Arch, Output, Way};

/// Names the prefix that holds the libraries' `include` and `lib`.
const PREFIX: &str = "COROC_LIBRARIES";

pub fn trials() -> Vec<Trial> {
    let prefix = std::env::var_os(PREFIX).map(PathBuf::from);
    let mut trials = Vec::new();
    for program in Program::in_folder("libraries") {
        for output in [Output::Jit, Output::Object] {
            let (name, program, own) = (program.name.clone(), program.clone(), prefix.clone());
            let test = move || run(&program, output, &own.ok_or(format!("{PREFIX} is not set"))?);
            let trial = Way { arch: Arch::X86_64, output }.trial(&name, test);
            trials.push(trial.with_ignored_flag(prefix.is_none()));
        }
    }
    trials
}

fn run(program: &Program, output: Output, prefix: &Path) -> Result {
    let clang = Clang::v23().ok_or("the libraries need clang 23, in $COROC_CLANG23")?;
    let clang = clang.with(&["-isystem", &prefix.join("include").display().to_string()]);
    let names = program.header("libraries").unwrap_or_default().split_whitespace();
    let mut libraries = vec![format!("-L{}", prefix.join("lib").display())];
    libraries.extend(names.map(|name| format!("-l{name}")));

    let inputs = program.inputs(&clang)?;
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let mut command = coroc();
    match output {
        Output::Jit => _ = command.arg("run").args(libraries).args(inputs),
        Output::Object => {
            let (_folder, object) = Arch::X86_64.build(&inputs, &[])?;
            let executable = folder.path().join("program");
            let mut link = std::process::Command::new(&clang.program);
            succeed(link.arg(object).args(libraries).args(["-pthread", "-o"]).arg(&executable))?;
            command = Arch::X86_64.start(&executable);
        }
    }
    let search = std::env::join_paths([clang.library_dir()?, prefix.join("lib")]);
    command.env("LD_LIBRARY_PATH", search.map_err(|error| error.to_string())?);
    program.judge(&finish(&mut command, b"")?).map(drop)
}
