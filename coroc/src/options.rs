//! What a caller can choose about a compilation.

/// How to compile. Start from the default and change the fields that matter.
///
/// ```
/// let mut options = coroc::Options::default();
/// options.remarks = true;
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// On by default. Without it only what is needed to run the program is done, and nothing is elided.
    pub optimize: bool,
    /// Whether frames move off the heap where that is proved safe. On by default.
    pub elide: bool,
    /// No frame larger than this many bytes is elided. The default is 64 KiB.
    pub max_elided_size: u64,
    /// Whether frames that recurse, or are large and rarely made, go on a side stack and not on the heap. On by
    /// default.
    pub side_stack: bool,
    /// Whether the [`Report`](crate::Report) gets remarks and frame layouts. Off by default.
    pub remarks: bool,
    /// Makes it an error if a site that [matches](crate::Remark::matches) this pattern keeps its
    /// frame on the heap. The empty pattern matches every site.
    pub require_elision: Option<String>,
    /// The target triple of an object. The default is the one that the module names, else the host's.
    pub target: Option<String>,
    /// How many threads generate code. The default, 0, is one for each core. The code is the same.
    pub threads: usize,
    // The command line's `--stats`, `check`, `--check-promises` and `--verify-each`.
    pub(crate) count_frames: bool,
    pub(crate) check_frames: bool,
    pub(crate) check_promises: bool,
    pub(crate) verify: bool,
    /// Whether the frames that cross to other files get remarks. A host calls a module's exports on purpose, so only
    /// the command line asks for this.
    pub(crate) reports_boundary: bool,
    /// Whether the functions go back to a Cranelift module, which has no thread-local or export of ours.
    pub(crate) is_guest: bool,
}

impl Default for Options {
    fn default() -> Self {
        let passes = coro_passes::Options::default();
        Self {
            optimize: passes.optimize,
            elide: passes.elide,
            max_elided_size: passes.max_elided_size,
            side_stack: passes.side_stack,
            remarks: passes.explain,
            require_elision: None,
            target: None,
            threads: 0,
            count_frames: passes.count_frames,
            check_frames: passes.check_frames,
            check_promises: false,
            verify: passes.verify,
            reports_boundary: false,
            is_guest: false,
        }
    }
}

impl Options {
    pub(crate) fn for_passes(&self) -> coro_passes::Options {
        coro_passes::Options {
            optimize: self.optimize,
            elide: self.elide,
            max_elided_size: self.max_elided_size,
            side_stack: self.side_stack,
            thread_locals: !self.is_guest,
            explain: self.remarks || self.require_elision.is_some(),
            count_frames: self.count_frames,
            check_frames: self.check_frames,
            check_promises: self.check_promises.then_some(crate::names::short),
            verify: self.verify,
        }
    }
}
