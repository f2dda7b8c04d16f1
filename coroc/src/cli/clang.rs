//! C++ input: finds clang, and has it write IR whose coroutines are not yet split.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use super::ignored_flags;
use super::session::Session;
use super::system::{cause, temporary_file};
use super::text::Contents;
use crate::{Error, Result};

/// What clang calls a file that is piped to it.
pub const STDIN: &str = "<stdin>";
/// The oldest major version of clang whose IR the importer supports.
const OLDEST: u32 = 19;
/// The standards in which clang has no coroutines, without the `c++` or `gnu++` before them.
pub const OLD_STANDARDS: &[&str] = &["98", "03", "0x", "11", "1y", "14", "1z", "17"];
const CHOICE: &str =
    "only clang will do: the one that `--cxx` or `$CLANGXX` names, else the newest on PATH";

#[derive(clap::Args)]
#[command(next_help_heading = "C++ input")]
pub struct ClangArgs {
    /// The clang to use [default: $CLANGXX, else the newest on PATH]
    #[arg(long, value_name = "CLANG")]
    cxx: Option<PathBuf>,

    /// A folder to look for headers in
    #[arg(short = 'I', value_name = "FOLDER")]
    include: Vec<OsString>,

    /// A macro to define
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<OsString>,

    /// The C++ standard; `-std=` works too [default: c++20]
    #[arg(long, value_name = "STANDARD", overrides_with = "std")]
    std: Option<String>,

    /// Any other argument for clang, as in `--cxxflag=-stdlib=libc++`
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    cxxflag: Vec<OsString>,
}

impl ClangArgs {
    pub fn names_clang(&self) -> bool {
        self.cxx.is_some()
    }

    /// The flags that the user gave for clang. Their folders count from `base`.
    pub fn extra_flags(&self, base: &Path) -> Vec<OsString> {
        let mut flags = Vec::from_iter(self.std.iter().map(|std| format!("-std={std}").into()));
        flags
            .extend(self.include.iter().flat_map(|folder| ["-I".into(), base.join(folder).into()]));
        flags.extend(self.define.iter().flat_map(|name| ["-D".into(), name.clone()]));
        flags.extend_from_slice(&self.cxxflag);
        flags
    }
}

/// How much debug information to ask for.
#[derive(Clone, Copy)]
pub enum Detail {
    Lines,
    Variables,
}

pub struct Clang {
    program: PathBuf,
    flags: Vec<OsString>,
    is_for_host: bool,
}

impl Clang {
    /// The clang that the user chose, or else the newest.
    pub fn program(args: &ClangArgs) -> Result<PathBuf> {
        let from_environment = || std::env::var_os("CLANGXX").filter(|name| !name.is_empty());
        let program = args.cxx.clone().or_else(|| from_environment().map(PathBuf::from));
        program.or_else(newest_on_path).ok_or_else(|| {
            Error::new("C++ input needs clang, and there is no `clang++` on PATH")
                .with_help(install())
        })
    }

    pub fn find(args: &ClangArgs, target: Option<&str>) -> Result<Self> {
        let program = Self::program(args)?;
        let mut flags: Vec<OsString> = vec!["-std=c++20".into()];
        flags.extend(target.map(|triple| format!("--target={triple}").into()));
        flags.extend(args.extra_flags("".as_ref()));
        let host = coro_backend::Target::host().ok().map(|host| host.triple());
        Ok(Self { program, flags, is_for_host: target.is_none() || target == host })
    }

    /// The IR of a file that holds `contents`. It has no `path` if it cannot be read a second time.
    pub fn compile(
        &self,
        path: Option<&Path>,
        contents: &Contents,
        detail: Detail,
        session: &Session,
    ) -> Result<String> {
        let mut command = Command::new(&self.program);
        // At -O2 clang emits lifetime markers and inline definitions, which it leaves out at -O0.
        command.args(["-O2", "-fPIC"]).args(unsplit_ir_flags(detail));
        command.args(session.colors_stderr().then_some("-fcolor-diagnostics"));
        command.args(&self.flags).args(["-o", "-", "-x", "c++"]);
        match path {
            None => _ = command.arg("-").stdin(temporary_file(&contents.bytes)?),
            Some(path) => {
                let looks_like_flag = path.as_os_str().as_encoded_bytes().starts_with(b"-");
                let path = if looks_like_flag { &Path::new(".").join(path) } else { path };
                command.arg(path);
                if contents.was_utf16 {
                    // Clang crashes on UTF-16. This way the file keeps its name, and finds its headers.
                    let remap = OsString::from_iter([path.as_os_str(), ";/dev/stdin".as_ref()]);
                    command.args(["-Xclang", "-remap-file", "-Xclang"]).arg(remap);
                    command.stdin(temporary_file(&contents.bytes)?);
                }
            }
        }
        let program = self.program.display();
        let output = output_of(&mut command)?;
        session.eprint(&String::from_utf8_lossy(&output.stderr));
        if !output.status.success() {
            let path = path.unwrap_or(STDIN.as_ref()).display();
            let error = Error::new(format!("`{program}` could not compile `{path}`"));
            let is_clang = program.to_string().contains("clang");
            return Err(if is_clang { self.blame_age(error) } else { error.with_help(CHOICE) });
        }
        Ok(into_text(output.stdout))
    }

