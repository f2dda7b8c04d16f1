//! C++ input: finds clang, and has it write IR whose coroutines are not yet split.

use std::ffi::OsString;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::session::Session;
use super::text::cause;
use crate::{Error, Result};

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

    /// The C++ standard; `-std=` works too
    #[arg(long, value_name = "STANDARD", default_value = "c++20", overrides_with = "std")]
    std: String,

    /// Any other argument for clang, as in `--cxxflag=-stdlib=libc++`
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    cxxflag: Vec<OsString>,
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
    pub fn find(args: &ClangArgs, target: Option<&str>) -> Result<Self> {
        let from_environment = || std::env::var_os("CLANGXX").filter(|name| !name.is_empty());
        let program = args.cxx.clone().or_else(|| from_environment().map(PathBuf::from));
        let program = program.or_else(newest_on_path).ok_or_else(|| {
            Error::new("C++ input needs clang, and there is no `clang++` on PATH")
                .with_help("install clang 19 or later, or name it with `--cxx` or `$CLANGXX`")
        })?;
        let mut flags: Vec<OsString> = vec![format!("-std={}", args.std).into()];
        flags.extend(target.map(|triple| format!("--target={triple}").into()));
        flags.extend(args.include.iter().flat_map(|folder| ["-I".into(), folder.clone()]));
        flags.extend(args.define.iter().flat_map(|name| ["-D".into(), name.clone()]));
        flags.extend_from_slice(&args.cxxflag);
        let host = coro_backend::Target::host().ok().map(|host| host.triple());
        Ok(Self { program, flags, is_for_host: target.is_none() || target == host })
    }

    /// The IR of the file at `path`, or of `piped` if the file cannot be read a second time.
    pub fn compile(
        &self,
        path: &Path,
        piped: Option<&str>,
        detail: Detail,
        session: &Session,
    ) -> Result<String> {
        let mut command = Command::new(&self.program);
        // At -O2 clang emits lifetime markers and inline definitions, which it leaves out at -O0.
        command.args(["-O2", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-fPIC", "-w"]);
        command.arg(match detail {
            Detail::Lines => "-gline-tables-only",
            Detail::Variables => "-g",
        });
        command.args(session.colors_stderr().then_some("-fcolor-diagnostics"));
        command.args(&self.flags).args(["-o", "-", "-x", "c++"]);
        let cannot_run = |error: std::io::Error| {
            Error::new(format!("cannot run clang `{}`: {}", self.program.display(), cause(&error)))
                .with_help(
                    "`--cxx` or `$CLANGXX` names the clang to use, else it is the newest on PATH",
                )
        };
        match piped {
            Some(text) => command.arg("-").stdin(file_holding(text).map_err(cannot_run)?),
            None if path.as_os_str().as_encoded_bytes().starts_with(b"-") => {
                command.arg(Path::new(".").join(path))
            }
            None => command.arg(path),
        };
        let output = command.output().map_err(cannot_run)?;
        session.eprint(&String::from_utf8_lossy(&output.stderr));
        if !output.status.success() {
            let (program, path) = (self.program.display(), path.display());
            return Err(Error::new(format!("`{program}` could not compile `{path}`")));
        }
        Ok(String::from_utf8(output.stdout)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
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

fn file_holding(text: &str) -> std::io::Result<std::fs::File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file)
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
            "" => answer(Command::new(&program).arg("-dumpversion"))?,
            _ => suffix.strip_prefix('-')?.to_owned(),
        };
        Some((version.split('.').next()?.parse::<u32>().ok()?, program))
    });
    versions.min_by_key(|&(version, _)| std::cmp::Reverse(version)).map(|(_, program)| program)
}
