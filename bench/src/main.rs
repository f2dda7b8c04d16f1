//! Measures coroc beside clang, g++ and lli, and prints the tables of docs/performance.md.

mod applications;
mod chart;
mod compile_time;
mod cpp_shapes;
mod first_result;
mod growth;
mod iterators;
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
use coro_tests::{Clang, Program, Result, coroc, read, root_dir};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    /// Generated code against clang -O2, g++ -O2 and plain loops
    RunTime,
    /// The same against clang -O2, for programs that also work outside coroutines or use real libraries
    Applications,
    /// A pipeline of the builder's generators against Rust's iterators
    Iterators,
    /// `coroc build` against `clang++ -O2 -c` on the same IR: the time, and the size of the code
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

    /// Runs one contender of the `iterators` section.
    #[arg(long, hide = true)]
    pipeline: Option<iterators::Contender>,

    /// `cargo bench` passes this.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

/// What every section measures with.
struct Bench {
    clang: Clang,
    /// The prefix under which folly and Boost are installed.
    libraries: Option<PathBuf>,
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

    /// A program that was linked by our clang, set to find that compiler's C++ library and the other libraries.
    fn executable(&self, path: &Path) -> Result<Command> {
        let folders = self.libraries.iter().map(|prefix| prefix.join("lib"));
        let search = std::env::join_paths([self.clang.library_dir()?].into_iter().chain(folders));
        let mut command = Command::new(path);
        command.env("LD_LIBRARY_PATH", search.map_err(|error| error.to_string())?);
        Ok(command)
    }

    /// The programs of one folder of the corpus that were asked for and can be built here.
    fn programs(&self, folder: &str) -> Vec<Program> {
        if folder == "libraries" && self.libraries.is_none() {
            eprintln!("leaving out the library programs, which need $COROC_LIBRARIES");
            return Vec::new();
        }
        let mut programs = Program::in_folder(folder);
        programs.retain(|program| program.suits(&self.clang) && program.name.contains(&self.only));
        programs
    }

    /// Clang, set to find the headers that the program needs.
    fn clang_for(&self, program: &Program) -> Clang {
        match self.libraries_of(program) {
            Some(prefix) => {
                let headers = prefix.join("include").display().to_string();
                self.clang.clone().with(&["-isystem", &headers])
            }
            None => self.clang.clone(),
        }
    }

    fn libraries_of(&self, program: &Program) -> Option<&Path> {
        self.libraries.as_deref().filter(|_| program.folder == "libraries")
    }

    /// The commands by which coroc and clang compile the same IR, each with the object that it writes.
    fn compilers(&self, ir: &Path) -> ([Command; 2], [PathBuf; 2]) {
        let objects = ["coroc.o", "clang.o"].map(|name| self.scratch(name));
        let mut commands = [coroc(), Command::new(&self.clang.program)];
        commands[0].arg("build");
        commands[1].args(["-O2", "-c", "-w"]);
        for (command, object) in commands.iter_mut().zip(&objects) {
            command.arg(ir).arg("-o").arg(object);
        }
        (commands, objects)
    }

    /// Links one of the program's objects, and gives the executable.
    fn link(&self, program: &Program, object: &Path) -> Result<PathBuf> {
        let (mut link, linked) = (Command::new(&self.clang.program), object.with_extension("exe"));
        let libraries = self.libraries_of(program).map(|prefix| program.library_flags(prefix));
        link.arg(object).args(libraries.unwrap_or_default());
        succeed(link.args(["-pthread", "-o"]).arg(&linked))?;
        Ok(linked)
    }
}

fn main() -> ExitCode {
    let Err(error) = measure(Args::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn measure(args: Args) -> Result {
    if let Some(contender) = args.pipeline {
        return iterators::run(contender, args.quick).map_err(|error| error.to_string());
    }
    let bench = Bench {
        clang: Clang::v23().unwrap_or_else(Clang::v22),
        libraries: std::env::var_os("COROC_LIBRARIES").map(PathBuf::from),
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
            Section::Applications => applications::measure(&bench)?,
            Section::Iterators => iterators::measure(&bench)?,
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
