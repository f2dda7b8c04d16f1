//! Routines: coroutines with all that Python's or JavaScript's generators and async functions have.
//!
//! A routine can be sent values, thrown into and closed, can return and throw, and can delegate to another at no cost for
//! the depth. A collector can visit its references, and a debugger can ask where it waits. `docs/routines.md` is the guide.
//!
//! A [`RoutineType`] describes one to the [builder](crate::builder::Signature::routine) and to the
//! [markers](crate::cranelift::Markers::routine) alike. In Rust, a [`Routine`] owns one.

mod handle;
mod inspect;
mod payload;
mod types;

pub use self::handle::{Input, Items, Outcome, Routine};
#[cfg(target_os = "linux")]
pub use self::inspect::visit_stack;
pub use self::inspect::{Status, Waiting, backtrace, status, visit_references};
pub(crate) use self::payload::rust_type;
pub use self::payload::{Payload, Struct};
pub use self::types::{Member, RoutineType};
