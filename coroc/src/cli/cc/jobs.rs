//! The jobs that a compiler's driver would run, as it lists them for `-###`.
//!
//! So no flag of the driver has to be known here, nor its response and configuration files.

use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::cli::clang::OLD_STANDARDS;

/// The actions of `clang -cc1` that run the optimiser.
const ACTIONS: [&str; 4] = ["-emit-obj", "-S", "-emit-llvm-bc", "-emit-llvm"];
const CXX: [&str; 4] = ["c++", "c++-cpp-output", "c++-module", "pcm"];

pub struct Jobs {
    pub all: Vec<Job>,
    /// The driver's own warnings.
    pub messages: Vec<u8>,
    /// Holds the files that pass from one job to the next.
    _folder: Option<TempDir>,
}

/// A program and its arguments.
pub struct Job(Vec<OsString>);

#[derive(PartialEq, Eq)]
pub enum Work {
    /// Clang makes optimised code of C++ that may have coroutines.
    Optimises,
    /// It makes code of C++ at `-O0`, or the compiler is not clang.
    Unoptimised,
    /// It would optimise, but cannot be run in two halves, for this reason.
    Unreachable(&'static str),
    Other,
}

impl Jobs {
    /// None if the compiler does not tell, or finds fault with the command.
    pub fn of(command: &[OsString]) -> Option<Self> {
        // The driver does these itself, and not when it only lists its jobs.
        let is_drivers_own = |arg: &OsString| arg == "-###" || arg == "--version";
        if command.iter().any(is_drivers_own) {
            return None;
        }
        let jobs = Self::listed(command, None)?;
        match jobs.all.len() > 1 && jobs.all.iter().any(|job| job.work() == Work::Optimises) {
            true => Self::listed(command, Some(tempfile::tempdir().ok()?)),
            false => Some(jobs),
        }
    }

    /// The driver writes the file of `-MJ` itself, and not when it only lists its jobs.
    pub fn write_database_entry(command: &[OsString]) -> Option<()> {
        let position =
            command.iter().rposition(|arg| arg.as_encoded_bytes().starts_with(b"-MJ"))?;
        let joined = command[position].to_str()?.strip_prefix("-MJ").filter(|it| !it.is_empty());
        let path = joined.map(OsStr::new).or_else(|| Some(command.get(position + 1)?))?;
        Command::new(&command[0]).args(&command[1..]).arg("-fdriver-only").output().ok()?;
        let entry = std::fs::read_to_string(path).ok()?;
        std::fs::write(path, entry.replace(", \"-fdriver-only\"", "")).ok()
    }

    /// As the driver does after a failure, so that no build takes an old object for a new one.
    pub fn remove_outputs(&self) {
        let outputs = self.all.iter().filter_map(|job| job.value_of("-o")).map(Path::new);
        for path in outputs.filter(|path| path.is_file()) {
            _ = std::fs::remove_file(path);
        }
    }

