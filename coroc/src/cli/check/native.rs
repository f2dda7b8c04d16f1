//! Runs compiled code in a copy of this process, with its output in files.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use coro_backend::ExecHooks;

use super::compare::{Ending, Run};
use crate::cli::session::{Session, eprint_quietly};
use crate::cli::system::{cause, temporary_file};
use crate::{Error, Jit, Result};

/// The symbols through which a program can read standard input. If it names none, the check does not read its own
/// standard input either, and so does not hang on a pipe that stays open.
const READERS: &[&str] = &[
    "stdin",
    "read",
    "readv",
    "getchar",
    "getchar_unlocked",
    "scanf",
    "__isoc99_scanf",
    "__isoc23_scanf",
    "fdopen",
    "_ZSt3cin",
    "_ZSt4wcin",
    "_ZNSt3__13cinE",
    "_ZNSt3__14wcinE",
];

/// A run may take this many times as long as its reference, and some seconds more.
const SLOWDOWN: u64 = 100;
const GRACE_SECONDS: u64 = 20;

/// Gives each run the same arguments and the same input.
pub struct Launcher {
    argv: Vec<OsString>,
    stdin: File,
}

fn failed(error: io::Error) -> Error {
    Error::new(format!("cannot run the program: {}", cause(&error)))
}

impl Launcher {
    pub fn new(argv: Vec<OsString>, ir: &coro_ir::Module) -> Result<Self> {
        let mut stdin = temporary_file(&[])?;
        if READERS.iter().any(|name| ir.lookup(name).is_some()) {
            io::copy(&mut io::stdin(), &mut stdin).map_err(failed)?;
        }
        Ok(Self { argv, stdin })
    }

    /// Also gives the time that the run took. With a reference time, a far slower run is ended.
    pub fn run(
        &self,
        name: &'static str,
        jit: Jit,
        reference: Option<Duration>,
        session: &Session,
    ) -> Result<(Run, Duration)> {
        let seconds =
            reference.map(|time| time.as_millis() as u64 * SLOWDOWN / 1000 + GRACE_SECONDS);
        let outputs = [temporary_file(&[])?, temporary_file(&[])?];
        let start = Instant::now();
        let run = self.run_for(name, jit, seconds, outputs, session).map_err(failed)?;
        Ok((run, start.elapsed()))
    }

    fn run_for(
        &self,
        name: &'static str,
        jit: Jit,
        seconds: Option<u64>,
        [stdout, stderr]: [File; 2],
        session: &Session,
    ) -> io::Result<Run> {
        (&self.stdin).rewind()?;
        let painter = session.stderr_painter();
        // SAFETY: no other thread is at work, so the child inherits no lock that is held.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let hooks = ExecHooks {
                at_exit: None,
                on_crash: Some(Box::new(move |crash| eprint_quietly(&painter.crash(crash)))),
            };
            // SAFETY: running the user's program with the user's rights is what this command is for. The
            // descriptors are open, and this process does nothing else afterwards.
            unsafe {
                for (descriptor, file) in (0..).zip([&self.stdin, &stdout, &stderr]) {
                    libc::dup2(file.as_raw_fd(), descriptor);
                }
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::alarm(seconds.map_or(0, |seconds| seconds.try_into().unwrap_or(u32::MAX)));
                session.report(&Error::from_backend(jit.code.exec(&self.argv, hooks)));
                libc::raise(libc::SIGKILL);
                libc::_exit(1);
            }
        }
        let mut status = 0;
        // SAFETY: the status is a valid place to write.
        if child < 0 || unsafe { libc::waitpid(child, &mut status, 0) } < 0 {
            return Err(io::Error::last_os_error());
        }
        let status = ExitStatus::from_raw(status);
        let ending = match status.signal() {
            None => Ending::Exited(status.code().unwrap_or_default() as u8),
            Some(libc::SIGALRM) if seconds.is_some() => Ending::TimedOut,
            Some(libc::SIGABRT | libc::SIGILL | libc::SIGTRAP) => Ending::Aborted,
            Some(signal) => Ending::Crashed(signal),
        };
        Ok(Run { name, stdout: contents(stdout)?, stderr: contents(stderr)?, ending })
    }
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
