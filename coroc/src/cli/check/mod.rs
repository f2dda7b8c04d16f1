//! `coroc check`: interprets a program before and after the passes, runs it without and with elision, and
//! compares the four.

mod compare;
mod native;

use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use coro_interp::{Config, End, Limit};

use self::compare::{Ending, Run};
use self::native::Launcher;
use super::args::ProgramArgs;
use super::render::{Finding, Gravity};
use super::session::Session;
use super::{Failure, Outcome, lower};
use crate::{Options, names};

const EXAMPLES: &str = "\
Examples:
  coroc check generator.coro
  coroc check --fuel 1000000 main.cpp -- input.txt

Exit status: 0 if the runs agree and none has a fault, whatever the program's own status; else 1.
The program runs twice as native code with your rights. This is no sandbox.";

/// Look for misuse of coroutines in a program, and check that elision leaves its behaviour alone
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Stop interpreting after about this many instructions
    #[arg(long, value_name = "N", default_value_t = Config::default().fuel)]
    fuel: u64,

    #[command(flatten)]
    program: ProgramArgs,
}

const BEFORE: &str = "the interpreter before the passes";
const AFTER: &str = "the interpreter after the passes";
const UNELIDED: &str = "native code without elision";
const ELIDED: &str = "native code with elision";

pub fn main(args: Args, session: &Session) -> Outcome {
    let options = args.program.pipeline.options(session);
    let (module, host) = args.program.read(&options, session)?;
    let argv = args.program.argv();
    let config =
        Config { args: argv.iter().map(|arg| arg.as_bytes().into()).collect(), fuel: args.fuel };
    let interpret =
        |ir: &coro_ir::Module| session.phase("interpret", || coro_interp::run(ir, &config));
    let tell = |finding: Finding| session.eprint(&session.stderr_painter().finding(&finding));

    let before = interpret(&module.ir);
    if let End::Fault(fault) = &before.end {
        pass_through(&before.stdout, &before.stderr, session);
        tell(Finding::of_fault(fault, &module.ir));
        return Err(Failure::Reported);
    }
    let mut findings: Vec<_> =
        before.leaks.iter().map(|leak| Finding::of_leak(leak, &module.ir)).collect();
    findings.extend(why_unfinished(&before.end, &module.ir));
    let mut runs = vec![Run::interpreted(BEFORE, before)];

    let launcher = Launcher::new(argv, &module.ir)?;
    let unelided =
        lower::for_code(module.clone(), &Options { elide: false, ..options.clone() }, session)?;
    let elided = lower::for_code(module, &Options { check_frames: true, ..options }, session)?;
    let after = interpret(&elided.ir);
    if let End::Fault(fault) = &after.end {
        findings.push(Finding::of_fault(fault, &elided.ir).with_help(
            "the fault is there only after the passes: a promise that the interpreter does not check is false, or coroc has a bug",
        ));
    }
    runs.push(Run::interpreted(AFTER, after));

    let unelided = session.phase("generate code", || unelided.jit(&host))?;
    let elided = session.phase("generate code", || elided.jit(&host))?;
    session.end_compilation();
    let (reference, time) = launcher.run(UNELIDED, unelided, None, session)?;
    let (checked, _) = launcher.run(ELIDED, elided, Some(time), session)?;
    pass_through(&checked.stdout, &checked.stderr, session);
    runs.extend([reference, checked]);

    findings.extend(compare::disagreement(&runs));
    let has_failed = findings.iter().any(|finding| finding.gravity == Gravity::Error);
    for finding in findings {
        tell(finding);
    }
    if has_failed {
        return Err(Failure::Reported);
    }
    tell(verdict(&runs));
    Ok(())
}

/// Prints the program's output. A closed pipe is ignored, so that the exit status is still the check's.
fn pass_through(stdout: &[u8], stderr: &[u8], session: &Session) {
    _ = session.print(stdout);
    _ = std::io::stderr().write_all(stderr);
    if !stderr.is_empty() && !stderr.ends_with(b"\n") {
        session.eprint("\n");
    }
}

fn why_unfinished(end: &End, ir: &coro_ir::Module) -> Option<Finding> {
    let finding = match end {
        End::NotModelled { what, at } => {
            let message =
                format!("the interpreter does not model {}", names::demangle_quoted(what));
            Finding::new(Gravity::Warning, message).with_code("not-modelled").at(
                at,
                "it stopped here",
                ir,
            )
        }
        End::Exhausted(Limit::Fuel) => {
            Finding::new(Gravity::Warning, "the interpreter ran out of fuel")
                .with_code("out-of-fuel")
                .with_help("give it more with `--fuel`, or run the program on a smaller input")
        }
        End::Exhausted(limit) => {
            let what = match limit {
                Limit::CallDepth => "calls nest too deeply",
                Limit::Output => "output is too long",
                _ => "memory is too large",
            };
            Finding::new(Gravity::Warning, format!("the program's {what} for the interpreter"))
                .with_code("over-limit")
        }
        End::Exited(_) | End::Aborted { .. } | End::Fault(_) => return None,
    };
    Some(finding.with_note("the rest of the run is checked only by comparing native code"))
}

fn verdict(runs: &[Run]) -> Finding {
    let success = |message| Finding::new(Gravity::Success, message);
    let ending = &runs[runs.len() - 1].ending;
    let stopped = runs.iter().find(|run| run.ending == Ending::Unfinished).map(|run| run.name);
    if stopped == Some(BEFORE) {
        return success(format!("native code agrees with and without elision, and {ending}"));
    }
    let finding = success(format!(
        "no fault; the interpreter and native code agree, and the program {ending}"
    ));
    match stopped {
        Some(name) => {
            finding.with_note(format!("{name} stopped early, as at inlined code of a library"))
        }
        None => finding,
    }
}
