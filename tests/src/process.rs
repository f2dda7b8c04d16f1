//! Runs a command to its end, or to a time limit.

use std::io::{Read, Seek, Write};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use crate::Result;

/// Far above what any test needs: it is there to end a hang.
const TIME_LIMIT: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command with this standard input, whatever its exit status.
pub fn finish(command: &mut Command, input: &[u8]) -> Result<Finished> {
    try_finish(command, input).map_err(|error| {
        let is_missing = error.kind() == std::io::ErrorKind::NotFound;
        format!(
            "{command:?}: {error}{}",
            if is_missing { "; scripts/test installs it" } else { "" }
        )
    })
}

/// Runs a command that has to exit with 0.
pub fn succeed(command: &mut Command) -> Result<Finished> {
    let finished = finish(command, b"")?;
    if finished.status.success() {
        return Ok(finished);
    }
    Err(format!("{command:?}\nended with {}:\n{}", finished.status, finished.stderr))
}

fn try_finish(command: &mut Command, input: &[u8]) -> std::io::Result<Finished> {
    let [mut stdin, stdout, stderr] =
        [tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?];
    stdin.write_all(input)?;
    stdin.rewind()?;
    let mut child =
        command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
    let start = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if start.elapsed() > TIME_LIMIT => {
                child.kill()?;
                child.wait()?;
                return Err(std::io::ErrorKind::TimedOut.into());
            }
            None => std::thread::sleep(Duration::from_millis(1) + start.elapsed() / 32),
        }
    };
    let text = |mut file: std::fs::File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        std::io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Finished { status, stdout: text(stdout)?, stderr: text(stderr)? })
}
