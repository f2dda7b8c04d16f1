//! Elision, split and simplification for the coroc coroutine compiler.
//!
//! This crate is a part of `coroc`, which holds the stable interface.

mod analysis;
mod cleanup;
mod doubts;
mod edit;
mod elide;
mod explain;
mod hand_back;
mod instrument;
mod lowering;
mod options;
mod pipeline;
mod place;
mod plan;
mod prepare;
mod promises;
pub mod remark;
mod simplify;
mod split;

pub use elide::post_dominator_tree;
pub use options::Options;
pub use pipeline::{Pass, hand_back, run, run_passes};
pub use remark::Report;
