//! `coroc explain`: where each frame lives, and why.

use super::args::{AnalysisArgs, RequireArgs};
use super::clang::Detail;
use super::render::{self, Severity};
use super::session::Session;
use super::{Failure, Outcome, lower};
use crate::{Error, Remark};

const EXAMPLES: &str = "\
Examples:
  coroc explain main.cpp
  coroc explain --only heap --name parse main.cpp
  coroc explain --format sarif main.cpp > coroc.sarif
  coroc explain --require-elision main.cpp

If there is a `main`, the verdicts are those that `coroc run` gets.";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Source excerpts, for people
    Text,
    /// One object, for programs
    Json,
    /// SARIF 2.1.0, for code review tools
    Sarif,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Only {
    Heap,
    Elided,
}

/// Say where each coroutine's frame lives, and why
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How to write the verdicts
    #[arg(long, default_value = "text")]
    format: Format,

    /// Show only the sites with this verdict
    #[arg(long, value_name = "VERDICT")]
    only: Option<Only>,

    /// Show only the sites where PATTERN occurs in the name of the coroutine or its caller
    #[arg(long, value_name = "PATTERN", visible_aliases = ["filter", "function"])]
    name: Option<String>,

    #[command(flatten)]
    analysis: AnalysisArgs,

    #[command(flatten)]
    require: RequireArgs,
}

pub fn main(args: Args, session: &Session) -> Outcome {
    let (module, mut options) = args.analysis.read(Detail::Lines, session)?;
    module.refuse_must_elide_out_of_sight()?;
    options.require_elision = args.require.require_elision;
    let mut remarks = lower::for_report(module, &options, session)?.remarks;
    remarks.sort_by_cached_key(|remark| {
        let context: Vec<_> = remark.context.iter().map(|call| call.location.clone()).collect();
        (remark.location.clone(), context, remark.caller.clone())
    });
    let severity = |remark: &Remark| Severity::of(remark, options.require_elision.as_deref());
    let shown: Vec<(&Remark, Severity)> = remarks
        .iter()
        .filter(|remark| args.only.is_none_or(|only| remark.is_elided() == (only == Only::Elided)))
        .filter(|remark| args.name.as_ref().is_none_or(|pattern| remark.matches(pattern)))
        .map(|remark| (remark, severity(remark)))
        .collect();
    let printed = session.print(match args.format {
        Format::Json => render::json::sites(&shown),
        Format::Sarif => render::sarif::log(&shown, &session.sources),
        Format::Text => {
            let painter = session.stdout_painter();
            // Errors go to stderr below, and each site is told once.
            let allowed = shown.iter().filter(|(_, severity)| *severity != Severity::Error);
            painter.remarks(allowed.copied()) + &render::summary(&remarks, shown.len())
        }
    });

    remarks.retain(|remark| severity(remark) == Severity::Error);
    match printed {
        Ok(()) | Err(Failure::ClosedPipe) if !remarks.is_empty() => {
            Err(Error::not_elided(remarks).into())
        }
        printed => printed,
    }
}
