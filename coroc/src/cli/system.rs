//! The operating system's errors and temporary files.

use std::fs::File;
use std::io::{self, Seek, Write};

use crate::{Error, Result};

/// The system's words for an error, without its number.
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_lowercase()
}

/// A file with no name that holds these bytes, ready to be read from its start.
pub fn temporary_file(contents: &[u8]) -> Result<File> {
    let make = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(contents)?;
        file.rewind().map(|()| file)
    };
    make().map_err(|error| {
        let (folder, cause) = (std::env::temp_dir(), cause(&error));
        Error::new(format!("cannot write a temporary file in `{}`: {cause}", folder.display()))
            .with_help("`$TMPDIR` names the folder to use")
    })
}
