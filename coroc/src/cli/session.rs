//! One invocation's streams, colours, source texts and clock.

use std::cell::{Cell, RefCell};
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use clap::ColorChoice;
use indicatif::ProgressBar;

use super::render::{Painter, Sources, Table};
use super::{Failure, Outcome, progress, system};
use crate::{Error, Result};

type Times = Vec<(&'static str, Duration)>;

pub struct Session {
    pub sources: Sources,
    color: ColorChoice,
    start: Instant,
    times: RefCell<Times>,
    shows_times: Cell<bool>,
    progress: RefCell<Option<ProgressBar>>,
}

impl Session {
    pub fn new(color: ColorChoice) -> Self {
        Self {
            sources: Sources::default(),
            color,
            start: Instant::now(),
            times: RefCell::default(),
            shows_times: Cell::new(false),
            progress: RefCell::default(),
        }
    }

    fn colors(&self, stream: impl IsTerminal) -> bool {
        match self.color {
            ColorChoice::Always => true,
            ColorChoice::Never => false,
            ColorChoice::Auto => {
                stream.is_terminal()
                    && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                    && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
            }
        }
    }

    pub fn colors_stderr(&self) -> bool {
        self.colors(io::stderr())
    }

    pub fn stdout_painter(&self) -> Painter {
        Painter::new(self.sources.clone(), self.colors(io::stdout()))
    }

    pub fn stderr_painter(&self) -> Painter {
        Painter::new(self.sources.clone(), self.colors_stderr())
    }

    pub fn print(&self, output: impl AsRef<[u8]>) -> Outcome {
        self.progress.take();
        let mut stdout = io::stdout().lock();
        stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()).map_err(|error| match error
            .kind()
        {
            io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
            _ => Error::new(format!("cannot write the output: {}", system::cause(&error))).into(),
        })
    }

    pub fn eprint(&self, text: &str) {
        self.progress.take();
        eprint_quietly(text);
    }

    /// Passes on what another program has said.
    pub fn eprint_bytes(&self, text: &[u8]) {
        self.progress.take();
        _ = io::stderr().write_all(text);
    }

    pub fn report(&self, error: &Error) {
        self.eprint(&self.stderr_painter().error(error));
    }

    pub fn warn(&self, message: &str) {
        self.eprint(&self.stderr_painter().warning(message));
    }

    /// Does one phase of the compilation, under the clock and the progress line.
    pub fn phase<T>(&self, name: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = self.with_progress(name, work);
        self.add_time(name, start.elapsed());
        result
    }

    /// Does a phase that goes through `total` files, and counts them on the progress line itself.
    pub fn counted_phase<T>(
        &self,
        name: &'static str,
        total: usize,
        work: impl FnOnce(&ProgressBar) -> T,
    ) -> T {
        let start = Instant::now();
        let result = work(&progress::count(total, self.start));
        self.add_time(name, start.elapsed());
        result
    }

    /// Runs passes, which keep their own times.
    pub fn passes<T>(
        &self,
        work: impl FnOnce() -> Result<T>,
        times: impl FnOnce(&T) -> &Times,
    ) -> Result<T> {
        let result = self.with_progress("optimise, elide and split", work)?;
        for &(name, time) in times(&result) {
            self.add_time(name, time);
        }
        Ok(result)
    }

    fn with_progress<T>(&self, name: &'static str, work: impl FnOnce() -> T) -> T {
        self.progress.replace(Some(progress::show(name, self.start)));
        let result = work();
        self.progress.take();
        result
    }

    fn add_time(&self, name: &'static str, time: Duration) {
        let mut times = self.times.borrow_mut();
        match times.iter_mut().find(|(known, _)| *known == name) {
            Some((_, sum)) => *sum += time,
            None => times.push((name, time)),
        }
    }

    pub fn show_times(&self, show: bool) {
        self.shows_times.set(show);
    }

    /// Prints the times, if they were asked for and have not been printed.
    pub fn end_compilation(&self) {
        if !self.shows_times.take() {
            return;
        }
        let total = self.start.elapsed();
        let mut times = self.times.take();
        let rest = total.saturating_sub(times.iter().map(|&(_, time)| time).sum());
        times.extend([("other", rest), ("total", total)]);
        let mut table = Table::new(&[">wall ms", ">share", "phase"]);
        for (name, time) in times {
            let (ms, share) = (time.as_secs_f64() * 1e3, time.div_duration_f64(total) * 1e2);
            table.row([format!("{ms:.2}"), format!("{share:.1}%"), name.to_owned()]);
        }
        self.eprint(&table.render(""));
    }
}

/// Ignores a failure to write to stderr, since there is nowhere to report it.
pub fn eprint_quietly(text: &str) {
    _ = io::stderr().write_all(text.as_bytes());
}
