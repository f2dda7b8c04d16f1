//! Reads Cranelift's IR, with coroutines marked by calls, into the IR of the coroc coroutine compiler.
//!
//! Control flow, calls, slots, memory and plain arithmetic are translated, because the passes reason about them. Every
//! other instruction becomes a call of an [`Operation`], which the back end writes back as it was. Nothing that is
//! defined in Cranelift becomes poison or undefined behaviour.
//!
//! This crate is a part of `coroc`, which holds the stable interface.

mod function;
mod import;
mod marker;
mod operation;
mod pointers;
#[cfg(feature = "text")]
pub mod text;
mod types;
mod verify;

pub use import::{Environment, External, Import, Imported, Role, Unit, has_stack_maps, import};
pub use marker::{Marker, MarkerCall, is_coroutine};
pub use operation::{Handler, Operation};
pub use types::{clif_flags, clif_signature, clif_type};
