//! Keeps an imported generator or task from binding to a function of the C library, such as `sleep`, `read` or
//! `send`. That would happen in silence wherever the host forgot to supply it.

use coro_ir::{Module, SourceError, Symbol};
use libloading::Library;

/// What `-l` calls the parts of the C library.
pub(crate) const PARTS: [&str; 6] = ["c", "m", "pthread", "dl", "rt", "util"];

/// The generators and tasks that the program imports and the C library has namesakes of.
///
/// It asks this machine's library. Those of the two targets have the same everyday names. Another system has none.
pub(crate) fn namesakes(module: &Module) -> Vec<Symbol> {
    let imports = module.symbols().filter(|&(symbol, data)| {
        !data.is_defined() && module.function(symbol).is_some_and(|it| it.protocol.is_some())
    });
    let mut imports: Vec<Symbol> = imports.map(|(symbol, _)| symbol).collect();
    if imports.is_empty() {
        return imports;
    }
    // SAFETY: the C library's initialisers are sound to run. A search of libm goes on into libc.
    let Ok(library) = (unsafe { Library::new("libm.so.6") }) else { return Vec::new() };
    // SAFETY: the address is not used.
    let has = |name: &str| unsafe { library.get::<*const u8>(name) }.is_ok();
    let reached = module.reachable(&[]);
    imports.retain(|&symbol| reached[symbol] && has(&module[symbol].name));
    imports
}

/// Fails at the first of the `namesakes` that nobody else is known to supply.
pub fn refuse_c_library_namesakes(
    module: &Module,
    is_supplied: impl Fn(&str) -> bool,
) -> Result<(), SourceError> {
    let forgotten = namesakes(module).into_iter().find(|&it| !is_supplied(&module[it].name));
    let Some(data) = forgotten.map(|symbol| &module[symbol]) else { return Ok(()) };
    let message = format!(
        "unresolved symbol `{}`: it is imported as a generator or task, and the C library's is neither",
        data.name
    );
    Err(module.error_at(data.loc, message))
}
