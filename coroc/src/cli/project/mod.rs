//! `-p`: analyses each file of a compilation database alone, as the object that the build makes of it.

mod command;
mod database;
mod front_end;
mod merge;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use self::command::CompileCommand;
use self::database::Database;
pub use self::database::real_path;
use self::front_end::{Compilers, Unit};
use super::Failure;
use super::clang::{ClangArgs, Detail};
use super::contained::contained;
use super::render::{Kind, Painter, Sources, counted, printable};
use super::session::{Session, eprint_quietly};
use crate::{Error, Module, Options, Report, Result};

/// The passes get as much stack on a worker as they have on the main thread.
const WORKER_STACK: usize = 8 << 20;

/// Which files a report speaks for.
#[derive(Default)]
pub struct Coverage {
    pub analysed: usize,
    /// The files that could not be analysed. The user has been told why.
    pub failed: Vec<String>,
    /// The files that make coroutines, and that the build does not optimise.
    pub unoptimised: Vec<String>,
}

impl Coverage {
    /// To be asked once the results for the other files are out.
    pub fn require_complete(&self) -> Result<()> {
        if self.failed.is_empty() {
            return Ok(());
        }
        let all = counted((self.analysed + self.failed.len()) as u64, "file");
        let (count, names) = (self.failed.len(), some_of(&self.failed));
        Err(Error::new(format!("{count} of {all} could not be analysed: {names}")))
    }
}

/// The first of several files, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    match names {
        [] => String::new(),
        [only] => format!("`{only}`"),
        [first, rest @ ..] => format!("`{first}` and {} more", rest.len()),
    }
}

pub struct Project {
    units: Vec<Unit>,
    /// The files whose commands could not be read.
    broken: Vec<(String, Error)>,
}

impl Project {
    /// The C++ compilations of `files`, or of the whole database if there are none.
    pub fn open(
        place: &Path,
        files: &[PathBuf],
        clang: &ClangArgs,
        session: &Session,
    ) -> Result<Self> {
        let mut database = session.phase("read", || Database::read(place))?;
        if !files.is_empty() {
            database.select(files)?;
        }
        let mut project = Self { units: Vec::new(), broken: Vec::new() };
        let (mut compilers, mut seen) = (Compilers::new(clang), HashSet::new());
        for entry in &database.entries {
            match CompileCommand::of(entry) {
                Ok(Some(command)) => {
                    let place = [&entry.directory, &entry.file].map(|path| real_path(path));
                    if seen.insert((place, command.clone())) {
                        project.units.push(compilers.unit(entry, command)?);
                    }
                }
                Ok(None) if files.is_empty() => {}
                Ok(None) => session.warn(&format!("`{}` is not compiled as C++", entry.name())),
                Err(error) => project.broken.push((entry.name(), error)),
            }
        }
        if project.units.is_empty() && project.broken.is_empty() {
            let among = if files.is_empty() { "" } else { " among those named" };
            return Err(Error::new(format!("`{}` lists no C++ file{among}", database.name)));
        }
        let replaced = project.units.iter().filter_map(|unit| unit.replaced_compiler.as_ref());
        for compiler in replaced.filter(|_| !clang.names_clang()).collect::<BTreeSet<_>>() {
            session.warn(&format!(
                "the build uses `{compiler}`, which is not a clang that coroc can use; these verdicts are for a build with one"
            ));
        }
        Ok(project)
    }

    /// Analyses the files in parallel. One that fails is reported, and the others go on.
    pub fn analyse(
        self,
        detail: Detail,
        options: &Options,
        session: &Session,
    ) -> Result<(Report, Coverage)> {
        let (painter, sources) = (session.stderr_painter(), &session.sources);
        let colored = session.colors_stderr();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(options.threads);
        let pool = pool.stack_size(WORKER_STACK).build();
        let pool = pool.map_err(|error| Error::new(format!("cannot start threads: {error}")))?;
        let results: Vec<Result<Report, String>> =
            session.counted_phase("analyse", self.units.len(), |progress| {
                let analyse = |unit: &Unit| {
                    progress.set_message(printable(&unit.name).into_owned());
                    let mut messages = String::new();
                    let report = unit.ir(detail, colored, &mut messages).and_then(|ir| {
                        with_ir(unit, ir, sources, |ir, name| {
                            contained(|| report_of(ir, name, options))
                        })
                    });
                    progress.inc(1);
                    report.map_err(|error| messages + &failure(&unit.name, error, &painter))
                };
                // Files differ widely in cost, so each is a job of its own.
                pool.install(|| self.units.par_iter().with_max_len(1).map(analyse).collect())
            });

        let (mut reports, mut coverage) = (Vec::new(), Coverage::default());
        for (name, error) in self.broken {
            eprint_quietly(&failure(&name, error, &painter));
            coverage.failed.push(name);
        }
        for (unit, result) in self.units.into_iter().zip(results) {
            match result {
                Ok(report) => {
                    if !unit.is_optimised && !report.remarks.is_empty() {
                        coverage.unoptimised.push(unit.name);
                    }
                    reports.push(report);
                }
                Err(messages) => {
                    eprint_quietly(&messages);
                    coverage.failed.push(unit.name);
                }
            }
        }
        if !coverage.unoptimised.is_empty() {
            let names = some_of(&coverage.unoptimised);
            session.warn(&format!(
                "the build does not optimise {names}, and so elides nothing there; these verdicts are for `-O2`"
            ));
        }
        coverage.analysed = reports.len();
        Ok((merge::merge(reports), coverage))
    }

    /// The module of the project's first compilation.
    pub fn first_module(mut self, detail: Detail, session: &Session) -> Result<Module, Failure> {
        let painter = session.stderr_painter();
        let mut messages = String::new();
        let (name, module) = match self.broken.pop() {
            Some((name, error)) => (name, Err(error)),
            None => {
                let (unit, colored) = (&self.units[0], session.colors_stderr());
                if self.units.len() > 1 {
                    let (name, count) = (&unit.name, self.units.len());
                    session
                        .warn(&format!("`{name}` is compiled in {count} ways; this is the first"));
                }
                let ir = session.phase("clang", || unit.ir(detail, colored, &mut messages));
                let import = |ir| with_ir(unit, ir, &session.sources, Module::import_llvm);
                (unit.name.clone(), session.phase("import", || ir.and_then(import)))
            }
        };
        module.map_err(|error| {
            session.eprint(&(messages + &failure(&name, error, &painter)));
            Failure::Reported
        })
    }
}

/// The verdicts that `coroc cc` gets for one entry of the database, from its IR. `name` is what errors call that text.
fn report_of(ir: &str, name: &str, options: &Options) -> Result<Report> {
    Ok(Module::import_for_editing(ir, name)?.hand_back(ir, options)?.report)
}

/// Lends a file's IR and a name for it to `work`. The text is large, so it is kept only for an error's excerpt.
fn with_ir<T>(
    unit: &Unit,
    ir: String,
    sources: &Sources,
    work: impl FnOnce(&str, &str) -> Result<T>,
) -> Result<T> {
    let name = format!("<IR of {}>", unit.name);
    work(&ir, &name).inspect_err(|_| sources.add(&name, Kind::Ir, Some(ir)))
}

fn failure(file: &str, error: Error, painter: &Painter) -> String {
    let mut named = Error::new(format!("cannot analyse `{file}`: {}", error.message()));
    if let Some(help) = error.help() {
        named = named.with_help(help);
    }
    painter.error(&named.at(error.location().cloned()))
}
