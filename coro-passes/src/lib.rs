//! Elision, split and simplification for the coroc coroutine compiler.
//!
//! This crate is a part of `coroc`, which holds the stable interface.

mod analysis;
mod cleanup;
mod edit;
mod elide;
mod explain;
mod instrument;
mod lowering;
mod options;
mod pipeline;
mod place;
mod plan;
mod prepare;
pub mod remark;
mod simplify;
mod split;

pub use elide::post_dominator_tree;
pub use options::Options;
pub use pipeline::{Pass, run, run_passes};
pub use remark::Report;
