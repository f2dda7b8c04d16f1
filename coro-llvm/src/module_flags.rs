//! What `!llvm.module.flags` and the other named metadata say about the whole file.

use crate::cursor::{Cursor, Id};
use crate::fault::Result;
use crate::requests::Requests;
use crate::table::Table;

#[derive(Default)]
pub struct ModuleFlags {
    pub has_semantic_interposition: bool,
    pub requests: Requests,
}

/// `nodes` has where what follows the `=` of each metadata node starts.
pub fn read<'s>(source: &'s [u8], nodes: &Table<'s, u32>) -> Result<ModuleFlags> {
    let elements = |id| {
        let mut cursor = Cursor::new(source, nodes.get(id)? as usize);
        cursor.eat_word("distinct");
        (cursor.eat(b'!') && cursor.eat(b'{') && cursor.peek() != b'}').then_some(cursor)
    };
    let mut flags = ModuleFlags::default();
    for name in ["llvm.gcov", "llvm.dependent-libraries", "llvm.linker.options"] {
        if elements(Id::Text(name.as_bytes())).is_some() {
            flags.requests.note(name.as_bytes(), b"");
        }
    }
    let Some(mut list) = elements(Id::Text(b"llvm.module.flags")) else { return Ok(flags) };
    while !list.eat(b'}') {
        if let Some((name, value)) = elements(list.id(b'!')?).and_then(flag) {
            flags.has_semantic_interposition |= name == b"SemanticInterposition" && value != b"0";
            flags.requests.note(name, value);
        }
        list.eat(b',');
    }
    Ok(flags)
}

/// The name and value in `i32 BEHAVIOUR, !"NAME", VALUE`. A value that is no `i32` is given as empty.
fn flag(mut cursor: Cursor<'_>) -> Option<(&[u8], &[u8])> {
    cursor.expect_word("i32").ok()?;
    cursor.word();
    cursor.expect(b',').and_then(|()| cursor.expect(b'!')).ok()?;
    let name = cursor.string().ok()?;
    Some((name, if cursor.eat_comma_and("i32") { cursor.word() } else { &[] }))
}
