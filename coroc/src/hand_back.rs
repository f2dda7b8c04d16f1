//! Elision for a module that clang will go on to compile from its own text.

use crate::report::Reporter;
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
        let mut reporter = Reporter::new(&self.ir, options, for_passes.explain);
        let after_each = &mut |pass, module: &_| reporter.observe(pass, module);
        let (report, versions) = coro_passes::hand_back(&mut self.ir, &for_passes, after_each)
            .map_err(Error::from_source)?;
        let report = reporter.finish(report, &self.ir);
        let edited = (!versions.is_empty()).then(|| coro_llvm::edit(source, &versions));
        Ok(HandedBack { report, edited: edited.transpose().map_err(Error::new)? })
    }
}
