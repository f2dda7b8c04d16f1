//! A coroutine compiler on Cranelift that moves frames off the heap.
//!
//! A compiler that builds Cranelift's IR itself marks its coroutines there: see [`cranelift`].
//!
//! Any other can make a [`Module`] with the [`builder`] or from text, then compile it with [`Module::jit`] or
//! [`Module::object`], or [into a Cranelift module of your own](cranelift). The [`Report`] says where each
//! coroutine's frame lives, and why. In a [`Jit`], a generator is an [`Iterator`] and a task is a [`Future`], and
//! the [`Host`] supplies functions and futures in return.
//!
//! The [`Jit`] and the command line are for Linux. All the rest builds on other systems too.

#![warn(missing_docs)]
// A few private items serve only the command line.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod boundary;
pub mod builder;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod compile;
pub mod cranelift;
mod error;
#[cfg(feature = "cli")]
mod hand_back;
mod host;
#[cfg(target_os = "linux")]
mod jit;
mod location;
mod module;
mod names;
mod native;
mod options;
mod report;
pub mod routine;
pub mod runtime;
mod typed;

pub use compile::Lowered;
pub use coro_runtime::{Generator, Task};
pub use error::{Error, Result};
pub use host::Host;
#[cfg(target_os = "linux")]
pub use jit::Jit;
pub use location::Location;
pub use module::Module;
pub use native::{Object, runtime_library};
pub use options::Options;
pub use report::{
    Call, Field, FieldKind, FrameLayout, FrameSize, Placement, Proof, Reason, Remark, Report, Step,
    Verdict,
};
pub use typed::{Arguments, HostFn, Output, Scalar};
#[cfg(target_os = "linux")]
pub use typed::{Function, GeneratorFn, RoutineFn, TaskFn};
