//! Finds the top-level items of a file without parsing them.

use memchr::{memchr, memchr3, memrchr2};
use rustc_hash::FxHashSet;

use crate::attributes::FunctionAttributes;
use crate::cursor::{Cursor, Id};
use crate::fault::{CLANG_HELP, Result, malformed, shown, unsupported};
use crate::limits;
use crate::requests::Requests;
use crate::table::Table;

#[derive(Default)]
pub struct Index<'s> {
    pub triple: Option<String>,
    /// Each named type, and where what follows its `type` starts.
    pub types: Vec<(Id<'s>, usize)>,
    /// Where each function, global and alias starts.
    pub symbols: Vec<usize>,
    pub attribute_groups: Table<'s, FunctionAttributes>,
    /// The lines of `module asm`.
    pub assembly: Vec<&'s [u8]>,
    /// Those of all attribute groups.
    pub requests: Requests,
    /// The comdats of which the linker keeps every copy.
    pub undeduplicated: FxHashSet<Id<'s>>,
    /// Where what follows the `=` of each metadata node starts.
    pub metadata: Table<'s, u32>,
}

impl<'s> Index<'s> {
    pub fn new(source: &'s [u8]) -> Result<Self> {
        if source.len() > limits::FILE_BYTES {
            return Err(malformed(
                0,
                format!("the file is over {} bytes long", limits::FILE_BYTES),
            ));
        }
        if source.starts_with(b"BC") {
            return Err(malformed(0, "this is LLVM bitcode, not textual IR").with_help(CLANG_HELP));
        }
        let mut index = Self::default();
        let mut cursor = Cursor::new(source, 0);
        while !cursor.at_end() {
            index.item(&mut cursor)?;
        }
        Ok(index)
    }

    fn item(&mut self, cursor: &mut Cursor<'s>) -> Result<()> {
        let start = *cursor;
        match cursor.peek() {
            b'!' => {
                let id = cursor.id(b'!')?;
                cursor.expect(b'=')?;
                self.metadata.insert(id, cursor.position() as u32);
                skip_item(cursor)
            }
            b'%' => {
                let id = cursor.id(b'%')?;
                cursor.expect(b'=')?;
                cursor.expect_word("type")?;
                self.types.push((id, cursor.position()));
                skip_item(cursor)
            }
            b'@' => {
                self.symbols.push(start.position());
                skip_item(cursor)
            }
            b'$' => self.comdat(cursor),
            // Summaries.
            b'^' => {
                cursor.skip_line();
                Ok(())
            }
            // The further lines of a `module asm`.
            b'"' => {
                self.assembly(cursor);
                Ok(())
            }
            _ => match cursor.word() {
                b"define" => {
                    self.symbols.push(start.position());
                    skip_definition(cursor)
                }
                b"declare" => {
                    self.symbols.push(start.position());
                    skip_item(cursor)
                }
                b"attributes" => {
                    let id = cursor.id(b'#')?;
                    cursor.expect(b'=')?;
                    let group = FunctionAttributes::group(cursor)?;
                    self.requests |= group.requests;
                    self.attribute_groups.insert(id, group);
                    Ok(())
                }
                b"target" => self.target(cursor),
                // What a `module asm` defines stays unresolved, and is reported if it is used.
                b"module" => {
                    self.assembly(cursor);
                    Ok(())
                }
                b"source_filename" | b"uselistorder" | b"uselistorder_bb" => {
                    cursor.skip_line();
                    Ok(())
                }
                _ => Err(start.expected("a function, a global, a type or metadata")),
            },
        }
    }

    /// Takes the last string of a line, which is the code.
    fn assembly(&mut self, cursor: &mut Cursor<'s>) {
        self.assembly.extend(cursor.rest_of_line().rsplit(|&byte| byte == b'"').nth(1));
        cursor.skip_line();
    }

    fn comdat(&mut self, cursor: &mut Cursor<'s>) -> Result<()> {
        let id = cursor.id(b'$')?;
        cursor.expect(b'=')?;
        cursor.expect_word("comdat")?;
        let start = *cursor;
        match cursor.word() {
            b"any" => {}
            b"nodeduplicate" => _ = self.undeduplicated.insert(id),
            _ => return Err(start.expected("`any` or `nodeduplicate`, the only comdats of ELF")),
        }
        Ok(())
    }

    fn target(&mut self, cursor: &mut Cursor<'s>) -> Result<()> {
        let is_triple = cursor.eat_word("triple");
        if !is_triple {
            cursor.expect_word("datalayout")?;
        }
        cursor.expect(b'=')?;
        let (at, text) = (cursor.position(), cursor.string()?);
        let is_foreign =
            |part: &[u8]| part == b"E" || part.starts_with(b"p:") && !part.starts_with(b"p:64");
        if is_triple {
            self.triple = (!text.is_empty()).then(|| shown(text));
        } else if text.split(|&byte| byte == b'-').any(is_foreign) {
            return Err(unsupported(at, "a target that is not 64-bit and little-endian")
                .with_help(
                    "the targets are x86_64-unknown-linux-gnu and aarch64-unknown-linux-gnu",
                ));
        }
        Ok(())
    }
}

/// Goes to the first line that does not go on with this item.
fn skip_item(cursor: &mut Cursor<'_>) -> Result<()> {
    // Clang writes an item on one line. It is enough to see that another starts on the next.
    let mut next = *cursor;
    next.skip_line();
    let line = cursor.rest_of_line().len();
    let is_unindented = cursor.rest()[line..next.position() - cursor.position()].ends_with(b"\n");
    let is_open = matches!(cursor.rest()[..line].trim_ascii_end(), [.., b',' | b'(' | b'[' | b'{']);
    if is_unindented && !is_open && starts_item(next) {
        *cursor = next;
        return Ok(());
    }
    loop {
        cursor.skip_group()?;
        if cursor.at_end() || cursor.starts_line() && !continues_item(*cursor) {
            return Ok(());
        }
    }
}

fn starts_item(cursor: Cursor<'_>) -> bool {
    matches!(cursor.peek(), b'!' | b'%' | b'@' | b'$')
        || matches!(cursor.peek_word(), b"define" | b"declare" | b"attributes")
}

fn continues_item(cursor: Cursor<'_>) -> bool {
    matches!(cursor.rest(), [b'[' | b'{' | b'<' | b',', ..] | [b'c', b'"', ..])
}

/// Goes past the brace that ends a function's body.
fn skip_definition(cursor: &mut Cursor<'_>) -> Result<()> {
    for mark in [b'@', b'{'] {
        while cursor.peek() != mark {
            if cursor.at_end() || cursor.peek_word() == b"define" {
                return Err(cursor.expected(&format!("`{}`", mark as char)));
            }
            cursor.skip_group()?;
        }
    }
    let text = cursor.rest();
    let (mut position, mut depth) = (0, 0usize);
    while let Some(distance) = memchr3(b'{', b'}', b'"', &text[position..]) {
        let passed = &text[position..position + distance];
        let found = text[position + distance];
        position += distance + 1;
        let in_comment = memrchr2(b'\n', b';', passed).is_some_and(|last| passed[last] == b';');
        if in_comment || found == b'"' {
            let end = if in_comment { b'\n' } else { b'"' };
            let Some(length) = memchr(end, &text[position..]) else { break };
            position += length + 1;
        } else if found == b'{' {
            depth += 1;
        } else if depth > 1 {
            depth -= 1;
        } else {
            cursor.pass(&text[..position]);
            return Ok(());
        }
    }
    Err(cursor.fault("this function's body is never closed"))
}
