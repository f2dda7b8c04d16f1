//! The pipeline's entry points. No pass stands behind them yet, so only plain code gets through.

use std::time::Duration;

use coro_ir::{Module, SourceError};

use crate::Options;
use crate::remark::{FrameLayout, Remark};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    Elide,
}

impl Pass {
    pub const ALL: &[Self] = &[];

    pub fn word(self) -> &'static str {
        "elide"
    }

    pub fn from_word(_: &str) -> Option<Self> {
        None
    }

    pub fn pipeline(_: &Options) -> Vec<Self> {
        Vec::new()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub remarks: Vec<Remark>,
    pub layouts: Vec<FrameLayout>,
    pub times: Vec<(&'static str, Duration)>,
}

pub fn run(module: &mut Module, options: &Options) -> Result<Report, SourceError> {
    run_passes(module, &Pass::pipeline(options), options, &mut |_, _| {})
}

pub fn run_passes(
    _: &mut Module,
    _: &[Pass],
    _: &Options,
    _: &mut dyn FnMut(Pass, &Module),
) -> Result<Report, SourceError> {
    Ok(Report::default())
}