    /// The compiler with the user's flags, which come after these and so can undo them.
    pub fn with_flags(&self, defaults: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(defaults).args(&self.flags);
        command
    }

    /// Warnings for the flags that have no effect under coroc, and leave no mark in the IR for the importer to find.
    pub fn warnings(&self) -> Vec<String> {
        ignored_flags::warnings(self.flags.iter().filter_map(|flag| flag.to_str()))
    }

    /// Adds what to do, if the error may come from this compiler's being too old.
    pub fn blame_age(&self, error: Error) -> Error {
        match version_of(&self.program).filter(|&version| version < OLDEST) {
            Some(version) => error.with_help(format!(
                "`{}` is version {version}; {}",
                self.program.display(),
                install()
            )),
            None => error,
        }
    }

    /// The compiler as a driver that links what it compiled, if it needs no flags for that.
    pub fn linker(&self) -> Option<&Path> {
        self.is_for_host.then_some(&self.program)
    }

    /// The C++ library that this compiler would link with.
    pub fn cxx_library(&self) -> Option<PathBuf> {
        let uses_libcxx = self.flags.iter().any(|flag| flag == "-stdlib=libc++");
        let name = if uses_libcxx { "libc++.so.1" } else { "libstdc++.so" };
        let mut command = Command::new(&self.program);
        let path = answer(command.args(&self.flags).arg(format!("-print-file-name={name}")))?;
        // Clang repeats the bare name if it has no such file.
        Some(PathBuf::from(path)).filter(|path| path.is_absolute())?.canonicalize().ok()
    }
}

/// Has clang write its IR as text, before any pass and without warnings.
pub fn unsplit_ir_flags(detail: Detail) -> [&'static str; 6] {
    let debug = match detail {
        Detail::Lines => "-gline-tables-only",
        Detail::Variables => "-g",
    };
    ["-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-w", debug]
}

pub fn output_of(clang: &mut Command) -> Result<Output> {
    clang.output().map_err(|error| {
        let program = clang.get_program().display();
        Error::new(format!("cannot run clang `{program}`: {}", cause(&error))).with_help(CHOICE)
    })
}

pub fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

/// Whether a compiler of any name is a clang that is new enough.
pub fn is_usable(program: &Path) -> bool {
    let banner = answer(Command::new(program).arg("--version")).unwrap_or_default();
    let version = banner.split_once("clang version ").and_then(|(_, version)| major(version));
    version.is_some_and(|version| version >= OLDEST)
}

fn install() -> String {
    format!("install clang {OLDEST} or later, or name it with `--cxx` or `$CLANGXX`")
}

fn version_of(program: &Path) -> Option<u32> {
    major(&answer(Command::new(program).arg("-dumpversion"))?)
}

fn major(version: &str) -> Option<u32> {
    version.split('.').next()?.parse().ok()
}

fn answer(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok().filter(|o| o.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}

/// Of equal versions, the one that comes first on PATH.
fn newest_on_path() -> Option<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    let path = std::env::var_os("PATH")?;
    let folders = std::env::split_paths(&path)
        .filter(|folder| folder.canonicalize().is_ok_and(|real| seen.insert(real)));
    let entries = folders.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let versions = entries.filter_map(|entry| {
        let name = entry.file_name();
        let suffix = name.to_str()?.strip_prefix("clang++")?;
        let program = Some(entry.path()).filter(|program| program.is_file())?;
        let version = match suffix {
            "" => version_of(&program)?,
            _ => major(suffix.strip_prefix('-')?)?,
        };
        Some((version, program))
    });
    versions.min_by_key(|&(version, _)| std::cmp::Reverse(version)).map(|(_, program)| program)
}
