//! How to run a program for each target and each kind of output.

use std::path::{Path, PathBuf};
use std::process::Command;

use coro_tests::process::{Finished, finish, succeed};
use coro_tests::{Clang, Result, coroc, has_extension, tests_dir};
use libtest_mimic::Trial;
use tempfile::TempDir;

/// Names coroc built for AArch64. `scripts/test` sets it.
const AARCH64_COROC: &str = "COROC_AARCH64";

#[derive(Clone, Copy, PartialEq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Jit,
    Object,
}

#[derive(Clone, Copy)]
pub struct Way {
    pub arch: Arch,
    pub output: Output,
}

impl Arch {
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn triple(self) -> String {
        format!("{}-linux-gnu", self.name())
    }

    pub fn clang(self) -> Clang {
        match self {
            Self::X86_64 => Clang::v22(),
            Self::Aarch64 => Clang::v22().with(&["--target=aarch64-linux-gnu"]),
        }
    }

    /// One of the target's GNU tools, such as `g++`.
    pub fn tool(self, name: &str) -> Command {
        Command::new(format!("{}-{name}", self.triple()))
    }

    /// Runs a program of this target.
    pub fn start(self, program: &Path) -> Command {
        let mut command =
            Command::new(if self == Self::X86_64 { program } else { "qemu-aarch64".as_ref() });
        if self == Self::Aarch64 {
            command.args(["-L", "/usr/aarch64-linux-gnu"]).arg(program);
        }
        command.current_dir(tests_dir());
        command
    }

    /// Runs `coroc build` into a temporary folder.
    pub fn build(self, inputs: &[PathBuf], flags: &[&str]) -> Result<(TempDir, PathBuf)> {
        let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
        let output = folder.path().join("built");
        let mut command = coroc();
        command.args(["build", "--target", &self.triple()]).args(flags).args(inputs);
        succeed(command.arg("-o").arg(&output))?;
        Ok((folder, output))
    }
}

impl Way {
    pub const ALL: [Self; 4] = [
        Self { arch: Arch::X86_64, output: Output::Jit },
        Self { arch: Arch::X86_64, output: Output::Object },
        Self { arch: Arch::Aarch64, output: Output::Jit },
        Self { arch: Arch::Aarch64, output: Output::Object },
    ];

    pub fn trial(self, name: &str, test: impl FnOnce() -> Result + Send + 'static) -> Trial {
        let output = if self.output == Output::Jit { "jit" } else { "object" };
        let lacks_coroc = (self.arch, self.output) == (Arch::Aarch64, Output::Jit)
            && std::env::var_os(AARCH64_COROC).is_none();
        Trial::test(format!("{name}::{}-{output}", self.arch.name()), || Ok(test()?))
            .with_ignored_flag(lacks_coroc)
    }

    /// `libraries` are natively compiled, and `flags` are coroc's.
    pub fn run(
        self,
        inputs: &[PathBuf],
        libraries: &[PathBuf],
        flags: &[&str],
    ) -> Result<Finished> {
        match self.output {
            Output::Jit => self.run_in_jit(inputs, libraries, flags),
            Output::Object => self.run_linked(inputs, libraries, flags),
        }
    }

    fn run_in_jit(
        self,
        inputs: &[PathBuf],
        libraries: &[PathBuf],
        flags: &[&str],
    ) -> Result<Finished> {
        let mut command = match (self.arch, std::env::var_os(AARCH64_COROC)) {
            (Arch::X86_64, _) => coroc(),
            (_, Some(program)) => self.arch.start(program.as_ref()),
            (_, None) => {
                return Err(format!("set {AARCH64_COROC} to what scripts/build-aarch64 prints"));
            }
        };
        command.arg("run").args(flags).args(inputs);
        for library in libraries {
            command.arg("-l").arg(library);
        }
        finish(&mut command, b"")
    }

    fn run_linked(
        self,
        inputs: &[PathBuf],
        libraries: &[PathBuf],
        flags: &[&str],
    ) -> Result<Finished> {
        let (folder, object) = self.arch.build(inputs, flags)?;
        let program = folder.path().join("program");
        let mut link = self.arch.tool("g++");
        link.arg(object)
            .args(libraries)
            .args(["-Wl,--fatal-warnings", "-latomic", "-o"])
            .arg(&program);
        if inputs.iter().any(|input| has_extension(input, &["coro", "clif"])) {
            let runtime = folder.path().join("libcoro_runtime.a");
            succeed(
                coroc().args(["runtime", "--target", &self.arch.triple(), "-o"]).arg(&runtime),
            )?;
            link.arg(runtime);
        }
        succeed(&mut link)?;
        finish(&mut self.arch.start(&program), b"")
    }
}
