//! What a compilation found out, as plain data that does not depend on the IR.

mod elidable;
mod layout;
mod obstacles;
mod original;
mod places;
mod remark;
mod reporter;
mod wording;

use std::time::Duration;

pub use layout::{Field, FieldKind, FrameLayout};
pub(crate) use original::Original;
pub(crate) use places::user_calls;
pub use remark::{Call, FrameSize, Placement, Proof, Reason, Remark, Step, Verdict};
pub(crate) use reporter::Reporter;

/// What a compilation found out. Remarks and layouts are there only if
/// [`Options::remarks`](crate::Options::remarks) asked for them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// One verdict for each creation site in each calling context.
    pub remarks: Vec<Remark>,
    /// The frame of each coroutine.
    pub layouts: Vec<FrameLayout>,
    /// The wall time of each phase. The names are for people, and may change.
    pub times: Vec<(&'static str, Duration)>,
    /// One message for each thing that a [batch](crate::cranelift::Batch) asked for and its code will not do.
    pub warnings: Vec<String>,
    pub(crate) boundary: crate::boundary::Boundary,
}

impl Report {
    /// It is an error if a frame stays on the heap against `must_elide` or the options.
    pub(crate) fn check_requirement(&self, options: &crate::Options) -> crate::Result<()> {
        let required = options.require_elision.as_deref();
        let broken: Vec<_> =
            self.remarks.iter().filter(|it| it.breaks_requirement(required)).cloned().collect();
        if broken.is_empty() { Ok(()) } else { Err(crate::Error::not_elided(broken)) }
    }

    pub(crate) fn explained(
        report: coro_passes::Report,
        ir: &coro_ir::Module,
        original: &Original,
    ) -> Self {
        let convert = |remark| Remark::explained(remark, ir, original);
        Self {
            remarks: report.remarks.iter().map(convert).collect(),
            layouts: report.layouts.iter().map(|layout| FrameLayout::new(layout, ir)).collect(),
            times: report.times,
            ..Self::default()
        }
    }
}
