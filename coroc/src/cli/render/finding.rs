//! What running a program has shown: crashes, and the faults, leaks, differences and verdict of `coroc check`.

use coro_backend::Crash;
use coro_interp::{Backtrace, Fault, Leak};

use super::counted;
use crate::report::user_calls;
use crate::{Call, Location, names};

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
        finding.reached_through(&user_calls(fault.at.iter(), ir))
    }

    pub fn of_crash(crash: &Crash) -> Self {
        let mut message = format!("the program crashed: {}", crash.cause);
        if let Some((function, _)) = crash.frames.first() {
            message += &format!(" in `{}`", names::demangle(function));
        }
        let mut finding = Self::new(Gravity::Error, message);
        let calls = user_calls(crash.frames.iter(), crash.module);
        let Some(own) = calls.first() else { return finding };
        let innermost = user_calls(crash.frames.iter().take(1), crash.module).pop();
        let elsewhere = innermost.map(|call| call.location).filter(|at| *at != own.location);
        let label = if elsewhere.is_some() { "this call leads there" } else { "" };
        finding.marks.push((Some(own.location.clone()), label.to_owned()));
        finding.notes.extend(elsewhere.map(|at| format!("the crash itself is at {at}")));
        finding.reached_through(&calls)
    }

    /// Marks the callers of the first of these, each once however deep a recursion is.
    fn reached_through(mut self, calls: &[Call]) -> Self {
        for (index, caller) in calls.iter().enumerate().skip(1).take(SHOWN_CALLERS) {
            if calls[..index].iter().all(|inner| inner.location != caller.location) {
                let label = "reached through this call".to_owned();
                self.marks.push((Some(caller.location.clone()), label));
            }
        }
        self
    }

    pub fn of_leak(leak: &Leak, ir: &coro_ir::Module) -> Self {
        let message =
            format!("the program never frees {} made here", counted(leak.frames, "frame"));
        Self::new(Gravity::Warning, message).with_code("leaked-frame").at(&leak.created, "", ir)
    }
}
