//! The tables that let an exception pass through generated code.

mod frames;
mod handlers;

pub(crate) use frames::{Pointers, Unwind, write_frames};
pub(crate) use handlers::{CallSite, HandlerTable, Handlers};
