//! Builds one program with clang and with coroc, and compares the runs.

use std::path::{Path, PathBuf};
use std::process::Command;

use coro_tests::process::{Finished, finish, succeed};
use coro_tests::{Clang, Result, coroc, tests_dir};
use tempfile::TempDir;

use crate::campaign::{AGREED, Counts, Failure, compare};
use crate::program::Program;
use crate::{refused, verdicts};

pub const HOST: &str = include_str!("host.cpp");

pub const ON_HEAP: &str = "frames on the heap, in the runs that count them";
pub const ON_STACK: &str = "frames elided to the stack, in those runs";
pub const ON_SIDE_STACK: &str = "frames on a side stack, in those runs";
pub const IN_PARENT: &str = "frames elided into a parent, in those runs";

pub const LAUNCHED: &str = "programs that agreed through `coroc cc` too";
const WRONG_ALONE: &str = "programs that clang's optimiser gets wrong with or without `coroc cc`";

const PRE_SPLIT: [&str; 4] = ["-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm"];

/// The flags with which the program of a seed is built.
struct Mode {
    front_end: &'static str,
    jit: &'static [&'static str],
    object: &'static [&'static str],
    checks_refused_code: bool,
    counts_idioms: bool,
    /// Clang's flags, if the program also goes through `coroc cc`.
    launched: Option<&'static [&'static str]>,
}

impl Mode {
    /// The periods have no common factor, so that every combination occurs.
    fn new(seed: u64) -> Self {
        Self {
            // At -O0 clang marks no lifetimes.
            front_end: if seed % 11 == 10 { "-O0" } else { "-O2" },
            jit: [&["--stats"][..], &[], &["--verify-each"]][(seed % 3) as usize],
            object: match seed % 13 {
                11 => &["--no-elide"],
                12 => &["-O0"],
                _ => &[],
            },
            checks_refused_code: seed.is_multiple_of(4),
            counts_idioms: seed % 4 == 1,
            launched: match seed % 7 {
                0 => Some(&["-O2"]),
                2 => Some(&["-O3", "-g"]),
                4 => Some(&["-O1"]),
                _ => None,
            },
        }
    }
}

/// Shell commands that build a program which was left in `SEED.cpp` together with the host.
pub fn commands(program: &Program, seed: u64) -> [String; 6] {
    let (mode, clang) = (Mode::new(seed), Clang::v22().program.display().to_string());
    let (compile, link) = (program.flags.join(" "), "./libhost.so -o program && ./program");
    [
        format!("{clang} -DHOST -O1 -shared -fPIC {seed}.cpp -o libhost.so"),
        format!("{clang} -w {compile} -O0 {seed}.cpp {link}"),
        format!("{clang} -w {compile} {} {} {seed}.cpp", mode.front_end, PRE_SPLIT.join(" ")),
        format!("coroc run {} -L . -l host {seed}.ll", mode.jit.join(" ")),
        format!("coroc build {} {seed}.ll && {clang} {seed}.o {link}", mode.object.join(" ")),
        format!(
            "coroc cc {clang} -w {compile} {} {seed}.cpp {link}",
            mode.launched.unwrap_or(&["-O2"]).join(" ")
        ),
    ]
}

/// Holds `libhost.so` and the loader, which all programs share.
pub struct Oracle(TempDir);

fn clang() -> Command {
    Command::new(Clang::v22().program)
}

/// The output of a command that has to exit with 0. The error names no file, so that failures can be compared.
fn run(command: &mut Command) -> Result<Finished> {
    let finished = finish(command, b"")?;
    if finished.status.success() {
        return Ok(finished);
    }
    let message = finished.stderr.lines().find(|line| line.contains("error"));
    let message = message.or(finished.stderr.lines().find(|line| !line.is_empty()));
    Err(format!("it ends with {}: {}", finished.status, message.unwrap_or_default()))
}

fn step<T>(step: &str, outcome: Result<T>) -> std::result::Result<T, Failure> {
    outcome.map_err(|detail| Failure { step: step.into(), detail })
}

