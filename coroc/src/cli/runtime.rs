//! `coroc runtime`: writes the static library that objects built from `.coro` link with.

use std::path::PathBuf;

use super::Outcome;
use super::output::{self, Content};
use super::session::Session;
use crate::Options;

const EXAMPLES: &str = "\
Example:
  coroc build generator.coro && coroc runtime && cc generator.o libcoro_runtime.a";

/// Write the runtime as a static library, for objects built from `.coro`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to write
    #[arg(short, long, value_name = "FILE", default_value = "libcoro_runtime.a")]
    output: PathBuf,

    /// x86_64-linux-gnu or aarch64-linux-gnu [default: the host]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
}

pub fn main(args: Args, session: &Session) -> Outcome {
    let library = crate::runtime_library(&Options { target: args.target, ..Options::default() })?;
    output::write(Some(&args.output), &library, Content::Binary, session)
}
