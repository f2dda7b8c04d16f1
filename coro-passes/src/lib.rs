//! Elision, split and simplification for the coroc coroutine compiler.
//!
//! This crate is a part of `coroc`, which holds the stable interface.

mod interface;
mod options;
pub mod remark;

pub use interface::{Pass, Report, run, run_passes};
pub use options::Options;
