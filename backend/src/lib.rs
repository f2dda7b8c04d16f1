//! The Cranelift back end of the coroc coroutine compiler. It takes a module in which no coroutine
//! operation is left.
//!
//! This crate is a part of `coroc`, which holds the stable interface. Its JIT is for Linux, and the rest builds anywhere.

#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod abi;
mod abi_copies;
mod c_library;
mod compile;
#[cfg(target_os = "linux")]
mod crash_reporter;
mod declarations;
#[cfg(target_os = "linux")]
mod dynamic_loader;
mod emit;
mod error;
mod foreign;
mod guest;
mod insts;
#[cfg(target_os = "linux")]
mod jit;
mod late_increments;
mod linker_driver;
mod listing;
mod loop_layout;
mod lower;
mod merge_stores;
mod object;
mod options;
mod program;
mod rematerialize;
mod section;
mod shrink;
mod startup;
mod target;
#[cfg(test)]
mod tests;
mod unwind;
mod vectorize;

pub use c_library::refuse_c_library_namesakes;
#[cfg(target_os = "linux")]
pub use crash_reporter::Crash;
pub use error::{Error, Unresolved};
pub use foreign::{Defined, define};
pub use guest::{Origin, check_isa, functions};
#[cfg(target_os = "linux")]
pub use jit::{ExecHooks, Jit, symbols_to_keep};
pub use linker_driver::executable;
pub use listing::{assembly, clif};
pub use object::{object, runtime_library};
pub use options::Options;
pub use target::Target;
pub use {cranelift_codegen, cranelift_module};
