//! Where in the input something came from.

use std::fmt;

use cranelift_entity::packed_option::PackedOption;

use crate::{Body, File, InlineSite, Name};

/// A place in a source file. Lines and columns count from 1; 0 is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Loc {
    pub file: PackedOption<File>,
    pub line: u32,
    pub column: u32,
    /// The call that brought this code into the body that it is in now.
    pub inlined_at: PackedOption<InlineSite>,
}

impl Loc {
    pub fn new(file: File, line: u32, column: u32) -> Self {
        Self { file: file.into(), line, column, inlined_at: None.into() }
    }

    pub fn is_known(self) -> bool {
        self.file.is_some() && self.line != 0
    }

    /// The calls that were inlined to put this place in `body`, as each function and the place in it:
    /// innermost first, and last `function`, whose body it is.
    pub fn frames(mut self, function: &Name, body: &Body) -> Vec<(Name, Self)> {
        let mut frames = Vec::new();
        while let Some(call) = self.inlined_at.take().map(|site| &body.inlined_calls[site]) {
            frames.push((call.callee.clone(), std::mem::replace(&mut self, call.loc)));
        }
        frames.push((function.clone(), self));
        frames
    }
}

/// A call whose callee's code was copied into the caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedCall {
    pub callee: Name,
    /// If this call was itself inlined, it names an earlier site.
    pub loc: Loc,
}

/// A fault in the input, with its place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceError {
    pub message: String,
    pub file: Option<Name>,
    /// Counts from 1; 0 is unknown.
    pub line: u32,
    /// In bytes, from 1; 0 is unknown.
    pub column: u32,
    pub help: Option<String>,
}

impl SourceError {
    /// An error that belongs to no one place.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) if self.line != 0 => {
                write!(f, "{file}:{}:{}: ", self.line, self.column.max(1))?
            }
            Some(file) => write!(f, "{file}: ")?,
            None => {}
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for SourceError {}
