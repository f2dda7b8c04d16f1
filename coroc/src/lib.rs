//! A coroutine compiler on Cranelift that moves frames off the heap.
//!
//! Make a [`Module`], then compile it with [`Module::jit`] or [`Module::object`]. The [`Report`] says
//! where each coroutine's frame lives, and why.

#![warn(missing_docs)]
// A few private items serve only the command line.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod compile;
mod error;
mod host;
mod jit;
mod module;
mod names;
mod native;
mod options;
mod report;

pub use compile::Lowered;
pub use error::{Error, Location, Result};
pub use host::Host;
pub use jit::Jit;
pub use module::Module;
pub use native::{Object, runtime_library};
pub use options::Options;
pub use report::{
    Call, Field, FieldKind, FrameLayout, FrameSize, Placement, Proof, Reason, Remark, Report, Step,
    Verdict,
};
