//! Random coroutine programs, which must mean the same to the interpreter before the passes and after them,
//! and as native code with elision and without.
//!
//! docs/checking.md says how to run more of them.

mod campaign;
mod native;
mod oracle;
mod program;
mod random;
mod shrink;
mod worker;

use std::collections::BTreeSet;

use libtest_mimic::{Arguments, Failed, Trial};

use crate::campaign::{AGREED, Campaign, Failure};
use crate::program::feature;
use crate::worker::Worker;

const DISCARDED: &str = "seeds that gave no valid program";

const EXPECTED: &[&str] = &[
    "elided by post-dominance",
    "elided without post-dominance",
    "elided by proof Completes",
    "elided by proof Confined",
    "elided by proof Destroyed",
    "elided by proof Promised",
    "elided to Parent",
    "elided to SideStack",
    "elided to Stack",
    "on the heap as Escapes",
    "on the heap as Overlaps",
    "on the heap as Recursive",
    "on the heap as TooLarge",
    "on the heap as Unwinds",
    feature::HEADER_IN_PROMISE,
    feature::NO_RETURN_EXIT,
    feature::SEVERAL_RESULTS,
    feature::TYPED_CATCH,
    feature::UNMARKED_SLOT,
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

fn random_programs_agree() -> Result<(), Failed> {
    let new_checker = || {
        let mut worker = Worker::default();
        move |seed| worker.check(seed, None)
    };
    let campaign = Campaign { default_programs: DEFAULT_PROGRAMS, expected: EXPECTED };
    let progress = campaign.run(new_checker, report)?;
    if progress.count(DISCARDED) > progress.count(AGREED).max(DEFAULT_PROGRAMS) / 4 {
        return Err("too many seeds gave no valid program".into());
    }
    Ok(())
}

/// Writes a failure's program to a file.
fn report(seed: u64, failure: &Failure, shrinks: bool) -> Result<String, Failed> {
    let mut summary = failure.summary(seed);
    if failure.step == Failure::GENERATOR {
        return Ok(summary);
    }
    let mut worker = Worker::default();
    let mut fails = |source: &str| match worker.check(seed, Some(source)) {
        Err(smaller) if smaller.is_like(failure) => {
            summary = smaller.summary(seed);
            true
        }
        _ => false,
    };
    let source = if shrinks {
        eprintln!("shrinking the program of seed {seed}");
        shrink::shrink(seed, &mut fails)
    } else {
        oracle::generate(seed, &mut BTreeSet::new()).ok_or("the program is gone")?.0.source
    };
    let path = campaign::failures_dir()?.join(format!("{seed}.coro"));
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
