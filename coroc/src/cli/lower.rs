//! Runs the passes for a subcommand.

use super::session::Session;
use crate::{Error, Lowered, Module, Options, Remark, Report, Result, boundary, names};

/// Lowers a module whose code is wanted. A frame that had to be elided and was not is an error.
pub fn for_code(module: Module, options: &Options, session: &Session) -> Result<Lowered> {
    if options.require_elision.is_some() {
        require_unsplit(&module)?;
    }
    let lowered = session.passes(|| module.lower(options), |lowered| &lowered.report.times)?;
    let pattern = options.require_elision.as_deref();
    require_match("--require-elision=", pattern, &lowered.report.remarks)?;
    Ok(lowered)
}

/// Lowers a module only for its verdicts and layouts, whatever they are.
pub fn for_report(module: Module, options: &Options, session: &Session) -> Result<Report> {
    let Lowered { ir, report, .. } =
        session.passes(|| module.lower_leniently(options), |lowered| &lowered.report.times)?;
    // Leak the module: the process is about to end, and dropping a large one takes time.
    std::mem::forget(ir);
    Ok(report)
}

/// Split coroutines allocate with no site to show for it, so no gate can vouch for them.
pub fn require_unsplit(module: &Module) -> Result<()> {
    let Some(coroutine) = boundary::split_coroutine(&module.ir) else { return Ok(()) };
    let name = names::short(coroutine);
    let message = format!("the input is already split, so the frames of `{name}` cannot be seen");
    Err(Error::new(message).with_help(match module.ir.is_from_llvm {
        true => coro_llvm::CLANG_HELP,
        false => "give the IR as it was before the `split` pass",
    }))
}

/// Says so if the input is already split, and returns whether it is.
pub fn warn_if_split(module: &Module, session: &Session) -> bool {
    let Err(error) = require_unsplit(module) else { return false };
    session.warn(&format!("{}; {}", error.message(), error.help().unwrap_or_default()));
    true
}

/// A misspelt pattern would otherwise pass for a guarantee. `flag` is written just before it.
pub fn require_match(flag: &str, pattern: Option<&str>, remarks: &[Remark]) -> Result<()> {
    match pattern.filter(|pattern| !pattern.is_empty()) {
        Some(pattern) if !remarks.iter().any(|remark| remark.matches(pattern)) => {
            Err(Error::new(format!("`{flag}{pattern}` matches no creation site"))
                .with_help("`coroc explain` without the pattern lists the sites"))
        }
        _ => Ok(()),
    }
}
