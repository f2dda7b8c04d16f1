//! Checks seed after seed on several threads, for either generator.
//!
//! docs/checking.md lists the settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use libtest_mimic::Failed;

pub const AGREED: &str = "programs that agreed";

/// How often each thing happened.
pub type Counts = BTreeMap<String, u64>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Which step went wrong.
    pub step: String,
    pub detail: String,
}

impl Failure {
    /// The step of a failure that is not the compiler's.
    pub const GENERATOR: &str = "the generator";

    /// Whether two failures are alike enough for one's program to stand for the other's: they have the same step,
    /// and the same detail up to its first colon.
    pub fn is_like(&self, other: &Self) -> bool {
        self.step == other.step && self.detail.split(':').next() == other.detail.split(':').next()
    }

    pub fn summary(&self, seed: u64) -> String {
        format!("seed {seed}: {}: {}", self.step, self.detail.replace('\n', " "))
    }
}

/// Says where the output of a run first differs from what it should be.
pub fn compare(expected: &str, found: &str) -> Result<(), String> {
    if expected == found {
        return Ok(());
    }
    let same = expected.lines().zip(found.lines()).take_while(|(a, b)| a == b).count();
    let [expected, found] =
        [expected, found].map(|text| text.lines().nth(same).unwrap_or("nothing"));
    Err(format!("the output differs: line {} is {found}, not {expected}", same + 1))
}

fn setting(name: &str, default: u64) -> Result<u64, Failed> {
    let Ok(text) = std::env::var(name) else { return Ok(default) };
    Ok(text.parse().map_err(|_| format!("{name} is not a number: {text}"))?)
}

/// Where failing programs are left.
pub fn failures_dir() -> std::io::Result<PathBuf> {
    let folder = coro_tests::profile_dir().join("generated");
    std::fs::create_dir_all(&folder).map(|()| folder)
}

pub struct Campaign {
    pub default_programs: u64,
    /// What a run of the default length has to reach, or the generator has stopped testing it.
    pub expected: &'static [&'static str],
}

#[derive(Default)]
pub struct Progress {
    counts: Counts,
    failures: Vec<(u64, Failure)>,
}

impl Progress {
    pub fn count(&self, what: &str) -> u64 {
        self.counts.get(what).copied().unwrap_or(0)
    }

    fn add(&mut self, seed: u64, outcome: Result<Counts, Failure>, wanted: u64) {
        let counts = match outcome {
            Ok(counts) => counts,
            Err(failure) => {
                eprintln!("{}", failure.summary(seed));
                return self.failures.push((seed, failure));
            }
        };
        let has_agreed = counts.contains_key(AGREED);
        for (what, times) in counts {
            *self.counts.entry(what).or_default() += times;
        }
        if has_agreed && self.count(AGREED).is_multiple_of((wanted / 10).max(500)) {
            eprintln!("{} programs have agreed", self.count(AGREED));
        }
    }
}

impl Campaign {
    /// Each thread gets a checker of its own from `new_checker`. `report` leaves a failure's program in a file,
    /// shrunk if it is told so, and describes it.
    pub fn run<Checker: FnMut(u64) -> Result<Counts, Failure>>(
        &self,
        new_checker: impl Fn() -> Checker + Sync,
        report: impl Fn(u64, &Failure, bool) -> Result<String, Failed>,
    ) -> Result<Progress, Failed> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let jobs = setting("COROC_JOBS", cores as u64)?;
        let next_seed = AtomicU64::new(setting("COROC_SEED", 0)?);
        let wanted = setting("COROC_PROGRAMS", self.default_programs)?;
        let max_failures = setting("COROC_FAILURES", 1)?;
        let shrinks = setting("COROC_SHRINK", 1)? != 0;
        let (start, seconds) = (Instant::now(), setting("COROC_SECONDS", u64::MAX)?);

        let progress = Mutex::new(Progress::default());
        let lock = || progress.lock().expect("no thread panics");
        let is_over = |seen: &Progress| {
            seen.count(AGREED) >= wanted || seen.failures.len() as u64 >= max_failures
        };
        let work = || {
            let mut check = new_checker();
            while start.elapsed().as_secs() < seconds && !is_over(&lock()) {
                let seed = next_seed.fetch_add(1, Ordering::Relaxed);
                let outcome = check(seed);
                lock().add(seed, outcome, wanted);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..jobs.max(1) {
                scope.spawn(work);
            }
        });

        let progress = progress.into_inner()?;
        for (what, times) in &progress.counts {
            eprintln!("{times:>10}  {what}");
        }
        if !progress.failures.is_empty() {
            let reports = progress.failures.iter().map(|(seed, own)| report(*seed, own, shrinks));
            return Err(reports.collect::<Result<Vec<_>, _>>()?.join("\n").into());
        }
        let missed: Vec<_> =
            self.expected.iter().filter(|what| progress.count(what) == 0).collect();
        if progress.count(AGREED) >= self.default_programs && !missed.is_empty() {
            return Err(format!("no program reached {missed:?}").into());
        }
        Ok(progress)
    }
}
