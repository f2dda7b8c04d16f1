//! Builds the programs of one seed into an executable, and runs it.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use coro_tests::process::{finish, succeed};
use coro_tests::tests_dir;
use cranelift_codegen::ir::Function;
use cranelift_module::FuncId;
use libtest_mimic::Failed;
use tempfile::TempDir;

use crate::campaign::{AGREED, Counts, Failure};
use crate::object::{Object, entry_of};
use crate::program::{Program, Version};
use crate::target::Target;

pub const DISCARDED: &str = "programs left out for a fault of Cranelift's";

/// Linking and starting take as long as many programs do, so each seed gives this many.
pub const PROGRAMS_PER_SEED: u64 = 100;

/// The target of a seed, and whether Cranelift optimises.
fn settings(seed: u64) -> (Target, bool) {
    (Target::ALL[seed as usize % 2], (seed / 2).is_multiple_of(2))
}

pub struct Oracle {
    drivers: TempDir,
}

impl Oracle {
    pub fn new() -> Result<Self, Failed> {
        let oracle = Self { drivers: tempfile::tempdir()? };
        for target in Target::ALL {
            let source = tests_dir().join("suites/generated/clif/driver.c");
            // `redirect` changes a return address, so nothing may guard those.
            let flags =
                ["-c", "-O1", "-Wall", "-Werror", "-fno-stack-protector", "-fcf-protection=none"];
            succeed(target.gcc().args(flags).arg(source).arg("-o").arg(oracle.driver(target)))?;
        }
        Ok(oracle)
    }

    fn driver(&self, target: Target) -> PathBuf {
        self.drivers.path().join(target.name()).with_extension("o")
    }

    pub fn check(&self, seed: u64) -> Result<Counts, Failure> {
        let ((target, optimizes), mut counts) = (settings(seed), Counts::new());
        let count = |counts: &mut Counts, what: &str, times: usize| {
            *counts.entry(what.into()).or_default() += times as u64;
        };
        let (mut object, isa) = (Object::new(target), target.isa(optimizes));
        for number in (0..PROGRAMS_PER_SEED).map(|n| seed * PROGRAMS_PER_SEED + n) {
            let program = Program::new(number, target);
            let Some((plain_entry, size)) = object.define_plain(&program, &*isa) else {
                count(&mut counts, DISCARDED, 1);
                continue;
            };
            let marked = object.write(&program, Version::Marked);
            let marked_entry = entry_of(&marked);
            let lowered = object.lower(&program, marked, &mut counts);
            let lowered = lowered.map_err(|error| failure(number, "coroc fails", &error))?;
            match object.define(lowered, &*isa) {
                Ok(()) => object.add_pair(number, [plain_entry, marked_entry]),
                // Its rewrite rules panic on rare types, and coroc can bring their operands together.
                Err(error) if error.contains("isle_opt.rs") => count(&mut counts, DISCARDED, 1),
                Err(error) => return Err(failure(number, "Cranelift fails", &error)),
            }
            count(&mut counts, "instructions", size);
            for feature in program.features() {
                count(&mut counts, &feature, 1);
            }
        }
        for (number, verdict) in self.run(target, object)? {
            let Some(endings) = verdict.strip_prefix("agrees ") else {
                if !self.is_miscompiled_alone(number, target)? {
                    return Err(failure(number, "the run", &verdict));
                }
                eprintln!("program {number} is left out, because Cranelift alone gets it wrong");
                count(&mut counts, DISCARDED, 1);
                continue;
            };
            count(&mut counts, AGREED, 1);
            count(&mut counts, &format!("{AGREED} on {}", target.name()), 1);
            for ending in endings.split(' ') {
                count(&mut counts, &format!("runs: {ending}"), 1);
            }
        }
        Ok(counts)
    }

    /// Whether the plain version does something else once Cranelift optimises it. It then says nothing of coroc.
    fn is_miscompiled_alone(&self, number: u64, target: Target) -> Result<bool, Failure> {
        let (program, mut object) = (Program::new(number, target), Object::new(target));
        let entries =
            [false, true].map(|optimizes| object.define_plain(&program, &*target.isa(optimizes)));
        let [Some((a, _)), Some((b, _))] = entries else { return Ok(false) };
        // The driver compares nothing if the first of a pair crashes.
        object.add_pair(number, [a, b]);
        object.add_pair(number, [b, a]);
        Ok(self.run(target, object)?.iter().any(|(_, verdict)| verdict.starts_with("differs")))
    }

    /// Gives the driver's verdict on each program.
    pub fn run(&self, target: Target, object: Object) -> Result<Vec<(u64, String)>, Failure> {
        let run = |folder: &Path| {
            let (path, program) = (folder.join("programs.o"), folder.join("programs"));
            std::fs::write(&path, object.finish()).map_err(|error| error.to_string())?;
            let mut link = target.gcc();
            succeed(
                link.arg(self.driver(target)).arg(path).args(["-lm", "-s", "-o"]).arg(&program),
            )?;
            finish(&mut target.start(&program), b"")
        };
        let folder = tempfile::tempdir().map_err(|error| error.to_string());
        let finished = folder.and_then(|folder| run(folder.path()));
        let finished = finished.map_err(|detail| Failure { step: "the tools".into(), detail })?;
        let verdict = |line: &str| {
            let (number, verdict) = line.split_once(' ').unwrap_or((line, "the driver dies"));
            (number.parse().expect("a line starts with a number"), verdict.to_owned())
        };
        let verdicts: Vec<_> = finished.stdout.lines().map(verdict).collect();
        if finished.status.success() {
            return Ok(verdicts);
        }
        let detail = format!("{} {}", finished.status, finished.stderr);
        Err(match verdicts.last() {
            Some(&(number, _)) => failure(number, "the driver dies", &detail),
            None => Failure { step: "the tools".into(), detail },
        })
    }
}

fn failure(number: u64, what: &str, detail: &str) -> Failure {
    Failure { step: format!("program {number}"), detail: format!("{what}: {detail}") }
}

/// Both versions of the program that failed, and then what coroc makes of it.
pub fn listings(failure: &Failure) -> Option<[String; 2]> {
    let number: u64 = failure.step.strip_prefix("program ")?.parse().ok()?;
    let (target, optimizes) = settings(number / PROGRAMS_PER_SEED);
    let (program, mut object) = (Program::new(number, target), Object::new(target));
    let list = |title: &str, functions: &[(FuncId, Function)]| {
        let mut text = format!("; {title}\n");
        for (id, function) in functions {
            _ = writeln!(text, "; {id}\n{function}");
        }
        text
    };
    let [plain, marked] = [Version::Plain, Version::Marked].map(|it| object.write(&program, it));
    let features = program.features().join(", ");
    let heading = format!("; {}, Cranelift optimises: {optimizes}, {features}\n", target.name());
    let versions = heading + &list("plain", &plain) + &list("marked", &marked);
    let lowered = object.lower(&program, marked, &mut Counts::new()).unwrap_or_default();
    Some([versions, list("lowered", &lowered)])
}
