//! What the caller of the pipeline can choose.

#[derive(Clone, Debug)]
pub struct Options {
    /// Without it, only what is needed to run the program is done, and nothing is elided.
    pub optimize: bool,
    pub elide: bool,
    /// No frame larger than this many bytes is elided.
    pub max_elided_size: u64,
    /// Whether frames that recurse, or are large and rarely made, go on a side stack and not on the heap.
    pub side_stack: bool,
    /// Whether added code may use a thread-local. Without one, each call of a recursive plain function has a side
    /// stack of its own.
    pub thread_locals: bool,
    /// Whether remarks get their places and steps, and frame layouts are kept.
    pub explain: bool,
    /// Whether generated code reports each frame that it makes to the runtime.
    pub count_frames: bool,
    /// Whether generated code checks where each elided frame lies, and overwrites it when its slot ends.
    pub check_frames: bool,
    /// If set, generated code stops when a promised frame outlives its slot. It gives the names for the message.
    pub check_promises: Option<fn(&str) -> String>,
    /// Whether the verifier runs behind every pass, and the layout checker behind every split.
    pub verify: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            optimize: true,
            elide: true,
            max_elided_size: 64 << 10,
            side_stack: true,
            thread_locals: true,
            explain: false,
            count_frames: false,
            check_frames: false,
            check_promises: None,
            verify: false,
        }
    }
}
