//! What stops the import of a file or of one instruction.

use coro_ir::SourceError;

use crate::lines::Lines;

pub type Result<T> = std::result::Result<T, Box<Fault>>;

#[derive(Clone, Debug)]
pub struct Fault {
    offset: usize,
    /// For valid IR that cannot be compiled, just the name of the construct.
    pub message: String,
    pub is_unsupported: bool,
    help: Option<&'static str>,
}

/// How to make the input that the importer wants.
pub const CLANG_HELP: &str =
    "make the input with `clang++ -std=c++20 -O2 -Xclang -disable-llvm-passes -S -emit-llvm FILE`";

#[cold]
pub fn malformed(offset: usize, message: impl Into<String>) -> Box<Fault> {
    Box::new(Fault { offset, message: message.into(), is_unsupported: false, help: None })
}

#[cold]
pub fn unsupported(offset: usize, construct: impl Into<String>) -> Box<Fault> {
    Box::new(Fault { offset, message: construct.into(), is_unsupported: true, help: None })
}

/// A piece of the input as it is quoted in a message: on one line, and with nothing invisible.
pub fn shown(text: &[u8]) -> String {
    const LONGEST: usize = 200;
    let mut shown = String::new();
    for character in String::from_utf8_lossy(&text[..text.len().min(LONGEST)]).chars() {
        match character {
            '\n' | '\r' | '\t' => shown.push(' '),
            ' '..='~' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown + if text.len() > LONGEST { "..." } else { "" }
}

impl Fault {
    pub fn with_help(mut self: Box<Self>, help: &'static str) -> Box<Self> {
        self.help = Some(help);
        self
    }

    pub fn locate(self, source: &[u8], file: &str) -> SourceError {
        let (line, column) = Lines::default().advance(source, self.offset);
        let message = match self.is_unsupported {
            true => format!("{} is not supported", self.message),
            false => self.message,
        };
        SourceError {
            message,
            file: Some(file.into()),
            line,
            column,
            help: self.help.map(Into::into),
        }
    }
}
