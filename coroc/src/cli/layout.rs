//! `coroc layout`: draws each frame.

use super::args::AnalysisArgs;
use super::clang::Detail;
use super::project::Coverage;
use super::session::Session;
use super::{Outcome, lower, render};
use crate::{Error, names};

const EXAMPLES: &str = "\
Examples:
  coroc layout generator.coro
  coroc layout --name parse main.cpp
  coroc layout -p build src/parser.cpp";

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
    let options = args.analysis.options(session);
    let (report, coverage) = match args.analysis.project(session)? {
        Some(project) => project.analyse(Detail::Variables, &options, session)?,
        None => {
            let module = args.analysis.read(Detail::Variables, &options, session)?;
            lower::warn_if_split(&module, session);
            (lower::for_report(module, &options, session)?, Coverage::default())
        }
    };
    let mut layouts = report.layouts;
    layouts.retain(|it| args.name.as_ref().is_none_or(|name| names::matches(name, &it.symbol)));
    if layouts.is_empty() {
        coverage.require_complete()?;
        if let Some(pattern) = &args.name {
            return Err(Error::new(format!("no coroutine's name matches `{pattern}`")).into());
        }
    }
    layouts.sort_by(|a, b| (&a.coroutine, &a.symbol).cmp(&(&b.coroutine, &b.symbol)));
    let printed = session.print(match args.format {
        Format::Json => render::json::frames(&layouts),
        Format::Text if layouts.is_empty() => "no coroutines\n".to_owned(),
        Format::Text => layouts.iter().map(render::frame).collect::<Vec<_>>().join("\n"),
    });
    coverage.require_complete()?;
    printed
}
