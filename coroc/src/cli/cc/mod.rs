//! `coroc cc`: a compiler launcher that has clang compile with coroc's elision.
//!
//! The driver says which jobs it would run. Each that optimises C++ is run in two halves, with the plan applied to the
//! IR between them. Whenever that cannot be done, the command runs as it was given.

mod halves;
mod jobs;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use self::halves::Stop;
use self::jobs::{Job, Jobs, Work};
use super::args::{PromiseArgs, RequireArgs, byte_count};
use super::session::Session;
use super::{Failure, Outcome, system};
use crate::{Error, Options};

const EXAMPLES: &str = "\
Examples:
  cmake -B build -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_COMPILER_LAUNCHER=\"coroc;cc\"
  make CXX=\"coroc cc clang++\"
  coroc cc --require-elision=parse clang++ -std=c++20 -O2 -c parser.cpp";

/// Run a compiler as it is given, and have clang elide the frames that coroc proves
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Elide no frame larger than this, as in 4096, 64K or 1M
    #[arg(long, value_name = "BYTES", value_parser = byte_count, help_heading = "Optimisation")]
    #[arg(default_value_t = Options::default().max_elided_size)]
    max_elided_size: u64,

    #[command(flatten)]
    require: RequireArgs,

    #[command(flatten)]
    promises: PromiseArgs,

    /// The compiler and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER ARGS", help_heading = None)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn main(args: Args, session: &Session) -> Outcome {
    let options = Options {
        max_elided_size: args.max_elided_size,
        require_elision: args.require.require_elision,
        check_promises: args.promises.check_promises,
        reports_boundary: true,
        ..Options::default()
    };
    let mut as_given = Command::new(&args.command[0]);
    as_given.args(&args.command[1..]);
    let Some(jobs) = Jobs::of(&args.command) else { return become_compiler(as_given) };
    let outcome = run(&jobs, &mut as_given, &options, session);
    if outcome.is_err() {
        jobs.remove_outputs();
    }
    drop(jobs);
    match outcome? {
        Next::Nothing => {
            Jobs::write_database_entry(&args.command);
            Ok(())
        }
        Next::RunAsGiven => become_compiler(as_given),
    }
}

enum Next {
    Nothing,
    RunAsGiven,
}

fn run(
    jobs: &Jobs,
    as_given: &mut Command,
    options: &Options,
    session: &Session,
) -> Result<Next, Failure> {
    for job in &jobs.all {
        match job.work() {
            Work::Unoptimised => {
                let required = options.require_elision.as_ref().map(|_| "--require-elision");
                if let Some(flag) =
                    required.or(options.check_promises.then_some("--check-promises"))
                {
                    session.warn(&format!(
                        "`{flag}` checks nothing here, since only clang with `-O1` or more elides"
                    ));
                }
            }
            Work::Unreachable(why) => give_up(job, &Error::new(why), options, session)?,
            _ => {}
        }
    }
    let Some(first) = jobs.all.iter().find(|job| job.work() == Work::Optimises) else {
        return Ok(Next::RunAsGiven);
    };

    // Nothing is shown until it is clear that the command need not run again.
    let (mut messages, mut warnings) = (jobs.messages.clone(), Vec::new());
    let stop = jobs.all.iter().find_map(|job| {
        let done = match job.work() {
            Work::Optimises => halves::compile(job, options, &mut messages, session),
            _ => halves::run_as_it_is(job, &mut messages).map(|()| None),
        };
        done.map(|refusal| warnings.extend(refusal.map(|why| (job, why))))
            .err()
            .map(|stop| (job, stop))
    });
    match stop {
        None => {
            session.eprint_bytes(&messages);
            warnings.iter().try_for_each(|(job, why)| give_up(job, why, options, session))?;
            Ok(Next::Nothing)
        }
        Some((_, Stop::Requirement(error))) => {
            session.eprint_bytes(&messages);
            Err(error.into())
        }
        Some((_, Stop::Rejected)) if jobs.all.len() == 1 => {
            session.eprint_bytes(&messages);
            Err(Failure::Reported)
        }
        Some((job, Stop::Failed(why))) => {
            let status = as_given.status().map_err(|error| cannot_run(as_given, &error))?;
            if !status.success() {
                return Err(Failure::Status(status.code().map_or(1, |code| code as u8)));
            }
            let job = if job.work() == Work::Optimises { job } else { first };
            give_up(job, &Error::new(why), options, session).map(|()| Next::Nothing)
        }
        Some((_, Stop::Rejected)) => Ok(Next::RunAsGiven),
    }
}

/// Says that clang has a file to itself, which is an error if elision is required.
fn give_up(job: &Job, why: &Error, options: &Options, session: &Session) -> Outcome {
    let (file, why) = (job.input(), why.message());
    if options.require_elision.is_some() {
        return Err(Error::new(format!("coroc cannot elide frames in `{file}`: {why}")).into());
    }
    session.warn(&format!("clang compiles `{file}` without coroc: {why}"));
    Ok(())
}

fn become_compiler(mut command: Command) -> Outcome {
    let error = command.exec();
    Err(cannot_run(&command, &error).into())
}

fn cannot_run(command: &Command, error: &std::io::Error) -> Error {
    let (program, cause) = (command.get_program().display(), system::cause(error));
    Error::new(format!("cannot run the compiler `{program}`: {cause}"))
}
