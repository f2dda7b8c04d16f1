//! Coroutines for a compiler that builds Cranelift's IR itself.
//!
//! Build each function with cranelift-frontend as always, and mark its coroutine operations through
//! [`CoroBuilder::coro`]. Then hand it to [`Coroutines`] in place of your module's `define_function`. The guide,
//! `docs/embedding.md`, has a whole program.
//!
//! [`Lowered::define_in`](crate::Lowered::define_in) instead puts a module from the [builder](crate::builder), or from
//! text, into your Cranelift module.
//!
//! Only this module, and the conversion of a type into a [`Member`](crate::routine::Member), are tied to a release of
//! Cranelift: 0.135. A coroc that moves to another release gets a version that Cargo does not pick by itself.

mod batch;
mod coroutines;
mod host;
mod lowered;
mod markers;
mod routines;
mod selection;

pub use self::coroutines::{Batch, Coroutines};
pub use self::lowered::Defined;
pub use self::markers::{Cleanup, CoroBuilder, Markers};
pub use self::routines::OWNED_ROUTINE;
