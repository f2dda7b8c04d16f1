//! `coroc run`: compiles a whole program into this process and becomes it.

use coro_backend::ExecHooks;

use super::args::{ProgramArgs, PromiseArgs, RequireArgs};
use super::session::{Session, eprint_quietly};
use super::{Outcome, lower, render};
use crate::{Error, Options};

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
    program: ProgramArgs,

    #[command(flatten)]
    require: RequireArgs,

    #[command(flatten)]
    promises: PromiseArgs,
}

pub fn main(args: Args, session: &Session) -> Outcome {
    let options = Options {
        remarks: args.stats,
        count_frames: args.stats,
        require_elision: args.require.require_elision,
        check_promises: args.promises.check_promises,
        ..args.program.pipeline.options(session)
    };
    let (module, mut host) = args.program.read(&options, session)?;
    host.perf_map(args.perf_map);
    let lowered = lower::for_code(module, &options, session)?;
    let jit = session.phase("generate code", || lowered.jit(&host))?;
    session.end_compilation();

    let (remarks, painter) = (jit.report.remarks, session.stderr_painter());
    let print_stats =
        move || eprint_quietly(&render::stats(&coro_runtime::site_counts(), &remarks));
    let hooks = ExecHooks {
        at_exit: args.stats.then(|| Box::new(print_stats) as _),
        on_crash: Some(Box::new(move |crash| eprint_quietly(&painter.crash(crash)))),
    };
    // SAFETY: running the user's program with the user's rights is what this command is for, and the
    // process does nothing else afterwards.
    Err(Error::from_backend(unsafe { jit.code.exec(&args.program.argv(), hooks) }).into())
}
