//! Runs one job of clang as a front half and a back half, and applies the plan between them.

use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::process::{Command, Output, Stdio};

use super::jobs::Job;
use crate::cli::render::Kind;
use crate::cli::session::Session;
use crate::hand_back::HandedBack;
use crate::{Error, Module, Options, Result};

/// Why the jobs cannot go on.
pub enum Stop {
    /// The front end has found an error in the source, and said so.
    Rejected,
    /// A frame had to be elided and was not.
    Requirement(Error),
    /// The back half has failed, for this reason. Only the command as it was given can tell whose fault that is.
    BackEndFailed(Error),
    /// Anything else, which the driver is better at reporting.
    Failed,
}

pub fn run_as_it_is(job: &Job, messages: &mut Vec<u8>) -> Result<(), Stop> {
    let output = job.as_it_is().stdout(Stdio::inherit()).output().map_err(|_| Stop::Failed)?;
    messages.extend(output.stderr);
    if output.status.success() { Ok(()) } else { Err(Stop::Failed) }
}

/// Gives the reason, if the IR had to go through as it was.
pub fn compile(
    job: &Job,
    options: &Options,
    messages: &mut Vec<u8>,
    session: &Session,
) -> Result<Option<Error>, Stop> {
    let wants_lines = options.require_elision.is_some() || options.check_promises;
    let front = job.front_half(wants_lines).output().map_err(|_| Stop::Failed)?;
    messages.extend(&front.stderr);
    match front.status.code() {
        Some(0) => {}
        Some(1) => return Err(Stop::Rejected),
        _ => return Err(Stop::Failed),
    }
    let ir = String::from_utf8_lossy(&front.stdout);
    let (edited, refusal) = match elide(&ir, &format!("<IR of {}>", job.input()), options, session)
    {
        Ok(None) => (None, None),
        Ok(Some(handed_back)) => {
            handed_back.check_requirement(options).map_err(Stop::Requirement)?;
            (handed_back.edited, None)
        }
        Err(why) => (None, Some(why)),
    };

    let text = edited.as_ref().map_or(&front.stdout[..], String::as_bytes);
    let back = with_input(job.back_half(edited.is_some()), text).map_err(|_| Stop::Failed)?;
    if !back.status.success() {
        let said = String::from_utf8_lossy(&back.stderr);
        let cause = said.lines().find(|line| !line.is_empty()).map(str::to_owned);
        let cause = cause.unwrap_or_else(|| back.status.to_string());
        return Err(Stop::BackEndFailed(Error::new(format!("clang fails on the IR: {cause}"))));
    }
    messages.extend(back.stderr);
    Ok(refusal)
}

/// None if there is nothing to prove or to check.
fn elide(ir: &str, name: &str, options: &Options, session: &Session) -> Result<Option<HandedBack>> {
    if options.require_elision.is_some() {
        session.sources.add(name, Kind::Ir, Some(ir.to_owned()));
    } else if !ir.contains("@llvm.coro.id(") {
        return Ok(None);
    }
    // A fault of ours must not stop a build, nor say more than the one warning.
    panic::set_hook(Box::new(|_| {}));
    let prove = || Module::import_for_editing(ir, name)?.hand_back(ir, options);
    let outcome = panic::catch_unwind(AssertUnwindSafe(prove));
    drop(panic::take_hook());
    let outcome = outcome.unwrap_or_else(|_| Err(Error::new("coroc has met a bug of its own")));
    outcome.map(Some)
}

fn with_input(mut command: Command, input: &[u8]) -> std::io::Result<Output> {
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let stdin = child.stdin.take();
    std::thread::scope(|scope| {
        // If clang stops reading, its status says why.
        scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    })
}
