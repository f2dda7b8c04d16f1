//! Names a site by what edits elsewhere leave alone, for baselines and for SARIF's fingerprints.

use super::render::printable;
use crate::{Reason, Remark, names};

/// Functions have no parameters here, so that a new one does not make a site new. Overloads therefore share a name.
pub struct Identity<'a> {
    pub file: Option<&'a str>,
    /// The functions from the caller to the one that makes the coroutine.
    pub callers: String,
    pub coroutine: String,
}

impl<'a> Identity<'a> {
    pub fn of(remark: &'a Remark) -> Self {
        let coroutine = lasting_name(&remark.symbol);
        if is_through_pointer(remark) {
            return Self { file: None, callers: "(through a pointer)".into(), coroutine };
        }
        let file = remark.location.as_ref().map(|at| at.file.as_str());
        if remark.reason() == Some(Reason::Exported) {
            return Self { file, callers: "(other files)".into(), coroutine };
        }
        let mut symbols = vec![&remark.caller_symbol];
        symbols.extend(remark.context.iter().rev().map(|call| &call.symbol));
        symbols.push(&remark.creator_symbol);
        symbols.dedup();
        let callers: Vec<_> = symbols.into_iter().map(|symbol| lasting_name(symbol)).collect();
        Self { file, callers: callers.join(" -> "), coroutine }
    }
}

/// Such a remark is placed at any one call that fits the coroutine, and an unrelated function can bring another.
pub fn is_through_pointer(remark: &Remark) -> bool {
    remark.reason() == Some(Reason::UnknownCallee) && remark.counted_as == Remark::NOT_COUNTED
}

fn lasting_name(symbol: &str) -> String {
    printable(&without_numbering(&names::without_params(symbol))).into_owned()
}

/// Lambdas are numbered in order, as in `$_0` and `{lambda()#1}`, so a new one renames those after it.
fn without_numbering(name: &str) -> String {
    let mut kept = String::new();
    for c in name.chars() {
        if !(c.is_ascii_digit() && (kept.ends_with("$_") || kept.ends_with('#'))) {
            kept.push(c);
        }
    }
    kept
}

#[test]
fn lambdas_lose_their_numbers() {
    assert_eq!(without_numbering("f2::$_12::{lambda(i8)#3}<4>"), "f2::$_::{lambda(i8)#}<4>");
}
