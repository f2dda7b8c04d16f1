//! The runtime for objects, as a static library.
//!
//! `runtime.coro` repeats the frame pool of `coro-runtime`, because neither can stand in for the other. An object
//! needs a runtime for its own target, and an installed coroc has no Rust compiler or cross-compiled library to
//! take one from. A Rust host needs the pool before any JIT exists, for `Task::from_future` and `set_allocator`, and
//! JIT code would reach its pool through emulated thread-locals, at the cost of one more call for each frame.

use std::io::Cursor;

use ar_archive_writer::{
    ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream,
};

use super::{prepare, write_object};
use crate::{Error, Options};

/// It is compiled when it is needed, so every installation has it for every target.
const RUNTIME: &str = include_str!("runtime.coro");

/// The runtime for objects, as the bytes of `libcoro_runtime.a`.
pub fn runtime_library(options: &Options) -> Result<Vec<u8>, Error> {
    let module = coro_ir::text::parse(RUNTIME, "runtime.coro")?;
    let program = prepare(module, options)?;
    let object = write_object(&program, options)?;
    let members = [NewArchiveMember::new(object, &DEFAULT_OBJECT_READER, "coro_runtime.o".into())];
    let (mut archive, is_thin) = (Cursor::new(Vec::new()), false);
    write_archive_to_stream(&mut archive, &members, ArchiveKind::Gnu, is_thin, None)
        .map_err(|error| Error::new(format!("cannot write the runtime library: {error}")))?;
    Ok(archive.into_inner())
}
