//! The tables that let an exception pass through generated code.

mod frames;
mod handlers;

pub(crate) use frames::{Pointers, write_frames};
pub(crate) use handlers::{HandlerTable, Handlers};
