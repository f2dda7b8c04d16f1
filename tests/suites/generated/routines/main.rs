//! Programs of `examples/gc_language`, which must print the same under its collector as they do in Python.
//!
//! docs/checking.md says how to run more of them.

mod builder;
#[path = "../campaign.rs"]
mod campaign;
mod liveness;
mod oracle;
mod program;
#[path = "../random.rs"]
mod random;
mod semantics;
mod server;
mod worker;

#[path = "../../../../examples/gc_language"]
mod language {
    pub mod clif;
    pub mod heap;
    pub mod jit;
    pub mod lower;
    pub mod runtime;
    pub mod syntax;
    pub mod target;
}

use libtest_mimic::{Arguments, Failed, Trial};

use crate::campaign::{AGREED, Campaign, Failure};
use crate::oracle::{Oracle, WAYS};
use crate::program::program;
use crate::worker::Way;

const DEFAULT_PROGRAMS: u64 = 12;
const EXPECTED: &[&str] = &[
    "sites: Heap",
    "sites: Stack",
    "sites: Parent",
    "sites: SideStack",
    "programs that stepped a running generator",
    "programs that caught a close",
    "programs whose collector ran a cleanup",
    "programs that awaited a task",
];

fn main() {
    if std::env::args().nth(1).as_deref() == Some(worker::ARGUMENT) {
        return worker::serve();
    }
    let mut trials = vec![
        Trial::test("random_programs_agree_with_python", random_programs_agree_with_python),
        Trial::test("a_lost_root_is_caught", a_lost_root_is_caught),
    ];
    for (name, source) in semantics::programs() {
        trials.push(Trial::test(format!("semantics/{name}"), move || agrees(&source)));
    }
    for (name, source) in liveness::PROGRAMS {
        trials.push(Trial::test(format!("liveness/{name}"), || liveness::check(source)));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn agrees(source: &str) -> Result<(), Failed> {
    let counts =
        Oracle::new().check(source, &WAYS).map_err(|it| format!("{}: {}", it.step, it.detail))?;
    if counts.contains_key(AGREED) { Ok(()) } else { Err("it was not compared".into()) }
}

fn random_programs_agree_with_python() -> Result<(), Failed> {
    let campaign = Campaign { default_programs: DEFAULT_PROGRAMS, expected: EXPECTED };
    let new_checker = || {
        let mut oracle = Oracle::new();
        move |seed| oracle.check(&program(seed), &WAYS)
    };
    if campaign.run(new_checker, report)?.count(AGREED) == 0 {
        return Err("no program was checked".into());
    }
    Ok(())
}

/// Writes a failure's program to a file.
fn report(seed: u64, failure: &Failure, shrinks: bool) -> Result<String, Failed> {
    let mut source = program(seed);
    if shrinks && failure.step != Failure::GENERATOR {
        // The failing way's survivors are compared with those of its front end's first.
        let failed = WAYS.into_iter().filter(|way| format!("{way:?}") == failure.step);
        let mut ways: Vec<Way> = failed.flat_map(|way| [way.front_end(), way]).collect();
        ways.dedup();
        source = Oracle::new().shrink(&source, failure, &ways);
    }
    let (path, summary) =
        (campaign::failures_dir()?.join(format!("{seed}.toy")), failure.summary(seed));
    std::fs::write(&path, format!("# {summary}\n{source}"))?;
    Ok(format!("{summary}\nthe program is {}", path.display()))
}

fn a_lost_root_is_caught() -> Result<(), Failed> {
    const SEEDS: u64 = 5;
    let mut oracle = Oracle::new();
    for way in [Way::LosingFrameRoot, Way::LosingStackRoot] {
        let failure = (0..SEEDS).find_map(|seed| oracle.check(&program(seed), &[way]).err());
        if !failure.as_ref().is_some_and(|it| it.detail.starts_with("a stale reference")) {
            return Err(format!("{way:?} gives {failure:?}").into());
        }
    }
    Ok(())
}
