//! Runs the passes for a subcommand.

use super::session::Session;
use crate::{Lowered, Module, Options, Report, Result};

/// Lowers a module whose code is wanted. A frame that had to be elided and was not is an error.
pub fn for_code(module: Module, options: &Options, session: &Session) -> Result<Lowered> {
    watched(|| module.lower(options), session)
}

/// Lowers a module only for its verdicts and layouts, whatever they are.
pub fn for_report(module: Module, options: &Options, session: &Session) -> Result<Report> {
    let Lowered { ir, report, .. } = watched(|| module.lower_leniently(options), session)?;
    // Leak the module: the process is about to end, and dropping a large one takes time.
    std::mem::forget(ir);
    Ok(report)
}

fn watched(lower: impl FnOnce() -> Result<Lowered>, session: &Session) -> Result<Lowered> {
    let lowered = session.passes(lower, |lowered| &lowered.report.times)?;
    warn_if_nothing_matches(&lowered.options, &lowered.report, session);
    Ok(lowered)
}

/// A misspelt pattern would otherwise pass for a guarantee.
pub fn warn_if_nothing_matches(options: &Options, report: &Report, session: &Session) {
    if let Some(pattern) = options.require_elision.as_deref().filter(|p| !p.is_empty())
        && !report.remarks.iter().any(|remark| remark.matches(pattern))
    {
        session.warn(&format!("`--require-elision={pattern}` matches no creation site"));
    }
}
