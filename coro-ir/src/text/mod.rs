//! The `.coro` text form, which `docs/ir.md` describes.

mod cursor;
mod inference;
mod lexer;
mod literal;
mod parse_body;
mod parse_global;
mod parse_instruction;
mod parse_module;
mod parse_signature;
mod print_body;
mod print_module;
mod words;

pub use parse_module::parse;
pub use print_module::{PrintOptions, print, print_blocks};

/// The newest version of the format. A file that states none is of version 1.
const VERSION: u32 = 1;

type Result<T> = std::result::Result<T, crate::SourceError>;
