//! What `coroc check` has to say: faults, leaks, differences and its verdict.

use coro_interp::{Backtrace, Fault, Leak};

use super::counted;
use crate::report::user_calls;
use crate::{Location, names};

/// How many callers of the faulting line are marked.
const SHOWN_CALLERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gravity {
    Success,
    Warning,
    Error,
}

pub struct Finding {
    pub gravity: Gravity,
    pub code: Option<&'static str>,
    pub(super) message: String,
    /// Places with their labels. The first is the finding's own.
    pub(super) marks: Vec<(Option<Location>, String)>,
    pub(super) notes: Vec<String>,
    pub(super) help: Option<&'static str>,
}

impl Finding {
    pub fn new(gravity: Gravity, message: impl Into<String>) -> Self {
        Self {
            gravity,
            code: None,
            message: message.into(),
            marks: Vec::new(),
            notes: Vec::new(),
            help: None,
        }
    }

    pub fn with_code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub fn with_help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }

    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Marks the innermost line of a backtrace that is the user's own.
    pub fn at(mut self, trace: &Backtrace, label: &str, ir: &coro_ir::Module) -> Self {
        let place = user_calls(trace.iter(), ir).into_iter().next().map(|call| call.location);
        self.marks.push((place, label.to_owned()));
        self
    }

    pub fn of_fault(fault: &Fault, ir: &coro_ir::Module) -> Self {
        let finding = Self::new(Gravity::Error, names::demangle_quoted(&fault.message));
        let mut finding =
            finding.with_code(fault.code.word()).at(&fault.at, "the fault is here", ir);
        for (note, trace) in &fault.notes {
            finding = finding.at(trace, note, ir);
        }
        for caller in user_calls(fault.at.iter(), ir).into_iter().skip(1).take(SHOWN_CALLERS) {
            finding.marks.push((Some(caller.location), "reached through this call".to_owned()));
        }
        finding
    }

    pub fn of_leak(leak: &Leak, ir: &coro_ir::Module) -> Self {
        let message =
            format!("the program never frees {} made here", counted(leak.frames, "frame"));
        Self::new(Gravity::Warning, message).with_code("leaked-frame").at(&leak.created, "", ir)
    }
}
