//! Finds the names in a piece of text that cannot be translated, going only by its tokens.

use coro_ir::{Effects, Symbol};

use super::calls::follows_call;
use crate::cursor::{Cursor, Id, unescape};
use crate::debug::Reference;
use crate::fault::Result;
use crate::unit::{Target, Unit};

#[derive(Default)]
pub struct Mentions<'s> {
    /// The names after a `%`, but for labels. Those of types are among them.
    pub locals: Vec<Id<'s>>,
    /// At each `label %name`.
    pub labels: Vec<Cursor<'s>>,
    /// Without repeats. Those that inline assembly names are among them.
    pub symbols: Vec<Symbol>,
    /// The name of the intrinsic that is called, without `llvm.`.
    pub intrinsic: Option<&'s [u8]>,
    /// Whether what is called is known not to unwind.
    pub is_nounwind: bool,
    pub debug: Option<Reference<'s>>,
}

impl<'s> Unit<'s> {
    /// Reads up to the position `end`. The symbols that it finds count as reached.
    pub fn mentions(&mut self, mut cursor: Cursor<'s>, end: usize) -> Result<Mentions<'s>> {
        let mut found = Mentions::default();
        while cursor.position() < end {
            let start = cursor;
            match cursor.peek() {
                b'%' => found.locals.push(cursor.id(b'%')?),
                b'@' => {
                    let id = cursor.id(b'@')?;
                    self.mention_symbol(id, cursor.peek() == b'(', &mut found);
                }
                b'#' => {
                    let group = self.attribute_groups.get(cursor.id(b'#')?);
                    found.is_nounwind |= group.is_some_and(|group| !group.effects.may_unwind());
                }
                b'"' => drop(cursor.string()?),
                b'!' if cursor.eat_word("!dbg") => found.debug = Reference::read(&mut cursor)?,
                byte => match cursor.word() {
                    [] => drop(cursor.eat(byte)),
                    b"label" if cursor.peek() == b'%' => {
                        cursor.id(b'%')?;
                        found.labels.push(start);
                    }
                    // It is a small number, and its label may be another function's.
                    b"blockaddress" => cursor.skip_parentheses()?,
                    b"nounwind" => found.is_nounwind = true,
                    b"asm" if !start.at_label() => {
                        self.mention_assembly(&mut cursor, &mut found)?
                    }
                    _ => {}
                },
            }
        }
        found.symbols.sort_unstable();
        found.symbols.dedup();
        for &symbol in &found.symbols {
            self.reach(symbol);
        }
        Ok(found)
    }

    fn mention_symbol(&self, id: Id<'s>, is_callee: bool, found: &mut Mentions<'s>) {
        if let Id::Text(name) = id
            && let Some(intrinsic) = name.strip_prefix(b"llvm.")
        {
            (found.intrinsic, found.is_nounwind) = (Some(intrinsic), true);
        } else if let Some(Target::Address(symbol, _)) = self.targets.get(id) {
            found.symbols.push(symbol);
            let callee = self.module.function(symbol).filter(|_| is_callee);
            found.is_nounwind |= callee.is_some_and(|it| it.effects.contains(Effects::NO_UNWIND));
        }
    }

    /// Reads the flags and the code that follow `asm`.
    fn mention_assembly(&self, cursor: &mut Cursor<'s>, found: &mut Mentions<'s>) -> Result<()> {
        found.is_nounwind = true;
        while let flag @ [_, ..] = cursor.word() {
            found.is_nounwind &= flag != b"unwind";
        }
        found.symbols.extend(self.symbols_in_assembly(cursor.string()?));
        Ok(())
    }

    /// The symbols whose names are words of this code, which still has its escapes.
    pub fn symbols_in_assembly(&self, code: &[u8]) -> Vec<Symbol> {
        let code = unescape(code);
        let words = code.split(|byte| !byte.is_ascii_alphanumeric() && !b"_.$".contains(byte));
        let named = |word: &[u8]| {
            // On x86-64 a `$` marks an immediate.
            let name = str::from_utf8(word).ok()?.trim_start_matches('$');
            match self.targets.get(Id::Text(name.as_bytes())) {
                Some(Target::Address(symbol, _)) => Some(symbol),
                _ => None,
            }
        };
        words.filter_map(named).collect()
    }
}

/// From just after an instruction's opcode, goes to whatever follows the instruction.
pub fn skip_operands(cursor: &mut Cursor<'_>) -> Result<()> {
    while !starts_statement(*cursor) {
        // A sigil goes with its name, which may look like a keyword.
        if let sigil @ (b'%' | b'@' | b'!' | b'#') = cursor.peek() {
            cursor.eat(sigil);
        }
        cursor.skip_group()?;
    }
    Ok(())
}

fn starts_statement(mut cursor: Cursor<'_>) -> bool {
    match (cursor.peek(), cursor.peek_word()) {
        _ if cursor.at_label() => true,
        (b'}', _) => true,
        (b'%', _) => cursor.id(b'%').is_ok() && cursor.peek() == b'=',
        (b'#', _) => cursor.rest().starts_with(b"#dbg_"),
        (_, [] | b"to" | b"unwind" | b"cleanup" | b"catch" | b"filter") => false,
        (_, word) => cursor.starts_line() || follows_call(word),
    }
}