impl Oracle {
    pub fn new() -> Result<Self> {
        let oracle = Self(tempfile::tempdir().map_err(|error| error.to_string())?);
        let (sources, host) = (tests_dir().join("suites/generated/cpp"), oracle.path("libhost.so"));
        let mut build_host = clang();
        build_host.args(["-O1", "-shared", "-fPIC"]).arg(sources.join("host.cpp"));
        succeed(build_host.arg("-o").arg(&host))?;
        let mut build_loader = clang();
        build_loader
            .args(["-O1", "-rdynamic", "-Wl,--no-as-needed"])
            .arg(sources.join("loader.cpp"));
        succeed(build_loader.arg(&host).arg("-o").arg(oracle.path("loader")))?;
        Ok(oracle)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Whether clang accepts a program.
    pub fn is_valid(&self, program: &Program) -> bool {
        Build::new(self, program)
            .is_ok_and(|build| build.compile(&["-fsyntax-only"], "none").is_ok())
    }

    pub fn check(&self, program: &Program, seed: u64) -> std::result::Result<Counts, Failure> {
        let mode = Mode::new(seed);
        let build = step(Failure::GENERATOR, Build::new(self, program))?;
        let expected = step(Failure::GENERATOR, build.reference())?;
        let flags = [&[mode.front_end][..], &PRE_SPLIT].concat();
        let ir = step(Failure::GENERATOR, build.compile(&flags, "program.ll"))?;

        let mut counts = Counts::from([
            (AGREED.into(), 1),
            ("lines of C++".into(), program.body.lines().count() as u64),
            ("lines of output".into(), expected.lines().count() as u64),
        ]);
        let mut jit = coroc();
        jit.arg("run").args(mode.jit).args(["-j1", "-lhost", "-L"]).arg(self.0.path()).arg(&ir);
        let jit = step("the JIT", run(&mut jit))?;
        step("the JIT", compare(&expected, &jit.stdout))?;
        counts.extend(frames(&jit.stderr));

        let object = build.folder.path().join("program.o");
        let mut compile = coroc();
        compile.args(["build", "-j1"]).args(mode.object).arg(&ir).arg("-o").arg(&object);
        step("building the object", run(&mut compile))?;
        step("the object", build.run(&object).and_then(|output| compare(&expected, &output)))?;

        if let Some(flags) = mode.launched {
            let outcome = step("the launcher", build.launched(flags, &expected))?;
            counts.insert(outcome.into(), 1);
        }
        if mode.checks_refused_code {
            counts.insert(refused::COMPARED.into(), step("refused code", refused::check(&ir))?);
        }
        if mode.counts_idioms {
            counts.extend(step("explaining", verdicts::count_idioms(&program.body, &ir))?);
        }
        Ok(counts)
    }
}

/// The totals that `--stats` printed, if it did.
fn frames(stderr: &str) -> impl Iterator<Item = (String, u64)> {
    let totals = stderr.lines().find(|line| line.starts_with("frames: ")).unwrap_or_default();
    let numbers = totals.split(' ').filter_map(|word| word.parse().ok());
    [ON_HEAP, ON_STACK, IN_PARENT, ON_SIDE_STACK].map(String::from).into_iter().zip(numbers)
}

/// The files of one program.
struct Build<'a> {
    oracle: &'a Oracle,
    program: &'a Program,
    folder: TempDir,
}

impl<'a> Build<'a> {
    fn new(oracle: &'a Oracle, program: &'a Program) -> Result<Self> {
        let folder = tempfile::tempdir_in(oracle.0.path()).map_err(|error| error.to_string())?;
        std::fs::write(folder.path().join("program.cpp"), program.source())
            .map_err(|error| error.to_string())?;
        Ok(Self { oracle, program, folder })
    }

    fn compile(&self, flags: &[&str], output: &str) -> Result<PathBuf> {
        self.compile_with(clang(), flags, output)
    }

    fn compile_with(&self, mut command: Command, flags: &[&str], output: &str) -> Result<PathBuf> {
        command.current_dir(self.folder.path()).args(&self.program.flags).args(flags);
        let said = run(command.args([
            "-Wno-everything",
            "-Werror=return-type",
            "program.cpp",
            "-o",
            output,
        ]))?
        .stderr;
        if !said.is_empty() {
            return Err(format!("it warns: {said}"));
        }
        Ok(self.folder.path().join(output))
    }

    /// LLVM's passes have faults of their own, so a difference counts only if clang alone has none.
    fn launched(&self, flags: &[&str], expected: &str) -> Result<&'static str> {
        let (flags, mut launcher) = ([flags, &["-fPIC", "-c"]].concat(), coroc());
        launcher.arg("cc").arg(Clang::v22().program);
        let check = |object: PathBuf| compare(expected, &self.run(&object)?);
        let alone = || self.compile(&flags, "alone.o");
        match self.compile_with(launcher, &flags, "launched.o").map(check) {
            Ok(Ok(())) => Ok(LAUNCHED),
            Ok(Err(_)) if alone().and_then(check).is_err() => Ok(WRONG_ALONE),
            Err(_) if alone().is_err() => Ok(WRONG_ALONE),
            Ok(Err(fault)) | Err(fault) => Err(fault),
        }
    }

    /// What the program prints when clang builds it.
    fn reference(&self) -> Result<String> {
        self.run(&self.compile(&["-O0", "-fPIC", "-c"], "reference.o")?)
    }

    /// Links an object, and gives what it prints.
    fn run(&self, object: &Path) -> Result<String> {
        let library = object.with_extension("so");
        let mut link = Command::new("ld");
        run(link
            .args(["-shared", "-Bsymbolic", "--eh-frame-hdr", "-o"])
            .arg(&library)
            .arg(object))?;
        Ok(run(Command::new(self.oracle.path("loader")).arg(&library))?.stdout)
    }
}
