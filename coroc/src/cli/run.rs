//! `coroc run`: compiles a whole program into this process and becomes it.

use std::ffi::OsString;

use coro_backend::{Crash, ExecHooks};

use super::Outcome;
use super::args::{self, LibraryArgs, PipelineArgs, RequireArgs};
use super::input::InputArgs;
use super::render::{self, Painter};
use super::session::{Session, eprint_quietly};
use crate::{Error, Options, names};

const EXAMPLES: &str = "\
Examples:
  coroc run --stats generator.coro
  coroc run -std=c++23 -I include main.cpp util.cpp -l z -- input.txt
  coroc run --require-elision=parse main.cpp

The program runs as native code with your rights. This is no sandbox.";

/// Compile a program and run it; its output and exit status are its own
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Report on stderr the frames that the run created, and rank the sites that allocated
    #[arg(long)]
    stats: bool,

    /// Name the generated functions in /tmp/perf-PID.map, for `perf report`
    #[arg(long)]
    perf_map: bool,

    #[command(flatten)]
    input: InputArgs,

    /// The program's arguments
    #[arg(last = true, value_name = "ARGS", help_heading = None)]
    arguments: Vec<OsString>,

    #[command(flatten)]
    pipeline: PipelineArgs,

    #[command(flatten)]
    require: RequireArgs,

    #[command(flatten)]
    libraries: LibraryArgs,
}

pub fn main(args: Args, session: &Session) -> Outcome {
    let options = Options {
        remarks: args.stats,
        count_frames: args.stats,
        require_elision: args.require.require_elision,
        ..args.pipeline.options(session)
    };
    let mut input = args.input.read(session)?;
    let mut host = args.libraries.host(&input);
    host.perf_map(args.perf_map);
    input.make_program(&options, &host, session)?;
    let lowered = args::lower(input.module, &options, session)?;
    let jit = session.phase("generate code", || lowered.jit(&host))?;
    session.end_compilation();

    let (remarks, painter) = (jit.report.remarks, session.stderr_painter());
    let print_stats =
        move || eprint_quietly(&render::stats(&coro_runtime::site_counts(), &remarks));
    let hooks = ExecHooks {
        at_exit: args.stats.then(|| Box::new(print_stats) as _),
        on_crash: Some(Box::new(move |crash| report_crash(crash, &painter))),
    };
    let mut argv = args.arguments;
    argv.insert(0, args.input.files[0].clone().into());
    // SAFETY: running the user's program with the user's rights is what this command is for, and the
    // process does nothing else afterwards.
    Err(Error::from_backend(unsafe { jit.code.exec(&argv, hooks) }).into())
}

pub fn report_crash(crash: &Crash, painter: &Painter) {
    let mut message = format!("the program crashed: {}", crash.cause);
    if let Some(function) = &crash.function {
        message += &format!(" in `{}`", names::demangle(function));
    }
    let error = Error::from_source(coro_ir::SourceError { message, ..crash.place.clone() });
    eprint_quietly(&painter.error(&error));
}
