//! Runs the programs on folly, Boost and `std::generator`. They are left out unless `scripts/test --libraries`
//! has installed those.

use std::path::{Path, PathBuf};
use std::process::Command;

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
        let (name, own) = (format!("{}::cc", program.name), prefix.clone());
        let test = move || Ok(launch(&program, &own.ok_or(format!("{PREFIX} is not set"))?)?);
        trials.push(Trial::test(name, test).with_ignored_flag(prefix.is_none()));
    }
    trials
}

fn launch(program: &Program, prefix: &Path) -> Result {
    let (clang, libraries) = (with_headers(prefix)?, program.library_flags(prefix));
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let (mut build, executable) =
        (clang.launched(&program.sources[0], &["-pthread"])?, folder.path().join("program"));
    let built = succeed(build.args(libraries).arg("-o").arg(&executable))?;
    if !built.stderr.is_empty() {
        return Err(built.stderr);
    }
    judge(program, Command::new(executable), &clang, prefix)
}

fn with_headers(prefix: &Path) -> Result<Clang> {
    let clang = Clang::v23().ok_or("the libraries need clang 23, in $COROC_CLANG23")?;
    Ok(clang.with(&["-isystem", &prefix.join("include").display().to_string()]))
}

fn run(program: &Program, output: Output, prefix: &Path) -> Result {
    let (clang, libraries) = (with_headers(prefix)?, program.library_flags(prefix));
    let inputs = program.inputs(&clang)?;
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let mut command = coroc();
    match output {
        Output::Jit => _ = command.arg("run").args(libraries).args(inputs),
        Output::Object => {
            let (_folder, object) = Arch::X86_64.build(&inputs, &[])?;
            let executable = folder.path().join("program");
            let mut link = Command::new(&clang.program);
            succeed(link.arg(object).args(libraries).args(["-pthread", "-o"]).arg(&executable))?;
            command = Arch::X86_64.start(&executable);
        }
    }
    judge(program, command, &clang, prefix)
}

fn judge(program: &Program, mut command: Command, clang: &Clang, prefix: &Path) -> Result {
    let search = std::env::join_paths([clang.library_dir()?, prefix.join("lib")]);
    command.env("LD_LIBRARY_PATH", search.map_err(|error| error.to_string())?);
    program.judge(&finish(&mut command, b"")?).map(drop)
}
