//! Random C++ programs, which must print the same in the JIT and as an object as they do from `clang -O0`.
//!
//! docs/checking.md says how to run more of them.

#[path = "../campaign.rs"]
mod campaign;
mod oracle;
mod program;
#[path = "../random.rs"]
mod random;
mod refused;
mod shrink;
mod verdicts;

use libtest_mimic::{Arguments, Failed, Trial};

use crate::campaign::{AGREED, Campaign, Failure};
use crate::oracle::{HOST, Oracle};
use crate::program::Program;

const DEFAULT_PROGRAMS: u64 = 300;
const EXPECTED: &[&str] = &[
    oracle::ON_HEAP,
    oracle::ON_STACK,
    oracle::IN_PARENT,
    oracle::ON_SIDE_STACK,
    oracle::LAUNCHED,
    refused::COMPARED,
    "coroutines of a deep recursion: sites elided",
    "coroutines owned through their promise: sites elided",
    "coroutines that end in a handshake: sites elided",
    "coroutines whose owner is converted late: sites elided",
];

fn main() {
    let trials = vec![
        Trial::test("random_cpp_programs_agree", random_cpp_programs_agree),
        Trial::test("a_cpp_failure_shrinks", a_cpp_failure_shrinks),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn random_cpp_programs_agree() -> Result<(), Failed> {
    let oracle = Oracle::new()?;
    let campaign = Campaign { default_programs: DEFAULT_PROGRAMS, expected: EXPECTED };
    let progress = campaign.run(
        || |seed| oracle.check(&Program::new(seed), seed),
        |seed, failure, shrinks| report(&oracle, seed, failure, shrinks),
    )?;
    if progress.count(AGREED) == 0 {
        return Err("no program was checked".into());
    }
    Ok(())
}

/// Writes a failure's program to a file that needs no other, with the commands that run it.
fn report(oracle: &Oracle, seed: u64, failure: &Failure, shrinks: bool) -> Result<String, Failed> {
    let (mut program, mut summary) = (Program::new(seed), failure.summary(seed));
    // Whatever breaks a program would pass for a fault of the generator.
    if shrinks && failure.step != Failure::GENERATOR {
        eprintln!("shrinking the program of seed {seed}");
        program.body = shrink::shrink(&program.body, &mut |body| match oracle
            .check(&Program { body: body.into(), ..program.clone() }, seed)
        {
            Err(smaller) if smaller.is_like(failure) => {
                summary = smaller.summary(seed);
                true
            }
            _ => false,
        });
    }
    let commands = oracle::commands(&program, seed).map(|command| format!("//   {command}\n"));
    let (commands, source) = (commands.concat(), program.source());
    let path = campaign::failures_dir()?.join(format!("{seed}.cpp"));
    let text = format!("// {summary}\n{commands}#ifdef HOST\n{HOST}#else\n{source}#endif\n");
    std::fs::write(&path, text)?;
    let lines = program.body.lines().count();
    Ok(format!("{summary}\n  the last {lines} lines of {}", path.display()))
}

/// Takes "it has a handler, and it is a valid program" for a failure, since the compiler has none to offer.
fn a_cpp_failure_shrinks() -> Result<(), Failed> {
    let oracle = Oracle::new()?;
    let has_handler = |body: &str| body.contains("} catch (Gone&) {");
    let mut programs = (0..100).map(Program::new);
    let large = programs.find(|program| has_handler(&program.body)).ok_or("no such handler")?;
    let mut fails = |body: &str| {
        has_handler(body) && oracle.is_valid(&Program { body: body.into(), ..large.clone() })
    };
    let small = shrink::shrink(&large.body, &mut fails);
    if !fails(&small) || small.len() > large.body.len() / 4 {
        return Err(format!("it shrinks only to this:\n{small}").into());
    }
    Ok(())
}
