//! A status line on the terminal while a long compilation runs.

use std::fmt::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

/// A compilation that is over by then shows nothing.
const QUIET_TIME: Duration = Duration::from_secs(1);
const REDRAW_TIME: Duration = Duration::from_millis(100);

/// Shows `phase`, and the time since `start`. Dropping the result erases the line and ends its thread.
pub fn show(phase: &'static str, start: Instant) -> ProgressBar {
    let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        let status = move |_: &ProgressState, line: &mut dyn Write| {
            if start.elapsed() >= QUIET_TIME {
                _ = write!(line, "compiling for {:.1} s: {phase}", start.elapsed().as_secs_f32());
            }
        };
        let style = ProgressStyle::with_template("{status}").expect("the template is valid");
        bar.set_style(style.with_key("status", status));
        bar.enable_steady_tick(REDRAW_TIME);
    }
    bar
}

/// Shows how many of `total` files are done, and the message, which names the last one to have started.
pub fn count(total: usize, start: Instant) -> ProgressBar {
    let bar = ProgressBar::new(total as u64).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        let status = move |state: &ProgressState, line: &mut dyn Write| {
            let seconds = start.elapsed().as_secs_f32();
            _ = write!(line, "analysing for {seconds:.1} s: {} of {total} files done", state.pos());
        };
        let style = ProgressStyle::with_template("{status}; {wide_msg}");
        bar.set_style(style.expect("the template is valid").with_key("status", status));
        bar.enable_steady_tick(REDRAW_TIME);
    }
    bar
}
