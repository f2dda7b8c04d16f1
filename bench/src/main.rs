//! Measures coroc beside clang, g++ and lli, and prints the tables of docs/performance.md.

mod chart;
mod compile_time;
mod cpp_shapes;
mod first_result;
mod growth;
mod launcher;
mod measure;
mod plain_functions;
mod routines;
mod run_time;
mod shapes;
mod table;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::{Parser, ValueEnum};
use coro_tests::process::succeed;
use coro_tests::{Clang, Result, read, root_dir};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    /// Generated code against clang -O2, g++ -O2 and plain loops
    RunTime,
    /// `coroc build` against `clang++ -O2 -c` on the same IR
    CompileTime,
    /// `coroc cc clang++ -O2` against clang alone: the code, and the build
    Launcher,
    /// The cost of ten times the input, and for C++ the time against clang -O2
    Growth,
    /// From source text to the first result, against lli
    FirstResult,
    /// A step of a deep chain of routines, and a recursive walk against Rust's boxed iterators
    Routines,
    /// Functions that use no coroutine, through `Coroutines` against Cranelift alone
    PlainFunctions,
}

/// Measures coroc beside its peers. Runs alternate, and their outputs have to agree.
#[derive(Parser)]
#[command(bin_name = "bench/run")]
struct Args {
    /// What to measure [default: everything]
    sections: Vec<Section>,

    /// How often to run each contender
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,

    /// Measure only the programs and dimensions whose names contain this
    #[arg(long, value_name = "WORD", default_value = "", conflicts_with = "write")]
    only: String,

    /// Use tiny sizes, to see that the benchmark works; the figures mean nothing
    #[arg(long, conflicts_with = "write")]
    quick: bool,

    /// Put the tables into docs/performance.md, and the chart beside it
    #[arg(long)]
    write: bool,

    /// `cargo bench` passes this.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

/// What every section measures with.
struct Bench {
    clang: Clang,
    rounds: usize,
    only: String,
    is_quick: bool,
    scratch: tempfile::TempDir,
}

impl Bench {
    fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn clang_name(&self) -> String {
        format!("clang {}", self.clang.version)
    }

    /// A program that was linked by our clang, set to find that compiler's C++ library.
    fn executable(&self, path: &Path) -> Result<Command> {
        let mut command = Command::new(path);
        command.env("LD_LIBRARY_PATH", self.clang.library_dir()?);
        Ok(command)
    }
}

fn main() -> ExitCode {
    let Err(error) = measure(Args::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn measure(args: Args) -> Result {
    let bench = Bench {
        clang: Clang::v23().unwrap_or_else(Clang::v22),
        rounds: if args.quick { 1 } else { args.rounds.into() },
        only: args.only,
        is_quick: args.quick,
        scratch: tempfile::tempdir().map_err(|error| error.to_string())?,
    };
    let publish = |name: &str, markdown: &str| {
        println!("{markdown}");
        if args.write { replace_section(name, markdown) } else { Ok(()) }
    };
    publish("machine", &machine(&bench)?)?;
    for &section in Section::value_variants() {
        if !args.sections.is_empty() && !args.sections.contains(&section) {
            continue;
        }
        let markdown = match section {
            Section::RunTime => {
                let (markdown, chart) = run_time::measure(&bench)?;
                let folder =
                    if args.write { root_dir().join("docs") } else { coro_tests::profile_dir() };
                write(&folder.join("performance.svg"), &chart)?;
                markdown
            }
            Section::CompileTime => compile_time::measure(&bench)?,
            Section::Launcher => launcher::measure(&bench)?,
            Section::Growth => growth::measure(&bench)?,
            Section::FirstResult => first_result::measure(&bench)?,
            Section::Routines => routines::measure(&bench)?,
            Section::PlainFunctions => plain_functions::measure(&bench)?,
        };
        publish(section.to_possible_value().expect("no section is hidden").get_name(), &markdown)?;
    }
    Ok(())
}

fn machine(bench: &Bench) -> Result<String> {
    let cpus = read(Path::new("/proc/cpuinfo"))?;
    let model =
        cpus.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    let version =
        |program: &Path, flag| succeed(Command::new(program).arg(flag)).map(|run| run.stdout);
    Ok(format!(
        "Measured on {} cores of {} ({}), with clang {} and g++ {}, in {} rounds.\n",
        std::thread::available_parallelism().map_or(1, usize::from),
        model.unwrap_or("an unknown processor"),
        std::env::consts::ARCH,
        version(&bench.clang.program, "-dumpversion")?.trim(),
        version(Path::new("g++"), "-dumpfullversion")?.trim(),
        bench.rounds,
    ))
}

fn write(path: &Path, text: &str) -> Result {
    std::fs::write(path, text).map_err(|error| format!("{}: {error}", path.display()))
}

/// Replaces what stands between `<!-- name -->` and `<!-- /name -->`.
fn replace_section(name: &str, markdown: &str) -> Result {
    let path = root_dir().join("docs/performance.md");
    let (page, open, close) =
        (read(&path)?, format!("<!-- {name} -->\n"), format!("<!-- /{name} -->"));
    let parts = page
        .split_once(&open)
        .and_then(|(before, rest)| Some((before, rest.split_once(&close)?.1)));
    let (before, after) = parts.ok_or(format!("{} has no section `{name}`", path.display()))?;
    write(&path, &format!("{before}{open}{markdown}{close}{after}"))
}
