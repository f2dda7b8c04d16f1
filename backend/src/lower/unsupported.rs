//! Refuses the input that a front end could not translate.

use coro_ir::cfg::Cfg;
use coro_ir::{Body, Module, SourceError, Symbol};

/// A front end leaves a placeholder declaration for such input. This fails at the first reachable use of one.
pub(crate) fn refuse_unsupported(
    module: &Module,
    function: Symbol,
    body: &Body,
    cfg: &Cfg,
) -> Result<(), SourceError> {
    for &inst in cfg.order().iter().flat_map(|&block| &body[block].insts) {
        let mut symbols = body[inst].uses().filter_map(|value| body.as_symbol(value));
        if let Some(construct) = symbols.find_map(|used| module[used].unsupported_construct()) {
            let loc = Some(body[inst].loc).filter(|loc| loc.is_known());
            let message = format!("{construct} is not supported");
            return Err(module.error_at(loc.unwrap_or(module[function].loc), message));
        }
    }
    Ok(())
}
