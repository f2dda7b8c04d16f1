//! The runtime for objects, as a static library.

use coro_ir::Linkage;

use super::{prepare, write_object};
use crate::program::Role;
use crate::{Error, Options};

/// It is compiled when it is needed, so every installation has it for every target.
const RUNTIME: &str = include_str!("runtime.coro");

/// The runtime for objects, as the bytes of `libcoro_runtime.a`.
pub fn runtime_library(options: &Options) -> Result<Vec<u8>, Error> {
    let module = coro_ir::text::parse(RUNTIME, "runtime.coro")?;
    let program = prepare(module, options)?;
    let exported =
        program.symbols(Role::Defined).filter(|(_, data)| data.linkage != Linkage::Internal);
    let names: Vec<&str> = exported.map(|(_, data)| &*data.name).collect();
    Ok(archive(&write_object(&program, options)?, &names))
}

/// An `ar` archive of one object, with the index that a linker needs.
fn archive(object: &[u8], names: &[&str]) -> Vec<u8> {
    const MAGIC: &[u8] = b"!<arch>\n";
    const HEADER_SIZE: usize = 60;
    let member = |name: &str, contents: &[u8]| {
        let header =
            format!("{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n", 0, 644, contents.len());
        [header.as_bytes(), contents, &b"\n"[..contents.len() % 2]].concat()
    };
    let strings: Vec<u8> = names.iter().flat_map(|name| name.bytes().chain([0])).collect();
    let index_size = (4 + 4 * names.len() + strings.len()).next_multiple_of(2);
    let object_start = (MAGIC.len() + HEADER_SIZE + index_size) as u32;
    let count = (names.len() as u32).to_be_bytes();
    let index = [&count[..], &object_start.to_be_bytes().repeat(names.len()), &strings].concat();
    [MAGIC, &member("/", &index), &member("coro_runtime.o/", object)].concat()
}
