//! From a module with coroutines to one with plain functions.

use coro_ir::{Body, CallHints, FunctionHints, Inst, Op};
use coro_passes::Pass;

use crate::report::Reporter;
use crate::typed::Exports;
use crate::{Error, Module, Options, Report, Result, names};

/// A module whose coroutines have become plain functions, ready for code generation.
///
/// [`Module::jit`] and [`Module::object`] pass through this stage. Stop here to read the report
/// without generating code.
#[derive(Clone)]
pub struct Lowered {
    pub(crate) ir: coro_ir::Module,
    pub(crate) options: Options,
    pub(crate) report: Report,
    pub(crate) exports: Exports,
}

impl Module {
    /// Optimises the module, elides what frames it can, and splits the coroutines.
    ///
    /// It is an error if a frame stays on the heap against `must_elide` or
    /// [`Options::require_elision`].
    pub fn lower(self, options: &Options) -> Result<Lowered> {
        self.refuse_must_elide_out_of_sight()?;
        let lowered = self.lower_leniently(options)?;
        lowered.report.check_requirement(options)?;
        Ok(lowered)
    }

    /// Lowers the module, and leaves frames that had to be elided for the caller to find.
    pub(crate) fn lower_leniently(mut self, options: &Options) -> Result<Lowered> {
        let mut for_passes = options.for_passes();
        for_passes.explain |= self.must_elide_calls().next().is_some();
        self.mark_protocol_imports();
        let mut reporter = Reporter::new(&self.ir, options, for_passes.explain);
        let passes = Pass::pipeline(&for_passes);
        let mut exports =
            if options.is_guest { Exports::default() } else { Exports::prepare(&mut self.ir) };
        let after_each = &mut |pass, module: &_| {
            exports.note_frames(module);
            reporter.observe(pass, module);
        };
        let report = coro_passes::run_passes(&mut self.ir, &passes, &for_passes, after_each)
            .map_err(Error::from_source)?;
        let report = reporter.finish(report, &self.ir);
        Ok(Lowered { ir: self.ir, options: options.clone(), report, exports })
    }

    /// An imported generator or task is not the C library's function, even if it is called `free` or `puts`.
    fn mark_protocol_imports(&mut self) {
        let imports = self.ir.symbols().filter(|(_, data)| !data.is_defined());
        for symbol in imports.map(|(symbol, _)| symbol).collect::<Vec<_>>() {
            if let Some(function) = self.ir.function_mut(symbol).filter(|it| it.protocol.is_some())
            {
                function.hints |= FunctionHints::NO_BUILTIN;
            }
        }
    }

    /// Runs chosen passes, and shows the module after each.
    pub(crate) fn run_passes(
        &mut self,
        passes: &[Pass],
        options: &Options,
        after_each: &mut dyn FnMut(Pass, &coro_ir::Module),
    ) -> Result<coro_passes::Report> {
        coro_passes::run_passes(&mut self.ir, passes, &options.for_passes(), after_each)
            .map_err(Error::from_source)
    }

    fn must_elide_calls(&self) -> impl Iterator<Item = (&Body, Inst)> {
        let insts =
            self.ir.bodies().flat_map(|(_, body)| body.live_insts().map(move |inst| (body, inst)));
        insts.filter(|&(body, inst)| {
            matches!(&body[inst].op, Op::Call(call) if call.hints.contains(CallHints::MUST_ELIDE))
        })
    }

    /// A callee with no body gives no site and so no verdict, which must not pass for an elision.
    pub(crate) fn refuse_must_elide_out_of_sight(&self) -> Result<()> {
        for (body, inst) in self.must_elide_calls() {
            if let Some(callee) = body.direct_callee(inst).filter(|&f| self.ir.body(f).is_none()) {
                let name = names::short(&self.ir[callee].name);
                let message = format!(
                    "this call is `must_elide`, but the definition of `{name}` is out of sight"
                );
                let error = Error::from_source(self.ir.error_at(body[inst].loc, message));
                return Err(error.with_help("compile the file that defines it with this one"));
            }
            // Where a coroutine of the module could be the callee, its verdict tells of the call.
            let Op::Call(call) = &body[inst].op else { continue };
            let fits = |function: &coro_ir::Function| {
                function.is_coroutine && call.signature.passes_like(&function.signature)
            };
            if body.direct_callee(inst).is_none()
                && !self.ir.bodies().any(|(symbol, _)| self.ir.function(symbol).is_some_and(fits))
            {
                let message = "this call is `must_elide`, but its callee is a pointer to code that is out of sight";
                let error = Error::from_source(self.ir.error_at(body[inst].loc, message));
                return Err(error.with_help("call the coroutine by name"));
            }
        }
        Ok(())
    }
}

impl Lowered {
    /// What lowering found out.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

impl std::fmt::Debug for Lowered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Lowered").field("report", &self.report).finish_non_exhaustive()
    }
}
