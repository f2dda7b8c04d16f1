//! The flags that several subcommands share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::clang::Detail;
use super::input::{Input, InputArgs};
use super::project::Project;
use super::session::Session;
use crate::{Host, Module, Options, Result};

/// A larger `--threads` is taken for a mistake, since each thread reserves a stack.
const MOST_THREADS: i64 = 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Optimisation")]
pub struct PipelineArgs {
    /// 0 does only what is needed to run the program; 1, 2 and 3 all optimise fully
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 2, overrides_with = "level")]
    #[arg(value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,

    /// Keep every frame on the heap
    #[arg(long)]
    no_elide: bool,

    /// Elide no frame larger than this, as in 4096, 64K or 1M
    #[arg(long, value_name = "BYTES", value_parser = byte_count)]
    #[arg(default_value_t = Options::default().max_elided_size)]
    max_elided_size: u64,

    /// Keep on the heap the frames that recurse, or are large and rarely made
    #[arg(long)]
    no_side_stack: bool,

    /// Report on stderr where the compilation's time went
    #[arg(long)]
    time_passes: bool,

    /// Run the verifier behind every pass
    #[arg(long)]
    verify_each: bool,

    /// How many threads generate code, or analyse a project's files [default: one for each core]
    #[arg(long, short = 'j', value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_THREADS))]
    threads: Option<u16>,
}

impl PipelineArgs {
    pub fn options(&self, session: &Session) -> Options {
        session.show_times(self.time_passes);
        Options {
            optimize: self.level > 0,
            elide: !self.no_elide,
            max_elided_size: self.max_elided_size,
            side_stack: !self.no_side_stack,
            verify: self.verify_each,
            threads: self.threads.map_or(0, usize::from),
            reports_boundary: true,
            ..Options::default()
        }
    }
}

pub fn byte_count(text: &str) -> Result<u64, String> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = digits.parse::<u64>().ok().zip(scale).and_then(|(n, scale)| n.checked_mul(scale));
    bytes.ok_or_else(|| "expected a number of bytes, as in 4096, 64K or 1M".to_owned())
}

#[derive(clap::Args)]
#[command(next_help_heading = "Optimisation")]
pub struct RequireArgs {
    /// Fail if a frame stays on the heap; with PATTERN, only where it occurs in the name of the
    /// coroutine or its caller
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "")]
    pub require_elision: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Optimisation")]
pub struct PromiseArgs {
    /// Stop the program if a frame that was elided on a promise is alive when its slot ends
    #[arg(long)]
    pub check_promises: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Libraries")]
pub struct LibraryArgs {
    /// A shared library that the program uses
    #[arg(short = 'l', value_name = "NAME")]
    libraries: Vec<String>,

    /// A folder to look for libraries in
    #[arg(short = 'L', value_name = "FOLDER")]
    library_paths: Vec<PathBuf>,
}

impl LibraryArgs {
    pub fn is_empty(&self) -> bool {
        self.libraries.is_empty()
    }

    /// A program finds its libraries where the linker did.
    pub fn for_linker(&self) -> Vec<OsString> {
        let mut arguments = Vec::new();
        for folder in &self.library_paths {
            let folder =
                OsString::from(std::path::absolute(folder).unwrap_or_else(|_| folder.clone()));
            arguments.extend(["-L".into(), folder.clone()]);
            arguments.extend(["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), folder]);
        }
        let named = |name: &String| {
            if name.contains('/') { name.into() } else { format!("-l{name}").into() }
        };
        arguments.extend(self.libraries.iter().map(named));
        arguments
    }

    pub fn host(&self, input: &Input) -> Host {
        let mut host = Host::new();
        for folder in &self.library_paths {
            host.library_path(folder);
        }
        for name in &self.libraries {
            // SAFETY: the user has named this library as a part of the program.
            unsafe { host.library(name) };
        }
        if let Some(path) = input.clang.as_ref().and_then(|clang| clang.cxx_library()) {
            // SAFETY: this is the C++ library of the compiler that the user has chosen for the program.
            unsafe { host.cxx_library(path) };
        }
        host
    }
}

/// What `run` and `check` need to start a program.
#[derive(clap::Args)]
pub struct ProgramArgs {
    #[command(flatten)]
    input: InputArgs,

    /// The program's arguments
    #[arg(last = true, value_name = "ARGS", help_heading = None)]
    arguments: Vec<OsString>,

    #[command(flatten)]
    pub pipeline: PipelineArgs,

    #[command(flatten)]
    libraries: LibraryArgs,
}

impl ProgramArgs {
    /// The whole program, and the libraries that it runs with.
    pub fn read(&self, options: &Options, session: &Session) -> Result<(Module, Host)> {
        let mut input = self.input.read(None, session)?;
        let host = self.libraries.host(&input);
        input.make_program(options, &host, session)?;
        Ok((input.module, host))
    }

    /// The first file stands for the program's name.
    pub fn argv(&self) -> Vec<OsString> {
        [&[self.input.files[0].clone().into()], &self.arguments[..]].concat()
    }
}

/// How the subcommands that only look at a program get the verdicts of `run` or of `build`.
#[derive(clap::Args)]
pub struct AnalysisArgs {
    /// Keep every export, as `build` does for an object, even if there is a `main`
    #[arg(long)]
    as_object: bool,

    /// Take each file alone, with its flags from the compile_commands.json in this folder
    #[arg(short = 'p', value_name = "BUILD_DIR", value_hint = clap::ValueHint::AnyPath)]
    #[arg(conflicts_with_all = ["language", "libraries", "library_paths"])]
    project: Option<PathBuf>,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    pipeline: PipelineArgs,

    #[command(flatten)]
    libraries: LibraryArgs,
}

impl AnalysisArgs {
    pub fn files(&self) -> &[PathBuf] {
        &self.input.files
    }

    /// The database of `-p`, or its folder.
    pub fn database(&self) -> Option<&Path> {
        self.project.as_deref()
    }

    /// Options that ask for remarks.
    pub fn options(&self, session: &Session) -> Options {
        Options { remarks: true, ..self.pipeline.options(session) }
    }

    /// The files of `-p`, if it is given.
    pub fn project(&self, session: &Session) -> Result<Option<Project>> {
        let open = |place| Project::open(place, self.files(), &self.input.clang, session);
        self.database().map(open).transpose()
    }

    /// Without `-p`, the one module that the passes get.
    pub fn read(&self, detail: Detail, options: &Options, session: &Session) -> Result<Module> {
        let mut input = self.input.read_for(None, detail, session)?;
        if !self.as_object && input.module.defines("main") {
            let host = self.libraries.host(&input);
            input.make_program(options, &host, session)?;
        }
        Ok(input.module)
    }
}

#[test]
fn byte_counts() {
    assert_eq!(byte_count("0"), Ok(0));
    assert_eq!(byte_count("64K"), Ok(65536));
    assert_eq!(byte_count("2 MiB"), Ok(2 << 20));
    for text in ["", "K", "-1", "1.5M", "12x", "99999999999999999999", "99999999999G"] {
        assert!(byte_count(text).is_err(), "{text}");
    }
}
