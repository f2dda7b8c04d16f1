//! The `coroc` command. Its subcommands and flags are stable; nothing in this module is.

mod args;
mod baseline;
mod build;
mod cc;
mod check;
mod clang;
mod clang_backend;
mod compiler_flags;
mod contained;
mod explain;
mod graph;
mod identity;
mod ignored_flags;
mod input;
mod layout;
mod lower;
mod opt;
mod output;
mod progress;
mod project;
mod render;
mod run;
mod runtime;
mod session;
mod system;
mod text;

use std::process::ExitCode;

use clap::{ColorChoice, CommandFactory, Parser, Subcommand};

use crate::Error;
use session::Session;

const EXAMPLES: &str = "\
Examples:
  coroc run --stats generator.coro     Run a program, and count its frames
  coroc run main.cpp -- input.txt      Run C++, with an argument
  coroc explain --only heap main.cpp   Say why frames stay on the heap
  coroc cc clang++ -O2 -c a.cpp        Have clang compile, with coroc's elision
  coroc build a.cpp b.cpp -o ab.o      Write an object file

Exit status: 0 success, 1 bad input, 2 bad usage. `run` exits as its program does, and `cc` as its compiler.";

/// A coroutine compiler that moves frames off the heap, and says why when it cannot.
#[derive(Parser)]
#[command(name = "coroc", bin_name = "coroc", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// When to use colour; `auto` means on a terminal, unless NO_COLOR is set
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", display_order = 100)]
    color: ColorChoice,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Build(build::Args),
    Cc(cc::Args),
    Check(check::Args),
    Explain(explain::Args),
    Layout(layout::Args),
    Graph(graph::Args),
    Opt(opt::Args),
    Runtime(runtime::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(coroc completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Why a subcommand stopped early.
enum Failure {
    Error(Error),
    /// The user has been told already.
    Reported,
    /// Whoever was reading the output has gone.
    ClosedPipe,
    /// Another program has told the user, and ended with this status.
    Status(u8),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

type Outcome = Result<(), Failure>;

/// Runs the command that the process's arguments give.
pub fn main() -> ExitCode {
    let args = compiler_flags::with_long_std(std::env::args_os());
    let cli = Cli::try_parse_from(&args)
        .unwrap_or_else(|error| compiler_flags::with_tips(error, &args).exit());
    let session = Session::new(cli.color);
    let outcome = match cli.command {
        Command::Run(args) => run::main(args, &session),
        Command::Build(args) => build::main(args, &session),
        Command::Cc(args) => cc::main(args, &session),
        Command::Check(args) => check::main(args, &session),
        Command::Explain(args) => explain::main(args, &session),
        Command::Layout(args) => layout::main(args, &session),
        Command::Graph(args) => graph::main(args, &session),
        Command::Opt(args) => opt::main(args, &session),
        Command::Runtime(args) => runtime::main(args, &session),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "coroc", &mut script);
            session.print(script)
        }
    };
    session.end_compilation();
    match outcome {
        Ok(()) | Err(Failure::ClosedPipe) => ExitCode::SUCCESS,
        Err(Failure::Reported) => ExitCode::FAILURE,
        Err(Failure::Status(status)) => status.into(),
        Err(Failure::Error(error)) => {
            session.report(&error);
            ExitCode::FAILURE
        }
    }
}

#[test]
fn the_arguments_are_consistent() {
    Cli::command().debug_assert();
}
