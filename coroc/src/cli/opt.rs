//! `coroc opt`: runs passes and prints the IR.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use coro_ir::Op;
use coro_ir::text::{self, PrintOptions};
use coro_passes::Pass;

use super::Outcome;
use super::args::PipelineArgs;
use super::input::InputArgs;
use super::output::{self, Content};
use super::render::printable;
use super::session::Session;
use crate::{Host, names};

const EXAMPLES: &str = "\
Examples:
  coroc opt generator.coro                  The IR that the back end gets
  coroc opt --passes split generator.coro   The state machine, as split leaves it
  coroc opt --passes none main.cpp          C++ as `.coro` text";

/// Run passes and print the IR
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The passes to run, in order [default: the whole pipeline]
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', value_parser = pass_parser())]
    passes: Option<Vec<NamedPass>>,

    /// Print the IR after every pass, not only the last
    #[arg(long)]
    print_after_all: bool,

    /// List the annotation tags that survived, in place of the IR
    #[arg(long)]
    annotations: bool,

    /// Print each instruction's source location
    #[arg(long)]
    locations: bool,

    /// Make all but `main` internal first, as `run` does
    #[arg(long)]
    whole_program: bool,

    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    pipeline: PipelineArgs,
}

/// `none` names no pass.
#[derive(Clone)]
struct NamedPass(Option<Pass>);

fn pass_parser() -> impl TypedValueParser<Value = NamedPass> {
    let words = Pass::ALL.iter().map(|pass| pass.word()).chain(["none"]);
    PossibleValuesParser::new(words).map(|word| NamedPass(Pass::from_word(&word)))
}

pub fn main(args: Args, session: &Session) -> Outcome {
    let options = args.pipeline.options(session);
    output::spare_inputs(args.output.as_deref(), &args.input.files)?;
    let mut input = args.input.read(None, session)?;
    if args.whole_program {
        input.make_program(&options, &Host::new(), session)?;
    }
    let passes = match args.passes {
        Some(named) => named.into_iter().filter_map(|NamedPass(pass)| pass).collect(),
        None => Pass::pipeline(&options.for_passes()),
    };
    let style = PrintOptions { locations: args.locations };
    let mut printed = String::new();
    let mut after_each = |pass: Pass, ir: &coro_ir::Module| {
        if args.print_after_all {
            _ = writeln!(printed, "; after {}\n{}", pass.word(), text::print(ir, &style));
        }
    };
    let module = &mut input.module;
    session
        .passes(|| module.run_passes(&passes, &options, &mut after_each), |report| &report.times)?;
    if args.annotations {
        printed += &annotations(&module.ir);
    } else if printed.is_empty() {
        printed = session.phase("print", || text::print(&module.ir, &style));
    }
    // Leak the module: the process is about to end, and dropping a large one takes time.
    std::mem::forget(input);
    output::write(args.output.as_deref(), printed.as_bytes(), Content::Text, session)
}

/// One line for each tag, whether it still has its instruction or has moved onto its value.
fn annotations(ir: &coro_ir::Module) -> String {
    let mut lines = String::new();
    for (function, body) in ir.bodies() {
        let on_values = body.annotations.iter().map(|tag| (tag.kind, &tag.tag, tag.loc));
        let as_instructions = body.live_insts().filter_map(|inst| match &body[inst].op {
            Op::Annotate(kind, tag) => Some((*kind, tag, body[inst].loc)),
            _ => None,
        });
        // Folding may copy one tag to several values.
        let mut listed = HashSet::new();
        for (kind, tag, loc) in on_values.chain(as_instructions).filter(|&it| listed.insert(it)) {
            let function = names::demangle(&ir[function].name);
            let line = ir.error_at(loc, format!("{kind} {tag:?} in {function}")).to_string();
            _ = writeln!(lines, "{}", printable(&line));
        }
    }
    lines
}
