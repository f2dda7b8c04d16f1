//! Turns errors, remarks, layouts and counts into text.

pub mod dot;
mod excerpt;
mod finding;
mod frame;
pub mod json;
mod painter;
mod rules;
pub mod sarif;
mod sources;
mod summary;
mod table;

use std::borrow::Cow;

pub use finding::{Finding, Gravity};
pub use frame::frame;
pub use painter::Painter;
pub use sources::{Kind, Sources, display_path};
pub use summary::{stats, summary};
pub use table::Table;

use crate::{Remark, Verdict};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Elided,
    Heap,
    /// On the heap, though it was required not to be.
    Error,
    /// On the heap, and not in the baseline.
    New,
}

impl Severity {
    pub fn is_error(self) -> bool {
        matches!(self, Self::Error | Self::New)
    }

    pub fn of(remark: &Remark, required: Option<&str>) -> Self {
        match remark.is_elided() {
            true => Self::Elided,
            false if remark.breaks_requirement(required) => Self::Error,
            false => Self::Heap,
        }
    }
}

/// The code of a remark's reason or proof, and what it means.
fn grounds(remark: &Remark) -> (&'static str, &'static str) {
    match remark.verdict {
        Verdict::Elided { proof, .. } => (proof.code(), proof.meaning()),
        Verdict::Heap { reason } => (reason.code(), reason.meaning()),
    }
}

/// Whether a terminal would act on this character instead of showing it.
fn is_command(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text from the input, on one line and with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_command) {
        return text.into();
    }
    let escaped =
        |c: char| if is_command(c) { c.escape_default().collect() } else { String::from(c) };
    text.chars().map(escaped).collect::<String>().into()
}

/// A number and its noun, which takes an `s` unless there is one.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
