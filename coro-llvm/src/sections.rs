//! Named sections. Every definition goes in the usual one for its kind, so those that a program could tell from
//! that are refused, even if nothing names the definition.

use crate::cursor::Cursor;
use crate::fault::{Result, malformed, shown};

/// The loader calls what these point to. A priority may follow the name.
const LISTS_TO_RUN: [&str; 5] =
    [".preinit_array", ".init_array", ".fini_array", ".ctors", ".dtors"];
const CODE_TO_RUN: [&str; 2] = [".init", ".fini"];
/// Only tools read these, and a warning says that there is no coverage.
const COVERAGE_MAPS: &[u8] = b"__llvm_cov";

/// Reads the name of a definition's section.
pub fn check(cursor: &mut Cursor<'_>) -> Result<()> {
    let (at, name) = (cursor.position(), cursor.string()?);
    let (why, help) = if LISTS_TO_RUN.iter().any(|list| name.starts_with(list.as_bytes()))
        || CODE_TO_RUN.iter().any(|code| name == code.as_bytes())
    {
        ("the loader would not run it", "use `__attribute__((constructor))` or `destructor`")
    } else if is_identifier(name) && !name.starts_with(COVERAGE_MAPS) {
        (
            "`__start_` and `__stop_` symbols would not find it",
            "register it from a constructor; if nothing looks for it there, drop the section",
        )
    } else {
        return Ok(());
    };
    let message = format!("a definition in the section `{}` is not supported: {why}", shown(name));
    Err(malformed(at, message).with_help(help))
}

/// A linker defines symbols for the bounds of just these sections.
fn is_identifier(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
