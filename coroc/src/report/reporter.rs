//! Collects what a report needs from before and between the passes.

use coro_passes::Pass;

use super::{Original, Report};
use crate::Options;
use crate::boundary::Boundary;

pub(crate) struct Reporter {
    original: Option<Original>,
    boundary: Option<Boundary>,
}

impl Reporter {
    /// To be made before any pass has run. Unless it `explains`, the report has only the times.
    pub fn new(ir: &coro_ir::Module, options: &Options, explains: bool) -> Self {
        let original = explains.then(|| Original::new(ir, options));
        Self { original, boundary: Boundary::if_asked(options) }
    }

    /// To be called after each pass.
    pub fn observe(&mut self, pass: Pass, ir: &coro_ir::Module) {
        if let Some(boundary) = &mut self.boundary {
            boundary.observe(pass, ir);
        }
    }

    pub fn finish(self, report: coro_passes::Report, ir: &coro_ir::Module) -> Report {
        let mut report = match self.original {
            Some(original) => Report::explained(report, ir, &original),
            None => Report { times: report.times, ..Report::default() },
        };
        if let Some(boundary) = self.boundary {
            boundary.add_to(&mut report);
        }
        report
    }
}
