//! A process that answers one request after another, so that its crash or hang is only one program's failure.
//!
//! A message is a line with its length in bytes, and then its text.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

/// A process is replaced after this many requests, because Python's frees nothing.
const REQUESTS_PER_PROCESS: u32 = 1000;

pub fn write_message(to: &mut impl Write, text: &str) -> io::Result<()> {
    write!(to, "{}\n{text}", text.len())?;
    to.flush()
}

pub fn read_message(from: &mut impl BufRead) -> io::Result<String> {
    let mut header = String::new();
    from.read_line(&mut header)?;
    let mut text = vec![0; header.trim().parse().map_err(io::Error::other)?];
    from.read_exact(&mut text)?;
    String::from_utf8(text).map_err(io::Error::other)
}

struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
    errors: File,
    requests: u32,
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        _ = self.child.wait();
    }
}

pub struct Server {
    command: Command,
    process: Option<Process>,
}

impl Server {
    pub fn new(command: Command) -> Self {
        Self { command, process: None }
    }

    fn start(&mut self) -> io::Result<Process> {
        let errors = tempfile::tempfile()?;
        let command = self.command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(errors.try_clone()?).spawn()?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Process { child, answers, errors, requests: 0 })
    }

    /// Gives the answer, or how the process ended.
    pub fn ask(&mut self, request: &str) -> Result<String, String> {
        let running = self.process.take().filter(|it| it.requests < REQUESTS_PER_PROCESS);
        let mut process = running
            .map_or_else(|| self.start(), Ok)
            .map_err(|error| format!("{:?} cannot be run: {error}", self.command.get_program()))?;
        process.requests += 1;
        let asked = write_message(process.child.stdin.as_mut().expect("it is piped"), request);
        if let Ok(answer) = asked.and_then(|()| read_message(&mut process.answers)) {
            self.process = Some(process);
            return Ok(answer);
        }
        let (status, mut errors) = (process.child.wait(), String::new());
        _ = process.errors.rewind().and_then(|()| process.errors.read_to_string(&mut errors));
        let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        Err(if errors.is_empty() { status } else { errors.trim().into() })
    }
}
