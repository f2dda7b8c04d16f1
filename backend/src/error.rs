//! What can go wrong, as data.

use std::fmt;

use coro_ir::{Name, SourceError};

/// A symbol that the program needs and nothing defines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unresolved {
    pub name: Name,
    /// The function or global that uses it first.
    pub user: Name,
    /// Where that is. The message is empty.
    pub place: SourceError,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The input or the options cannot be compiled.
    Invalid(SourceError),
    Unresolved(Vec<Unresolved>),
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self::Invalid(SourceError::new(message))
    }

    pub(crate) fn no_main() -> Self {
        Self::new("the program has no `main` function")
    }

    pub(crate) fn with_help(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Invalid(SourceError::new(message).with_help(help))
    }
}

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        Self::Invalid(error)
    }
}

impl From<cranelift_module::ModuleError> for Error {
    fn from(error: cranelift_module::ModuleError) -> Self {
        Self::new(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(error) => error.fmt(f),
            Self::Unresolved(symbols) => {
                for (index, Unresolved { name, user, place }) in symbols.iter().enumerate() {
                    let gap = if index == 0 { "" } else { "\n" };
                    write!(f, "{gap}{place}unresolved symbol `{name}`, used by `{user}`")?;
                }
                Ok(())
            }
        }
    }
}

impl std::error::Error for Error {}
