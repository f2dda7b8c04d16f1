//! `coroc layout`: draws each frame.

use super::args::AnalysisArgs;
use super::clang::Detail;
use super::session::Session;
use super::{Outcome, lower, render};
use crate::{Error, names};

const EXAMPLES: &str = "\
Examples:
  coroc layout generator.coro
  coroc layout --name parse main.cpp";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A table for each frame
    Text,
    /// One object, for programs
    Json,
}

/// Draw each coroutine's frame
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How to write the frames
    #[arg(long, default_value = "text")]
    format: Format,

    /// Show only the coroutines in whose name PATTERN occurs
    #[arg(long, value_name = "PATTERN", visible_aliases = ["filter", "function"])]
    name: Option<String>,

    #[command(flatten)]
    analysis: AnalysisArgs,
}

pub fn main(args: Args, session: &Session) -> Outcome {
    let (module, options) = args.analysis.read(Detail::Variables, session)?;
    let mut layouts = lower::for_report(module, &options, session)?.layouts;
    if let Some(pattern) = &args.name {
        layouts.retain(|layout| names::matches(pattern, &layout.symbol));
        if layouts.is_empty() {
            return Err(Error::new(format!("no coroutine's name matches `{pattern}`")).into());
        }
    }
    layouts.sort_by(|a, b| (&a.coroutine, &a.symbol).cmp(&(&b.coroutine, &b.symbol)));
    session.print(match args.format {
        Format::Json => render::json::frames(&layouts),
        Format::Text if layouts.is_empty() => "no coroutines\n".to_owned(),
        Format::Text => layouts.iter().map(render::frame).collect::<Vec<_>>().join("\n"),
    })
}