    fn listed(command: &[OsString], folder: Option<TempDir>) -> Option<Self> {
        let mut driver = Command::new(&command[0]);
        driver.args(&command[1..]).arg("-###").stdin(Stdio::null());
        driver.envs(folder.as_ref().map(|folder| ("TMPDIR", folder.path())));
        let output = driver.output().ok().filter(|output| output.status.success())?;
        // It would colour its messages if they went to our terminal.
        let is_plain = command
            .iter()
            .any(|arg| arg == "-fno-color-diagnostics" || arg == "-fdiagnostics-color=never");
        let colours =
            !is_plain && std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();

        let (mut all, mut messages) = (Vec::new(), Vec::new());
        for line in output.stderr.split_inclusive(|&byte| byte == b'\n') {
            let text = String::from_utf8_lossy(line);
            if text.starts_with(" \"") || text.starts_with(" /") {
                let words = shlex::bytes::split(line)?;
                let mut job = Job(words.into_iter().map(OsString::from_vec).collect());
                if colours && job.has("-cc1") {
                    job.0.insert(2, "-fcolor-diagnostics".into());
                }
                all.push(job);
            } else if text.contains("error: ") {
                return None;
            } else if text.contains("warning: ") || text.contains("note: ") {
                messages.extend(line);
            }
        }
        Some(Self { all, messages, _folder: folder })
    }
}

impl Job {
    fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|arg| arg == flag)
    }

    fn value_of(&self, flag: &str) -> Option<&OsStr> {
        self.0.windows(2).rfind(|pair| pair[0] == flag).map(|pair| &*pair[1])
    }

    fn last_with(&self, prefix: &str) -> Option<&str> {
        self.0.iter().rev().find_map(|arg| arg.to_str()?.strip_prefix(prefix))
    }

    /// The driver puts `-x LANGUAGE FILE` last.
    fn source(&self) -> Option<(&[OsString], &OsStr, &OsStr)> {
        let [flags @ .., x, language, file] = &self.0[..] else { return None };
        (x == "-x" && self.has("-cc1")).then_some((flags, language, file))
    }

    pub fn input(&self) -> String {
        self.source().map(|(.., file)| file.display().to_string()).unwrap_or_default()
    }

    pub fn work(&self) -> Work {
        let Some((_, language, file)) = self.source() else {
            let is_gxx = Path::new(&self.0[0]).ends_with("cc1plus") && !self.has("-E");
            return if is_gxx { Work::Unoptimised } else { Work::Other };
        };
        let standard = self.last_with("-std=").and_then(|it| Some(it.split_once("++")?.1));
        let has_coroutines =
            self.has("-fcoroutines") || standard.is_some_and(|year| !OLD_STANDARDS.contains(&year));
        let makes_code = ACTIONS.iter().any(|action| self.has(action));
        if !(makes_code && has_coroutines && CXX.iter().any(|it| language == *it)) {
            return Work::Other;
        }
        match () {
            () if self.last_with("-O").is_none_or(|level| level == "0") => Work::Unoptimised,
            () if self.last_with("-save-temps=").is_some() => {
                Work::Unreachable("`-save-temps` has clang keep each step's file")
            }
            () if self.has("-disable-llvm-passes") => Work::Other,
            () if file == "-" => Work::Unreachable("standard input cannot be read a second time"),
            () => Work::Optimises,
        }
    }

    pub fn as_it_is(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        command
    }

    /// Writes the IR to standard output, before any pass has run. It also writes all else that the front end does.
    pub fn front_half(&self, wants_lines: bool) -> Command {
        let Some((flags, language, file)) = self.source() else { return self.as_it_is() };
        let mut command = Command::new(&flags[0]);
        let is_replaced =
            |arg: &OsString| arg == "-emit-llvm-uselists" || ACTIONS.iter().any(|it| arg == it);
        command.args(flags[1..].iter().filter(|arg| !is_replaced(arg)));
        command.args(["-emit-llvm", "-disable-llvm-passes", "-o", "-"]);
        // Asking for remarks puts source lines into the IR, but none into the object.
        command.args(wants_lines.then_some("-Rpass=^$")).arg("-x").args([language, file]);
        command
    }

    /// For ThinLTO, a step that splits the coroutines of the IR on standard input and adds nothing else. Left to the
    /// linker, a slot's size might never become a constant, and by then there is no falling back.
    pub fn splitting_step(&self) -> Option<Command> {
        let (triple, level) = (self.value_of("-triple")?, self.last_with("-O")?);
        let mut command = (self.has("-flto=thin") || self.has("-funified-lto"))
            .then(|| Command::new(&self.0[0]))?;
        command.args(["-cc1", "-triple"]).arg(triple).arg(format!("-O{level}"));
        command.args(["-fno-unroll-loops", "-emit-llvm-bc", "-o", "-", "-x", "ir", "-"]);
        command.stdout(Stdio::piped());
        Some(command)
    }

    /// Compiles the IR on standard input.
    pub fn back_half(&self, is_edited: bool) -> Command {
        let flags = self.source().map_or(&self.0[..], |(flags, ..)| flags);
        let mut command = Command::new(&flags[0]);
        let mut flags = flags[1..].iter();
        while let Some(flag) = flags.next() {
            match flag.to_str().unwrap_or_default() {
                // The front half has written these files, and linked those.
                "-serialize-diagnostic-file"
                | "-dependency-file"
                | "-MT"
                | "-mlink-bitcode-file" => _ = flags.next(),
                flag if flag.starts_with("-fmodule-output=") => {}
                flag if flag.starts_with("-ftime-trace=") => {
                    command.arg(Path::new(flag).with_extension("back.json"));
                }
                // Text cannot be read without its names.
                "-discard-value-names" => {}
                "-disable-llvm-verifier" if is_edited => {}
                _ => _ = command.arg(flag),
            }
        }
        command.args(["-x", "ir", "-"]);
        command
    }
}
