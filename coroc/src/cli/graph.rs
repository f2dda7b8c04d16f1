//! `coroc graph`: one function as elision saw it, in Graphviz's DOT.

use std::path::PathBuf;

use coro_ir::Symbol;
use coro_passes::Pass;

use super::args::AnalysisArgs;
use super::clang::Detail;
use super::output::{self, Content};
use super::render::dot::{Drawing, Site};
use super::session::Session;
use super::{Outcome, lower};
use crate::{Error, Remark, Result, names};

/// The error for an ambiguous pattern lists at most this many functions.
const MOST_MATCHES_LISTED: usize = 10;

const EXAMPLES: &str = "\
Examples:
  coroc graph --function park main.cpp | dot -Tsvg > park.svg
  coroc graph --function main --kind postdom generator.coro

Creations are blue, destroys green, and the witness of a heap frame is red.";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// The control-flow graph
    Cfg,
    /// The post-dominator tree
    Postdom,
}

/// Write a function's control-flow graph or post-dominator tree as DOT
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The function: its name, its symbol, or a pattern that only it matches
    #[arg(long, value_name = "NAME")]
    function: String,

    /// Which graph to draw
    #[arg(long, default_value = "cfg")]
    kind: Kind,

    /// Colour only the sites of coroutines in whose name PATTERN occurs
    #[arg(long, value_name = "PATTERN")]
    coroutine: Option<String>,

    /// Show every instruction of long blocks
    #[arg(long)]
    full: bool,

    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    analysis: AnalysisArgs,
}

pub fn main(args: Args, session: &Session) -> Outcome {
    output::spare_inputs(args.output.as_deref(), args.analysis.files())?;
    if args.analysis.database().is_some() && args.analysis.files().len() > 1 {
        return Err(Error::new("with `-p`, `graph` takes one file").into());
    }
    let options = args.analysis.options(session);
    let mut module = match args.analysis.project(session)? {
        Some(project) => project.first_module(Detail::Lines, session)?,
        None => args.analysis.read(Detail::Lines, &options, session)?,
    };
    lower::warn_if_split(&module, session);
    let passes = Pass::pipeline(&options.for_passes());
    let mut to_go = passes.iter().position(|&pass| pass == Pass::Elide).unwrap_or(0);
    let mut seen = if to_go == 0 { module.ir.clone() } else { coro_ir::Module::default() };
    let mut keep_last_before_elision = |_, ir: &coro_ir::Module| {
        if to_go == 1 {
            seen = ir.clone();
        }
        to_go = to_go.saturating_sub(1);
    };
    let run = || module.run_passes(&passes, &options, &mut keep_last_before_elision);
    let report = session.passes(run, |report| &report.times)?;

    let function = find(&args.function, &seen, || {
        let remarks = report.remarks.iter().map(|remark| Remark::new(remark, &module.ir));
        remarks.filter(|remark| remark.matches(&args.function)).map(|r| r.caller_symbol).collect()
    })?;
    let sites: Vec<Site> = report
        .remarks
        .iter()
        .filter(|remark| remark.caller == seen[function].name)
        .filter(|remark| {
            args.coroutine.as_ref().is_none_or(|p| names::matches(p, &remark.coroutine))
        })
        .map(|remark| Site::new(remark, &module.ir))
        .collect();
    if let Some(pattern) = args.coroutine.as_ref().filter(|_| sites.is_empty()) {
        let function = names::short(&seen[function].name);
        session.warn(&format!("`--coroutine {pattern}` matches no creation site in `{function}`"));
    }
    let drawing = Drawing::new(&seen, function, &sites, args.full);
    let dot = match args.kind {
        Kind::Cfg => drawing.control_flow(),
        Kind::Postdom => drawing.post_dominators(),
    };
    output::write(args.output.as_deref(), dot.as_bytes(), Content::Text, session)
}

/// `holders` gives the functions that a function of this name may have been inlined into.
fn find(name: &str, ir: &coro_ir::Module, holders: impl FnOnce() -> Vec<String>) -> Result<Symbol> {
    let exactly = format!("^{name}$");
    let picked = |pattern: &str| -> Vec<Symbol> {
        let functions = ir.bodies().map(|(symbol, _)| symbol);
        functions.filter(|&symbol| names::matches(pattern, &ir[symbol].name)).collect()
    };
    let by_symbol = ir.lookup(name).filter(|&symbol| ir.body(symbol).is_some());
    let found = by_symbol.map_or_else(|| picked(&exactly), |symbol| vec![symbol]);
    let found = if found.is_empty() { picked(name) } else { found };
    match found[..] {
        [only] => Ok(only),
        [] => {
            Err(Error::new(format!("no function `{name}` is left when elision runs"))
                .with_help(match holders().first() {
                Some(holder) => {
                    format!("it was inlined; try `--function '{}'`", names::without_params(holder))
                }
                None => {
                    "it is misspelt, unused or inlined; `coroc explain` names each site's caller"
                        .to_owned()
                }
            }))
        }
        _ => {
            let describe = |&symbol: &Symbol| {
                format!("\n`{}` is `{}`", ir[symbol].name, names::demangle(&ir[symbol].name))
            };
            let some: String = found.iter().take(MOST_MATCHES_LISTED).map(describe).collect();
            Err(Error::new(format!("{} functions match `{name}`", found.len()))
                .with_help(format!("give the symbol of one:{some}")))
        }
    }
}
