//! The one error type, and how the inner crates' errors become it.

use std::fmt;

use coro_ir::SourceError;

use crate::{Location, Remark, names};

/// Why a module could not be read, compiled or loaded.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone, Default)]
struct Details {
    message: String,
    location: Option<Location>,
    help: Option<String>,
    remarks: Vec<Remark>,
}

/// A result whose error is coroc's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub(crate) fn at(mut self, location: Option<Location>) -> Self {
        self.0.location = location;
        self
    }

    pub(crate) fn from_source(error: SourceError) -> Self {
        let SourceError { message, file, line, column, help } = error;
        let location = file.map(|file| Location { file: file.to_string(), line, column });
        Self(Box::new(Details { message, location, help, remarks: Vec::new() }))
    }

    pub(crate) fn from_backend(error: coro_backend::Error) -> Self {
        const MOST_LISTED: usize = 20;
        let missing = match error {
            coro_backend::Error::Invalid(error) => return Self::from_source(error),
            coro_backend::Error::Unresolved(missing) => missing,
        };
        let describe = |missing: &coro_backend::Unresolved| {
            let (name, user) = (names::demangle(&missing.name), names::short(&missing.user));
            format!("unresolved symbol `{name}`, which `{user}` uses")
        };
        let mut message = missing.first().map(describe).unwrap_or_default();
        let mut help = "add the file that defines it, or its library with `-l`".to_owned();
        if missing.len() > 1 {
            message += &format!(", and {} more", missing.len() - 1);
            help.extend(
                missing[1..].iter().take(MOST_LISTED).map(|m| format!("\n{}", describe(m))),
            );
        }
        let place = missing.into_iter().next().map(|first| first.place).unwrap_or_default();
        Self::from_source(SourceError { message, help: Some(help), ..place })
    }

    /// For frames that had to be elided and were not. There is at least one.
    pub(crate) fn not_elided(remarks: Vec<Remark>) -> Self {
        let message = match remarks.len() {
            1 => "a frame that must be elided stays on the heap".to_owned(),
            count => format!("{count} frames that must be elided stay on the heap"),
        };
        let Remark { location, help, .. } = remarks[0].clone();
        Self(Box::new(Details { message, location, help, remarks }))
    }

    /// What is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where it is wrong, if the fault has one place.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// What to do about it.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The explanation of each frame that had to be elided and was not. Other errors have none.
    pub fn remarks(&self) -> &[Remark] {
        &self.0.remarks
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = self.location() {
            write!(f, "{location}: ")?;
        }
        f.write_str(self.message())?;
        for remark in self.remarks() {
            write!(f, "\n{remark}")?;
        }
        match self.help() {
            Some(help) if self.remarks().is_empty() => {
                write!(f, "\n  help: {}", help.replace('\n', "\n        "))
            }
            _ => Ok(()),
        }
    }
}

/// The same as `Display`, because this is what `unwrap` and a failing `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
