//! Elision for a module that clang will go on to compile from its own text.

use crate::boundary::Boundary;
use crate::report::Original;
use crate::{Error, Module, Options, Report, Result};

pub(crate) struct HandedBack {
    pub report: Report,
    /// None if the text is best as it is.
    pub edited: Option<String>,
}

impl Module {
    /// `source` is IR as clang has printed it.
    pub(crate) fn import_for_editing(source: &str, file: &str) -> Result<Self> {
        Self::verified(coro_llvm::import_for_editing(source, file).map_err(Error::from_source)?)
    }

    /// `source` is the text that the module was imported from. Frames that had to be elided are left for the caller to find.
    pub(crate) fn hand_back(mut self, source: &str, options: &Options) -> Result<HandedBack> {
        let for_passes = options.for_passes();
        let original = for_passes.explain.then(|| Original::new(&self.ir, options));
        let mut boundary = Boundary::if_asked(options);
        let after_each = &mut |pass, module: &_| {
            if let Some(boundary) = &mut boundary {
                boundary.observe(pass, module);
            }
        };
        let (report, versions) = coro_passes::hand_back(&mut self.ir, &for_passes, after_each)
            .map_err(Error::from_source)?;
        let mut report = match original {
            Some(original) => Report::explained(report, &self.ir, &original),
            None => Report { times: report.times, ..Report::default() },
        };
        if let Some(boundary) = boundary {
            boundary.add_to(&mut report);
        }
        let edited = (!versions.is_empty()).then(|| coro_llvm::edit(source, &versions));
        Ok(HandedBack { report, edited: edited.transpose().map_err(Error::new)? })
    }
}

impl HandedBack {
    /// It is an error if a frame stays on the heap against [`Options::require_elision`].
    pub fn check_requirement(&self, options: &Options) -> Result<()> {
        let required = options.require_elision.as_deref();
        let remarks = self.report.remarks.iter();
        let broken: Vec<_> =
            remarks.filter(|it| it.breaks_requirement(required)).cloned().collect();
        if broken.is_empty() { Ok(()) } else { Err(Error::not_elided(broken)) }
    }
}
