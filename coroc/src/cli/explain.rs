//! `coroc explain`: where each frame lives, and why.

use std::path::PathBuf;

use super::args::{AnalysisArgs, RequireArgs};
use super::baseline::{self, Baseline};
use super::clang::Detail;
use super::output::{self, Content};
use super::project::{Coverage, some_of};
use super::render::{self, Severity, counted};
use super::session::Session;
use super::{Failure, Outcome, lower};
use crate::{Error, Reason, Remark, Result};

const EXAMPLES: &str = "\
Examples:
  coroc explain main.cpp
  coroc explain --only heap --name parse main.cpp
  coroc explain --format sarif main.cpp > coroc.sarif
  coroc explain --require-elision main.cpp
  coroc explain -p build --only heap
  coroc explain -p build --baseline heap-frames.txt

Without `-p`, if there is a `main`, the verdicts are those that `coroc run` gets.
With `-p` and no FILE, they cover every C++ file of the project.";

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
#[command(mut_arg("files", |files| files.required(false).required_unless_present("project")))]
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

    /// Fail if a site is on the heap and this file does not list it
    #[arg(long, value_name = "FILE", conflicts_with = "write_baseline")]
    baseline: Option<PathBuf>,

    /// Record every heap site in this file, for `--baseline`
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,

    #[command(flatten)]
    analysis: AnalysisArgs,

    #[command(flatten)]
    require: RequireArgs,
}

/// The verdicts, and what they leave out.
struct Findings {
    /// In the order of their places, with exports after the calls.
    remarks: Vec<Remark>,
    coverage: Coverage,
    is_split: bool,
}

impl Findings {
    fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        if let failed @ 1.. = self.coverage.failed.len() {
            gaps.push(format!("{} could not be analysed", counted(failed as u64, "file")));
        }
        if self.is_split {
            gaps.push("coroutines that are already split are not counted".to_owned());
        }
        gaps
    }
}

pub fn main(args: Args, session: &Session) -> Outcome {
    // These come first, since the analysis of a project can take minutes.
    let baseline = args.baseline.as_deref().map(Baseline::read).transpose()?;
    args.write_baseline.as_deref().map(baseline::spare_other_files).transpose()?;

    let findings = analyse(&args, session)?;
    let Findings { remarks, coverage, .. } = &findings;
    let (required, is_complete) =
        (args.require.require_elision.as_deref(), coverage.failed.is_empty());
    if is_complete {
        lower::require_match("--require-elision=", required, remarks)?;
        lower::require_match("--name ", args.name.as_deref(), remarks)?;
    }
    let comparison = baseline.as_ref().map(|it| it.compare(remarks)).unwrap_or_default();
    let mut judged = Vec::new();
    for (position, remark) in remarks.iter().enumerate() {
        judged.push(match Severity::of(remark, required) {
            Severity::Heap if comparison.suspects.contains(&position) => (remark, Severity::New),
            severity => (remark, severity),
        });
    }
    let printed = match args.write_baseline.as_ref().is_some_and(|path| path == "-") {
        true => Ok(()),
        false => session.print(listing(&args, &findings, &judged, session)),
    };
    // A reader that has gone must not turn a failing gate into a success.
    if !matches!(printed, Ok(()) | Err(Failure::ClosedPipe)) {
        return printed;
    }

    let with = |wanted| judged.iter().copied().filter(move |&(_, severity)| severity == wanted);
    let broken: Vec<Remark> = with(Severity::Error).map(|(remark, _)| remark.clone()).collect();
    let mut errors = Vec::from_iter((!broken.is_empty()).then(|| Error::not_elided(broken)));
    if required.is_some() && !coverage.unoptimised.is_empty() {
        let names = some_of(&coverage.unoptimised);
        errors.push(
            Error::new(format!("elision is required, but the build does not optimise {names}"))
                .with_help("use an optimised build, or ask about one with `--cxxflag=-O2`"),
        );
    }
    if let Some(baseline) = &baseline {
        session.eprint(&session.stderr_painter().remarks(with(Severity::New)));
        if is_complete {
            let files = args.analysis.files();
            let is_partial = args.analysis.database().is_some() && !files.is_empty();
            session.eprint(&baseline.gone(&comparison, is_partial.then_some(files)));
        }
        errors.extend(baseline.verdict(&comparison).err());
    }
    let writes = args.write_baseline.is_some();
    errors.extend(coverage.require_complete().err().map(|error| match writes {
        true => error.with_help("the baseline is not written, since it would lack their sites"),
        false => error,
    }));
    for error in &errors {
        session.report(error);
    }
    if !errors.is_empty() {
        return Err(Failure::Reported);
    }
    if let Some(path) = &args.write_baseline {
        let (text, count) = baseline::text(remarks, path);
        output::write(Some(path), text.as_bytes(), Content::Text, session)?;
        let (sites, name) = (counted(count as u64, "heap site"), path.display());
        session.eprint(&format!("recorded {sites} in `{name}`\n"));
    }
    printed
}

impl Args {
    fn has_baseline(&self) -> bool {
        self.baseline.is_some() || self.write_baseline.is_some()
    }
}

fn analyse(args: &Args, session: &Session) -> Result<Findings> {
    let options = args.analysis.options(session);
    let (report, coverage, is_split) = match args.analysis.project(session)? {
        Some(project) => {
            let (report, coverage) = project.analyse(Detail::Lines, &options, session)?;
            (report, coverage, false)
        }
        None => {
            let module = args.analysis.read(Detail::Lines, &options, session)?;
            module.refuse_must_elide_out_of_sight()?;
            if args.has_baseline() || args.require.require_elision.is_some() {
                lower::require_unsplit(&module)?;
            }
            let is_split = lower::warn_if_split(&module, session);
            (lower::for_report(module, &options, session)?, Coverage::default(), is_split)
        }
    };
    let mut remarks = report.remarks;
    remarks.sort_by_cached_key(|remark| {
        let context: Vec<_> = remark.context.iter().map(|call| call.location.clone()).collect();
        let is_export = remark.reason() == Some(Reason::Exported);
        (is_export, remark.location.clone(), context, remark.caller.clone())
    });
    Ok(Findings { remarks, coverage, is_split })
}

/// What goes to standard output.
fn listing(
    args: &Args,
    findings: &Findings,
    judged: &[(&Remark, Severity)],
    session: &Session,
) -> String {
    let is_wanted = |(remark, _): &(&Remark, Severity)| {
        args.only.is_none_or(|only| remark.is_elided() == (only == Only::Elided))
            && args.name.as_ref().is_none_or(|pattern| remark.matches(pattern))
    };
    let shown: Vec<_> = judged.iter().copied().filter(is_wanted).collect();
    let gaps = findings.gaps();
    match args.format {
        Format::Json => render::json::sites(&shown),
        Format::Sarif => {
            let input = args.analysis.files().first().map(PathBuf::as_path);
            let input = input.or(args.analysis.database()).map(|path| path.to_string_lossy());
            render::sarif::log(&shown, &input.unwrap_or_default(), &gaps, &session.sources)
        }
        Format::Text => {
            let summary = render::summary(&findings.remarks, shown.len(), &gaps);
            // The accepted sites would bury the new ones.
            if args.has_baseline() && args.only.is_none() && args.name.is_none() {
                return summary;
            }
            // Errors go to stderr, and each site is told once.
            let allowed = shown.into_iter().filter(|(_, severity)| !severity.is_error());
            session.stdout_painter().remarks(allowed) + &summary
        }
    }
}
