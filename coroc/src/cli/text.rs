//! From a file as people save it to text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::{Error, Location, Result};

const PRE_SPLIT_COMMAND: &str =
    "clang++ -std=c++20 -O2 -Xclang -disable-llvm-passes -S -emit-llvm FILE.cpp";
/// The largest input, in bytes. Real programs bring some tens of megabytes.
const MAX_SIZE: u64 = coro_ir::limits::TEXT_SIZE as u64;
/// How much of a file is looked at to tell a binary from text.
const HEAD: u64 = 4096;

/// Reads a file, or standard input for `-`. `name` is what messages call it.
pub fn read(path: &Path, name: &str) -> Result<String> {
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
        bytes.reserve_exact(metadata.len() as usize + 1);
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
    let text = decode(bytes);
    if text.trim_start().is_empty() {
        return Err(Error::new(format!("`{name}` is empty")));
    }
    Ok(text)
}

/// The system's words for an error, without its number.
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_lowercase()
}

fn refuse_binary(head: &[u8], name: &str) -> Result<()> {
    let (what, help) = match head {
        [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => {
            ("LLVM bitcode", format!("write textual IR with `{PRE_SPLIT_COMMAND}`"))
        }
        [0x7f, b'E', b'L', b'F', ..] => {
            ("a binary ELF file", "give its source; a shared library goes after `-l`".to_owned())
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Ok(()),
        _ if head.contains(&0) => {
            ("a binary file", "coroc reads UTF-8, and UTF-16 that has a byte-order mark".to_owned())
        }
        _ => return Ok(()),
    };
    Err(Error::new(format!("`{name}` is {what}, not source text")).with_help(help))
}

/// Bytes that are no text become U+FFFD, and line ends become `\n`.
fn decode(mut bytes: Vec<u8>) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => {
            if bytes.starts_with("\u{feff}".as_bytes()) {
                bytes.drain(..3);
            }
            String::from_utf8(bytes)
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
        }
    };
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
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
