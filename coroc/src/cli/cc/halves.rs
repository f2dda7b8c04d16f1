//! Runs one job of clang as a front half and a back half, and applies the plan between them.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use super::jobs::Job;
use crate::cli::contained::contained;
use crate::cli::render::Kind;
use crate::cli::session::Session;
use crate::cli::system;
use crate::hand_back::HandedBack;
use crate::{Error, Module, Options, Result};

/// Why the jobs cannot go on.
pub enum Stop {
    /// The front end has found an error in the source, and said so.
    Rejected,
    /// A frame had to be elided and was not.
    Requirement(Error),
    /// A job has failed, for this reason. Only the command as it was given can tell whose fault that is.
    Failed(String),
}

pub fn run_as_it_is(job: &Job, messages: &mut Vec<u8>) -> Result<(), Stop> {
    let output = job.as_it_is().stdout(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(Stop::Failed(format!("a later step fails: {}", complaint(&output))));
    }
    messages.extend(output.stderr);
    Ok(())
}

/// Gives the reason, if the IR had to go through as it was.
pub fn compile(
    job: &Job,
    options: &Options,
    messages: &mut Vec<u8>,
    session: &Session,
) -> Result<Option<Error>, Stop> {
    let wants_lines = options.require_elision.is_some() || options.check_promises;
    let front = job.front_half(wants_lines).output()?;
    let said_before = messages.len();
    messages.extend(&front.stderr);
    match front.status.code() {
        Some(0) => {}
        Some(1) => return Err(Stop::Rejected),
        _ => return Err(Stop::Failed(format!("clang cannot write the IR: {}", complaint(&front)))),
    }
    let ir = String::from_utf8_lossy(&front.stdout);
    let (edited, refusal) = match elide(&ir, &format!("<IR of {}>", job.input()), options, session)
    {
        Ok(None) => (None, None),
        Ok(Some(handed_back)) => {
            handed_back.report.check_requirement(options).map_err(Stop::Requirement)?;
            (handed_back.edited, None)
        }
        Err(why) => (None, Some(why)),
    };

    let is_edited = edited.is_some();
    let mut text = edited.map_or(front.stdout, String::into_bytes);
    if let Some(step) = job.splitting_step().filter(|_| is_edited) {
        text = succeeded(with_input(step, &text)?)?.stdout;
    }
    let back = with_input(job.back_half(is_edited), &text)?;
    let said = String::from_utf8_lossy(&back.stderr);
    if !(said.contains("warning: ") || said.contains("[-Werror")) {
        messages.extend(succeeded(back)?.stderr);
        return Ok(refusal);
    }
    // IR has neither the source nor its pragmas, so only the whole job can tell which warnings to show, and where.
    messages.truncate(said_before);
    run_as_it_is(job, messages)?;
    if is_edited {
        let mut quiet = job.back_half(is_edited);
        quiet.arg("-w");
        succeeded(with_input(quiet, &text)?)?;
    }
    Ok(refusal)
}

fn succeeded(output: Output) -> Result<Output, Stop> {
    if output.status.success() {
        return Ok(output);
    }
    Err(Stop::Failed(format!("clang fails on the IR: {}", complaint(&output))))
}

fn complaint(output: &Output) -> String {
    let said = String::from_utf8_lossy(&output.stderr);
    let first = said.lines().find(|line| !line.is_empty());
    first.map_or_else(|| output.status.to_string(), str::to_owned)
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(format!("a job cannot be run: {}", system::cause(&error)))
    }
}

/// None if there is nothing to prove or to check.
fn elide(ir: &str, name: &str, options: &Options, session: &Session) -> Result<Option<HandedBack>> {
    if options.require_elision.is_some() {
        session.sources.add(name, Kind::Ir, Some(ir.to_owned()));
    } else if !ir.contains("@llvm.coro.id(") {
        return Ok(None);
    }
    contained(|| Module::import_for_editing(ir, name)?.hand_back(ir, options)).map(Some)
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
