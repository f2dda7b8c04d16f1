//! The passes by name, and the order in which they run.

use std::time::Instant;

use coro_ir::{Body, Module, SourceError};

use crate::analysis::call_graph;
use crate::analysis::kept_cfg::KeptCfg;
use crate::edit::{defined_functions, library, remove_unreachable};
use crate::remark::Report;
use crate::simplify::{
    self, Context, control_flow, dead_code, dead_stores, gvn, hoist, infer, jump_threading, sroa,
};
use crate::{Options, cleanup, elide, prepare, split};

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
    /// Normalises coroutines. `simplify`, `elide` and `split` run it first if it has not run.
    Prepare = "prepare",
    /// Inlines, infers effects, and runs the five passes that follow `cleanup` here, callees first.
    Simplify = "simplify",
    Elide = "elide",
    /// After `simplify`, it also simplifies the parts and inlines them.
    Split = "split",
    /// `dead-stores`, sinking into joins, `hoist`, loop rotation, cheaper multiplications and `dead-code`.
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
}

impl Pass {
    pub fn from_word(word: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|pass| pass.word() == word)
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

pub fn run_passes(
    module: &mut Module,
    passes: &[Pass],
    options: &Options,
    after_each: &mut dyn FnMut(Pass, &Module),
) -> Result<Report, SourceError> {
    let mut report = Report::default();
    let mut is_prepared = false;
    library::annotate_declarations(module);
    for (position, &pass) in passes.iter().enumerate() {
        let start = Instant::now();
        if matches!(pass, Pass::Prepare | Pass::Simplify | Pass::Elide | Pass::Split)
            && !std::mem::replace(&mut is_prepared, true)
        {
            prepare::run(module);
        }
        match pass {
            Pass::Prepare => {}
            Pass::Simplify => simplify::run(module),
            Pass::Elide => elide::run(module, options, &mut report.remarks),
            Pass::Split => split::run(
                module,
                options,
                passes[..position].contains(&Pass::Simplify),
                &mut report,
            )?,
            Pass::Polish => on_each(module, simplify::polish),
            Pass::Cleanup => cleanup::run(module)?,
            Pass::Promote => {
                on_each(module, |context, body, cfg| _ = sroa::run(context, body, cfg))
            }
            Pass::Number => on_each(module, |context, body, cfg| _ = gvn::run(context, body, cfg)),
            Pass::Thread => {
                on_each(module, |context, body, cfg| _ = jump_threading::run(context, body, cfg))
            }
            Pass::ControlFlow => on_each(module, |context, body, cfg| {
                _ = control_flow::run(context.module, body, cfg)
            }),
            Pass::DeadCode => {
                on_each(module, |context, body, cfg| _ = dead_code::run(context.module, body, cfg))
            }
            Pass::DeadStores => {
                on_each(module, |context, body, cfg| dead_stores::run(context, body, cfg))
            }
            Pass::Hoist => on_each(module, hoist::run),
            Pass::Infer => {
                call_graph::bottom_up(module).iter().for_each(|group| infer::run(module, group))
            }
        }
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
    Ok(report)
}

fn on_each(module: &mut Module, pass: fn(&Context, &mut Body, &mut KeptCfg)) {
    for symbol in defined_functions(module) {
        simplify::apply(module, symbol, |context, body| {
            let mut cfg = remove_unreachable(body);
            pass(context, body, &mut cfg);
        });
    }
}
