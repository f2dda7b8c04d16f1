//! Decides whether one program means the same before and after each way of compiling it.

use std::collections::BTreeSet;

use coro_interp::{Config, End, Outcome};
use coro_ir::Module;
use coro_passes::remark::Verdict;
use coro_passes::{Options, Pass, Report};
use coro_tests::stability::verdicts_are_stable;

use crate::campaign::{Counts, Failure, compare};
use crate::native;
use crate::program::Program;

/// Programs that need more are not worth their time.
const FUEL: u64 = 30_000;
/// Inlining and split add instructions, but a run this much longer is a loop that no longer ends.
const FUEL_AFTER_PASSES: u64 = 50 * FUEL;
const MAX_REPAIRS: usize = 12;

pub struct Oracle<'a> {
    pub counts: Counts,
    /// Hears of each step before it starts, in case it never ends.
    pub announce: &'a mut dyn FnMut(&str),
}

/// A program that exits with no fault, and what it prints.
pub struct Valid {
    pub module: Module,
    pub output: String,
}

fn parse(source: &str) -> Result<Module, coro_ir::SourceError> {
    let module = coro_ir::text::parse(source, "generated.coro")?;
    coro_ir::verify(&module).map(|()| module)
}

fn interpret(module: &Module, fuel: u64) -> Outcome {
    coro_interp::run(module, &Config { fuel, ..Config::default() })
}

fn text(outcome: &Outcome) -> String {
    String::from_utf8_lossy(&outcome.stdout).into_owned()
}

impl Valid {
    pub fn new(source: &str) -> Option<Self> {
        let module = parse(source).ok()?;
        let outcome = interpret(&module, FUEL);
        (outcome.end == End::Exited(0)).then(|| Self { module, output: text(&outcome) })
    }

    fn agrees_with(&self, changed: &Module) -> Result<(), String> {
        let outcome = interpret(changed, FUEL_AFTER_PASSES);
        match &outcome.end {
            End::Exited(0) => compare(&self.output, &text(&outcome)),
            End::Fault(fault) => {
                let (function, loc) = fault.at.first().cloned().unwrap_or_default();
                Err(format!(
                    "{}: {}, in {function} at line {}",
                    fault.code.word(),
                    fault.message,
                    loc.line
                ))
            }
            end => Err(format!("the run ends wrongly: {end:?}")),
        }
    }
}

/// Writes the program of a seed, and drops statements until it has no fault. None if that does not work.
///
/// # Panics
/// If the text is not a valid module, which is the generator's fault.
pub fn generate(seed: u64, dropped: &mut BTreeSet<u64>) -> Option<(Program, Valid)> {
    for _ in 0..=MAX_REPAIRS {
        let program = Program::new(seed, dropped);
        let module = parse(&program.source).unwrap_or_else(|error| {
            let line = program.source.lines().nth((error.line as usize).saturating_sub(1));
            panic!("seed {seed} writes no valid module: {error}\n{}", line.unwrap_or_default())
        });
        let outcome = interpret(&module, FUEL);
        let End::Fault(fault) = &outcome.end else {
            let valid = Valid { module, output: text(&outcome) };
            return (outcome.end == End::Exited(0)).then_some((program, valid));
        };
        dropped.insert(fault.at.iter().find_map(|(_, loc)| program.statement_at(loc.line))?);
    }
    None
}

/// The ways to compile the program of a seed: one with elision, and one without. Checked frames hinder
/// the optimiser, so only every second program has them.
pub fn modes(seed: u64) -> [(&'static str, Options); 2] {
    let base = Options { verify: true, ..Options::default() };
    [
        match seed % 8 {
            7 => (
                "checked with no side stack",
                Options { check_frames: true, side_stack: false, ..base },
            ),
            1 | 3 | 5 => ("elided and checked", Options { check_frames: true, ..base }),
            2 => ("elided and counted", Options { count_frames: true, explain: true, ..base }),
            4 => (
                "elided up to 64 bytes",
                Options { max_elided_size: 64, side_stack: seed % 16 == 4, ..base },
            ),
            _ => ("elided", base.clone()),
        },
        match seed % 3 {
            0 => ("unoptimised", Options { optimize: false, elide: false, ..base }),
            _ => ("unelided", Options { elide: false, ..base }),
        },
    ]
}

/// For some seeds, the steps that `split` interleaves first run alone a few times.
fn passes(seed: u64, options: &Options) -> Vec<Pass> {
    let mut passes = Pass::pipeline(options);
    if let (6, Some(split)) = (seed % 8, passes.iter().position(|&pass| pass == Pass::Split)) {
        passes.splice(split..split, [Pass::SplitLeaves, Pass::Place, Pass::Inline].repeat(2));
    }
    passes
}

impl Oracle<'_> {
    pub fn count(&mut self, what: impl Into<String>, times: u64) {
        *self.counts.entry(what.into()).or_default() += times;
    }

    fn step<T>(
        &mut self,
        step: String,
        work: impl FnOnce() -> Result<T, String>,
    ) -> Result<T, Failure> {
        (self.announce)(&step);
        work().map_err(|detail| Failure { step, detail })
    }

    pub fn check(&mut self, program: &Valid, seed: u64) -> Result<(), Failure> {
        if seed.is_multiple_of(8) {
            let options = Options::default();
            let compare =
                || verdicts_are_stable(&program.module, &Pass::pipeline(&options), &options);
            self.step("the verdicts".to_owned(), compare)?;
        }
        for (mode, options) in modes(seed) {
            let mut module = program.module.clone();
            let mut first_wrong = Ok(());
            let report = self.step(format!("{mode}: the passes"), || {
                let mut after_each = |pass: Pass, module: &Module| {
                    // Without elision, only the last pass gives anything that has not been seen.
                    if first_wrong.is_ok() && (options.elide || pass == Pass::Cleanup) {
                        first_wrong = program
                            .agrees_with(module)
                            .map_err(|detail| format!("after `{}`, {detail}", pass.word()));
                    }
                };
                let report = coro_passes::run_passes(
                    &mut module,
                    &passes(seed, &options),
                    &options,
                    &mut after_each,
                );
                first_wrong.clone().and(report.map_err(|error| error.message))
            })?;
            if options.elide {
                self.count_verdicts(&report);
            }
            self.step(format!("{mode}: native code"), || {
                compare(&program.output, &native::run(module, &options)?)
            })?;
        }
        Ok(())
    }

    fn count_verdicts(&mut self, report: &Report) {
        for remark in &report.remarks {
            match remark.verdict {
                Verdict::Elided { placement, proof } => {
                    self.count(format!("elided by proof {proof:?}"), 1);
                    self.count(format!("elided to {placement:?}"), 1);
                    let how = if remark.by_post_dominance { "by" } else { "without" };
                    self.count(format!("elided {how} post-dominance"), 1);
                }
                Verdict::Heap(reason) => {
                    let reason = format!("{reason:?}");
                    self.count(
                        format!("on the heap as {}", reason.split(' ').next().unwrap_or_default()),
                        1,
                    );
                }
            }
        }
    }
}
