//! The passes by name, and the order in which they run.

use std::time::Instant;

use coro_ir::edits::Version;
use coro_ir::{Body, FrameFlags, Module, Name, SourceError};
use rustc_hash::FxHashMap;

use crate::analysis::call_graph;
use crate::analysis::kept_cfg::KeptCfg;
use crate::edit::{defined_functions, library, remove_unreachable};
use crate::hand_back::{Imported, Proposal};
use crate::lowering::Lowering;
use crate::promises::Promises;
use crate::remark::Report;
use crate::simplify::{
    self, Context, control_flow, dead_code, dead_stores, gvn, hoist, infer, jump_threading, sroa,
};
use crate::{Options, cleanup, elide, explain, instrument, place, prepare};

macro_rules! passes {
    ($($(#[$meta:meta])* $variant:ident = $word:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Pass { $($(#[$meta])* $variant,)* }

        impl Pass {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }
    };
}

passes! {
    /// Normalises coroutines. The passes that need that run it first if it has not run.
    Prepare = "prepare",
    /// Inlines, infers effects, and runs `promote`, `number`, `thread`, `control-flow` and `dead-code`, callees first.
    Simplify = "simplify",
    /// Proves which frames can leave the heap, and gives each a slot.
    Elide = "elide",
    /// Runs `place`, `instrument`, `inline` and `split-leaves` in turns, children first, until no coroutine is left. It
    /// inlines only after `simplify`.
    Split = "split",
    /// Merging of equal parameters, `dead-stores`, sinking into joins, `hoist`, loop rotation, cheaper multiplications and `dead-code`.
    Polish = "polish",
    Cleanup = "cleanup",
    Promote = "promote",
    Number = "number",
    Thread = "thread",
    ControlFlow = "control-flow",
    DeadCode = "dead-code",
    DeadStores = "dead-stores",
    Hoist = "hoist",
    Infer = "infer",
    /// Splits the coroutines that hold no unsplit or unplaced frame, and does nothing else.
    SplitLeaves = "split-leaves",
    /// Sends the frames that recurse or are over budget to a side stack, or back to the heap. That is impossible once their code has been optimised
    /// into their holder's, so any other pass that finds an unplaced frame runs this one first.
    Place = "place",
    /// Adds the run-time checks of `coroc check` to the frames that are placed.
    Instrument = "instrument",
    /// Inlines into every function and simplifies it, callees first.
    Inline = "inline",
}

impl Pass {
    pub fn from_word(word: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|pass| pass.word() == word)
    }

    fn needs_prepared_coroutines(self) -> bool {
        use Pass::{Elide, Inline, Prepare, Simplify, Split, SplitLeaves};
        matches!(self, Prepare | Simplify | Elide | Split | SplitLeaves | Inline)
    }

    /// With elision off, `elide` still runs, to list the creation sites.
    pub fn pipeline(options: &Options) -> Vec<Self> {
        match options.optimize {
            true => vec![
                Self::Prepare,
                Self::Simplify,
                Self::Elide,
                Self::Split,
                Self::Polish,
                Self::Cleanup,
            ],
            false => vec![Self::Prepare, Self::Elide, Self::Split, Self::Cleanup],
        }
    }
}

/// Runs the whole pipeline, which leaves no coroutine operation.
pub fn run(module: &mut Module, options: &Options) -> Result<Report, SourceError> {
    run_passes(module, &Pass::pipeline(options), options, &mut |_, _| {})
}

/// Proves a module whose calls have their origins, and gives the edits that make its text elide the same frames.
///
/// The module is split only to learn the sizes that placement goes by, and is of no use afterwards.
pub fn hand_back(
    module: &mut Module,
    options: &Options,
    after_each: &mut dyn FnMut(Pass, &Module),
) -> Result<(Report, Vec<Version>), SourceError> {
    let (imported, mut report) = (Imported::new(module), Report::default());
    report.times = run_passes(module, &[Pass::Prepare, Pass::Simplify], options, after_each)?.times;
    let start = Instant::now();
    let plan = elide::plan(module, options, 0, Some(&imported));
    report.remarks = explain::remarks(module, &plan, options.explain);
    report.times.push((Pass::Elide.word(), start.elapsed()));
    after_each(Pass::Elide, module);
    if !options.explain && plan.elisions().next().is_none() {
        return Ok((report, Vec::new()));
    }
    let (start, proposal) = (Instant::now(), Proposal::new(module, &plan, options));
    elide::rewrite(module, &plan);
    let moves = Lowering::new(module, options, &mut report).run(true)?;
    report.times.push((Pass::Split.word(), start.elapsed()));
    explain::restore_names(&mut report, &plan.copies.into_iter().collect());
    Ok((report, proposal.edits(module, &moves)))
}

pub fn run_passes(
    module: &mut Module,
    passes: &[Pass],
    options: &Options,
    after_each: &mut dyn FnMut(Pass, &Module),
) -> Result<Report, SourceError> {
    let mut report = Report::default();
    let mut is_prepared = false;
    let mut originals = FxHashMap::default();
    library::annotate_declarations(module);
    for (position, &pass) in passes.iter().enumerate() {
        let start = Instant::now();
        if pass.needs_prepared_coroutines() && !std::mem::replace(&mut is_prepared, true) {
            prepare::run(module);
        }
        if pass != Pass::Place && has_unplaced_frames(module) {
            Lowering::new(module, options, &mut report).place_all();
        }
        run_pass(module, pass, &passes[..position], options, &mut report, &mut originals)?;
        report.times.push((pass.word(), start.elapsed()));
        if options.verify {
            let blame = |error: SourceError| SourceError {
                message: format!("after `{}`: {}", pass.word(), error.message),
                ..error
            };
            coro_ir::verify(module).map_err(blame)?;
        }
        after_each(pass, module);
    }
    explain::restore_names(&mut report, &originals);
    Ok(report)
}

fn has_unplaced_frames(module: &Module) -> bool {
    module.bodies().any(|(_, body)| {
        body.slots.values().any(|slot| place::has_flag(slot, FrameFlags::UNPLACED))
    })
}

fn run_pass(
    module: &mut Module,
    pass: Pass,
    earlier: &[Pass],
    options: &Options,
    report: &mut Report,
    originals: &mut FxHashMap<Name, Name>,
) -> Result<(), SourceError> {
    match pass {
        Pass::Prepare => {}
        Pass::Simplify => simplify::run(module),
        Pass::Elide => {
            let plan = elide::plan(module, options, report.remarks.len() as u32, None);
            report.remarks.extend(explain::remarks(module, &plan, options.explain));
            if options.count_frames {
                instrument::announce_sites(module, &plan);
            }
            let promises = options.check_promises.map(|name| Promises::new(module, &plan, name));
            elide::rewrite(module, &plan);
            if let Some(promises) = promises {
                promises.add_checks(module);
            }
            originals.extend(plan.copies);
        }
        Pass::Split => {
            Lowering::new(module, options, report).run(earlier.contains(&Pass::Simplify))?;
            module.remove_unreachable_symbols();
        }
        Pass::SplitLeaves => Lowering::new(module, options, report).split_leaves()?,
        Pass::Place => Lowering::new(module, options, report).place_all(),
        Pass::Inline => Lowering::new(module, options, report).inline_all(),
        Pass::Instrument => {
            for symbol in defined_functions(module) {
                instrument::frames(module, symbol, &Options { check_frames: true, ..*options });
            }
        }
        Pass::Polish => on_each(module, simplify::polish),
        Pass::Cleanup => cleanup::run(module)?,
        Pass::Promote => on_each(module, |context, body, cfg| sroa::run(context, body, cfg)),
        Pass::Number => on_each(module, |context, body, cfg| gvn::run(context, body, cfg)),
        Pass::Thread => on_each(module, jump_threading::run),
        Pass::ControlFlow => {
            on_each(module, |context, body, cfg| control_flow::run(context.module, body, cfg))
        }
        Pass::DeadCode => {
            on_each(module, |context, body, cfg| dead_code::run(context.module, body, cfg))
        }
        Pass::DeadStores => {
            on_each(module, |context, body, cfg| dead_stores::run(context, body, cfg))
        }
        Pass::Hoist => on_each(module, hoist::run),
        Pass::Infer => {
            for group in call_graph::bottom_up(module) {
                infer::run(module, &group);
            }
        }
    }
    Ok(())
}

fn on_each<R>(module: &mut Module, pass: impl Fn(&Context, &mut Body, &mut KeptCfg) -> R) {
    for symbol in defined_functions(module) {
        simplify::apply(module, symbol, |context, body| {
            let mut cfg = remove_unreachable(body);
            pass(context, body, &mut cfg);
        });
    }
}
