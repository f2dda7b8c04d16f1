//! Random coroutine programs, which must mean the same to the interpreter before the passes and after them,
//! and as native code with elision and without.
//!
//! docs/checking.md says how to run more of them.

mod oracle;
mod program;
mod random;
mod shrink;
mod worker;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use libtest_mimic::{Arguments, Failed, Trial};

use crate::oracle::{Counts, Failure};
use crate::worker::Worker;

const AGREED: &str = "programs that agreed";
const DISCARDED: &str = "seeds that gave no valid program";

/// What a run of the default length has to reach, or the generator has stopped testing it.
const EXPECTED: &[&str] = &[
    "elided by proof Completes",
    "elided by proof Confined",
    "elided by proof Destroyed",
    "elided by proof Promised",
    "elided to Parent",
    "elided to Stack",
    "on the heap as Escapes",
    "on the heap as Overlaps",
    "on the heap as Recursive",
    "on the heap as TooLarge",
    "on the heap as Unwinds",
];
const DEFAULT_PROGRAMS: u64 = 500;

fn main() {
    if std::env::var_os(worker::VARIABLE).is_some() {
        return worker::serve();
    }
    let trials = vec![
        Trial::test("random_programs_agree", random_programs_agree),
        Trial::test("a_failure_shrinks", a_failure_shrinks),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn setting(name: &str, default: u64) -> Result<u64, Failed> {
    let Ok(text) = std::env::var(name) else { return Ok(default) };
    Ok(text.parse().map_err(|_| format!("{name} is not a number: {text}"))?)
}

#[derive(Default)]
struct Progress {
    counts: Counts,
    failures: Vec<(u64, Failure)>,
}

impl Progress {
    fn count(&self, what: &str) -> u64 {
        self.counts.get(what).copied().unwrap_or(0)
    }

    fn add(&mut self, seed: u64, outcome: Result<Counts, Failure>) {
        let counts = match outcome {
            Ok(counts) => counts,
            Err(failure) => {
                eprintln!("{}", summary(seed, &failure));
                return self.failures.push((seed, failure));
            }
        };
        let has_agreed = counts.contains_key(AGREED);
        counts.into_iter().for_each(|(what, times)| *self.counts.entry(what).or_default() += times);
        if has_agreed && self.count(AGREED).is_multiple_of(10_000) {
            eprintln!("{} programs have agreed", self.count(AGREED));
        }
    }
}

fn random_programs_agree() -> Result<(), Failed> {
    let (first, wanted) = (setting("COROC_SEED", 0)?, setting("COROC_PROGRAMS", DEFAULT_PROGRAMS)?);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (jobs, max_failures) =
        (setting("COROC_JOBS", cores as u64)?, setting("COROC_FAILURES", 1)?);
    let (next, progress) = (AtomicU64::new(0), Mutex::new(Progress::default()));
    let (start, seconds) = (Instant::now(), setting("COROC_SECONDS", u64::MAX)?);
    let work = || {
        let mut worker = Worker::default();
        while start.elapsed().as_secs() < seconds {
            let seen = progress.lock().expect("no thread panics");
            if seen.count(AGREED) >= wanted || seen.failures.len() as u64 >= max_failures {
                return;
            }
            drop(seen);
            let seed = first.wrapping_add(next.fetch_add(1, Ordering::Relaxed));
            let outcome = worker.check(seed, None);
            progress.lock().expect("no thread panics").add(seed, outcome);
        }
    };
    std::thread::scope(|scope| (0..jobs.max(1)).for_each(|_| _ = scope.spawn(work)));

    let progress = progress.into_inner()?;
    progress.counts.iter().for_each(|(what, times)| eprintln!("{times:>10}  {what}"));
    if !progress.failures.is_empty() {
        let reports: Result<Vec<_>, _> =
            progress.failures.iter().map(|(seed, failure)| report(*seed, failure)).collect();
        return Err(reports?.join("\n").into());
    }
    if progress.count(AGREED) >= DEFAULT_PROGRAMS {
        let missed: Vec<_> = EXPECTED.iter().filter(|what| progress.count(what) == 0).collect();
        if !missed.is_empty() {
            return Err(format!("no program reached {missed:?}").into());
        }
        if progress.count(DISCARDED) > progress.count(AGREED) / 4 {
            return Err("too many seeds gave no valid program".into());
        }
    }
    Ok(())
}

fn summary(seed: u64, failure: &Failure) -> String {
    format!("seed {seed}: {}: {}", failure.step, failure.detail.replace('\n', " "))
}

/// Shrinks a failure, and writes it to a file.
fn report(seed: u64, failure: &Failure) -> Result<String, Failed> {
    let mut summary = summary(seed, failure);
    if failure.step == "the generator" {
        return Ok(summary);
    }
    eprintln!("shrinking the program of seed {seed}");
    let mut worker = Worker::default();
    let kind = |failure: &Failure| {
        (failure.step.clone(), failure.detail.split(':').next().map(str::to_owned))
    };
    let source = shrink::shrink(seed, &mut |source| match worker.check(seed, Some(source)) {
        Err(smaller) if kind(&smaller) == kind(failure) => {
            summary = self::summary(seed, &smaller);
            true
        }
        _ => false,
    });
    let folder = coro_tests::profile_dir().join("generated");
    let path = folder.join(format!("{seed}.coro"));
    std::fs::create_dir_all(&folder)?;
    std::fs::write(&path, format!("{source}; {summary}\n"))?;
    Ok(format!("{summary}\n  {} lines in {}", source.lines().count(), path.display()))
}

/// Takes "it has a destroy, and it catches an exception" for a failure, since the compiler has none to offer.
fn a_failure_shrinks() -> Result<(), Failed> {
    let fails = |source: &str| {
        source.contains("  coro.destroy")
            && oracle::Valid::new(source).is_some_and(|valid| valid.output.contains("77\n"))
    };
    let failing = |seed| {
        oracle::generate(seed, &mut BTreeSet::new()).filter(|(program, _)| fails(&program.source))
    };
    let (seed, (large, _)) = (0..100)
        .find_map(|seed| Some((seed, failing(seed)?)))
        .ok_or("no program throws and destroys")?;
    let small = shrink::shrink(seed, &mut { fails });
    if !fails(&small) || small.len() > large.source.len() / 2 {
        return Err(format!("seed {seed} shrinks only to this:\n{small}").into());
    }
    Ok(())
}
