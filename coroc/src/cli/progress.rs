//! A status line on the terminal while a long compilation runs.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// A compilation that is over by then shows nothing.
const QUIET_TIME: Duration = Duration::from_secs(1);
const REDRAW_TIME: Duration = Duration::from_millis(100);
const ERASE_LINE: &str = "\r\x1b[K";

/// Dropping it erases the line.
pub struct Progress {
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// Shows `phase`, and the time since `start`.
    pub fn show(phase: &'static str, start: Instant) -> Self {
        let can_redraw =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|t| t != "dumb");
        let spawn = || {
            let (stop, stopped) = mpsc::channel();
            let thread = thread::Builder::new().spawn(move || {
                let mut drawn = false;
                while stopped.recv_timeout(REDRAW_TIME) == Err(RecvTimeoutError::Timeout) {
                    if start.elapsed() >= QUIET_TIME {
                        let seconds = start.elapsed().as_secs_f32();
                        let line = format!("{ERASE_LINE}compiling for {seconds:.1} s: {phase}");
                        drawn = io::stderr().write_all(line.as_bytes()).is_ok();
                    }
                }
                if drawn {
                    _ = io::stderr().write_all(ERASE_LINE.as_bytes());
                }
            });
            Some((stop, thread.ok()?))
        };
        Self { running: can_redraw.then(spawn).flatten() }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
