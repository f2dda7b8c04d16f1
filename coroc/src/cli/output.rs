//! Writes results so that a failure leaves an existing file as it was.

use std::fs::{self, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::session::Session;
use super::{Outcome, system};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Text,
    Binary,
    Executable,
}

/// Writes to the file, or to standard output if there is none or it is `-`.
pub fn write(path: Option<&Path>, bytes: &[u8], content: Content, session: &Session) -> Outcome {
    let Some(path) = path.filter(|&path| path != "-") else {
        if content != Content::Text && io::stdout().is_terminal() {
            return Err(Error::new("binary output is not written to a terminal").into());
        }
        return session.print(bytes);
    };
    let mode = if content == Content::Executable { 0o777 } else { 0o666 };
    session.phase("write", || replace(path, bytes, mode)).map_err(|error| {
        let cause = system::cause(&io::Error::from(error.kind()));
        let cause = if error.kind() == io::ErrorKind::NotFound { "no such folder" } else { &cause };
        Error::new(format!("cannot write `{}`: {cause}", path.display())).into()
    })
}

fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    // A device or a pipe cannot be replaced, and a link should go on pointing where it did.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, bytes);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    let mut file =
        builder.prefix(".coroc").permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

/// Refuses an output that would replace one of the inputs.
pub fn spare_inputs(output: Option<&Path>, inputs: &[PathBuf]) -> Result<()> {
    let Some(real) = output.and_then(|path| path.canonicalize().ok()) else { return Ok(()) };
    match inputs
        .iter()
        .find(|input| input.is_file() && input.canonicalize().is_ok_and(|i| i == real))
    {
        Some(input) => {
            Err(Error::new(format!("the output would replace the input `{}`", input.display()))
                .with_help("name another file with `-o`"))
        }
        None => Ok(()),
    }
}
