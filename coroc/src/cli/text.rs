//! From a file as people save it to text.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;

use super::system::cause;
use crate::{Error, Location, Result};

/// The largest input, in bytes. Real programs bring some tens of megabytes.
const MAX_SIZE: u64 = coro_ir::limits::TEXT_SIZE as u64;
/// How much of a file is looked at to tell a binary from text.
const HEAD: u64 = 4096;

/// What a file holds.
pub struct Contents {
    /// As they were saved, but UTF-16 has become UTF-8.
    pub bytes: Vec<u8>,
    pub was_utf16: bool,
}

impl Contents {
    fn new(bytes: Vec<u8>) -> Self {
        // A byte-order mark overrides the encoding that is named here.
        let (text, encoding, _) = UTF_8.decode(&bytes);
        if encoding == UTF_8 {
            return Self { bytes, was_utf16: false };
        }
        let mut text = text.into_owned();
        // Half a code unit at the end is no error: `echo >> FILE` leaves one.
        if bytes.len() % 2 == 1 {
            text.pop();
        }
        Self { bytes: text.into_bytes(), was_utf16: true }
    }

    /// Bytes that are no text become U+FFFD, and line ends become `\n`.
    pub fn text(&self) -> Cow<'_, str> {
        let (text, _) = UTF_8.decode_with_bom_removal(&self.bytes);
        if text.contains('\r') {
            text.replace("\r\n", "\n").replace('\r', "\n").into()
        } else {
            text
        }
    }
}

/// Reads a file, or standard input for `-`. `name` is what messages call it.
pub fn read(path: &Path, name: &str) -> Result<Contents> {
    let cannot_read =
        |error: io::Error| Error::new(format!("cannot read `{name}`: {}", cause(&error)));
    let too_large =
        || Error::new(format!("`{name}` is over the limit of {} MiB for one file", MAX_SIZE >> 20));
    let mut bytes = Vec::new();
    let mut reader: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(path).map_err(cannot_read)?;
        let metadata = file.metadata().map_err(cannot_read)?;
        if metadata.is_dir() {
            return Err(Error::new(format!("`{name}` is a folder, not a file"))
                .with_help("name the `.coro`, `.ll` or `.cpp` files in it"));
        }
        if metadata.len() > MAX_SIZE {
            return Err(too_large());
        }
        bytes
            .try_reserve_exact(metadata.len() as usize + 1)
            .map_err(|error| cannot_read(error.into()))?;
        Box::new(file)
    };
    reader.by_ref().take(HEAD).read_to_end(&mut bytes).map_err(cannot_read)?;
    refuse_binary(&bytes, name)?;
    if bytes.len() as u64 == HEAD {
        reader.take(MAX_SIZE).read_to_end(&mut bytes).map_err(cannot_read)?;
    }
    if bytes.len() as u64 > MAX_SIZE {
        return Err(too_large());
    }
    Ok(Contents::new(bytes))
}

fn refuse_binary(head: &[u8], name: &str) -> Result<()> {
    let (what, help) = match head {
        [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => {
            ("LLVM bitcode", coro_llvm::CLANG_HELP)
        }
        [0x7f, b'E', b'L', b'F', ..] => {
            ("a binary ELF file", "give its source; a shared library goes after `-l`")
        }
        // UTF-32's mark starts like UTF-16's.
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] if head.get(2..4) != Some(&[0, 0]) => return Ok(()),
        _ if head.contains(&0) => {
            ("a binary file", "coroc reads UTF-8, and UTF-16 that has a byte-order mark")
        }
        _ => return Ok(()),
    };
    Err(Error::new(format!("`{name}` is {what}, not source text")).with_help(help))
}

/// Another encoding does no harm in a comment of either IR. Anywhere else it would change the program.
pub fn refuse_undecoded(text: &str, name: &str) -> Result<()> {
    if text.is_ascii() {
        return Ok(());
    }
    for (line, code) in (1..).zip(text.lines().map(without_comment)) {
        if let Some(at) = code.find(char::REPLACEMENT_CHARACTER) {
            let location = Location { file: name.to_owned(), line, column: at as u32 + 1 };
            let error = Error::new("this is not UTF-8 text").with_help("save the file as UTF-8");
            return Err(error.at(Some(location)));
        }
    }
    Ok(())
}

/// A line of either IR, up to its comment.
pub fn without_comment(line: &str) -> &str {
    let (mut quoted, mut escaped) = (false, false);
    let end = line.find(|c| {
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        c == ';' && !quoted
    });
    &line[..end.unwrap_or(line.len())]
}
