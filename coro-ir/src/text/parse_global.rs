//! Reads a global's layout and contents.

use super::Result;
use super::cursor::Cursor;
use super::lexer::Kind;
use super::literal::{parse_bits, typed_word};
use crate::{Global, Initializer, Relocation, Type, limits};

/// The alignment of something that states only its size: enough for any scalar that fits.
pub(super) fn default_align(size: u64) -> u64 {
    size.clamp(1, 16).next_power_of_two()
}

impl Cursor<'_> {
    /// Reads what follows the name. `budget` is how many more bytes the file's globals may spell out.
    pub fn global(
        &mut self,
        constant: bool,
        thread_local: bool,
        budget: &mut u64,
    ) -> Result<Global> {
        let size = self.eat_word("size").then(|| self.integer()).transpose()?;
        let align = self.eat_word("align").then(|| self.integer()).transpose()?;
        let (mut initializer, mut length) = (None, 0);
        if self.eat(Kind::Equals) {
            let contents = initializer.insert(Initializer::default());
            loop {
                let token = self.peek();
                length = self.datum(contents, length, budget)?;
                if let Some(size) = size.filter(|&size| length > size) {
                    return Err(self.error(token, format!("this does not fit in size {size}")));
                }
                if !self.eat(Kind::Comma) {
                    break;
                }
            }
        }
        let size = size.unwrap_or(length);
        let align = align.unwrap_or(default_align(size));
        Ok(Global { size, align, constant, thread_local, initializer })
    }

    /// Reads one item of the contents, which lies at `offset`, and gives where it ends.
    fn datum(&mut self, contents: &mut Initializer, offset: u64, budget: &mut u64) -> Result<u64> {
        let token = self.peek();
        if self.eat_word("zero") {
            let count: u32 = if self.at(Kind::Number) { self.integer()? } else { 0 };
            return Ok(offset + u64::from(count));
        }
        let (ty, before) = (self.eat_with(Type::from_word), contents.extent());
        let mut bytes = Vec::new();
        match ty {
            None | Some(Type::Ptr) if self.at(Kind::Symbol) => {
                let (symbol, addend) = (self.symbol()?, self.offset()?);
                contents.relocations.push(Relocation { offset, symbol, addend });
            }
            None if self.at(Kind::String) => bytes = self.bytes()?,
            None => return Err(self.expected("a string, a typed number, an address or `zero`")),
            Some(ty) => bytes.extend(&self.scalar(ty)?.to_le_bytes()[..ty.bytes() as usize]),
        }
        let end = contents.extent().max(offset + bytes.len() as u64);
        *budget = budget.checked_sub(end - before).ok_or_else(|| {
            let limit = limits::INITIALIZED_SIZE;
            self.error(token, format!("the globals' contents are over the limit of {limit} bytes"))
        })?;
        if !bytes.is_empty() {
            contents.bytes.resize(offset as usize, 0);
            contents.bytes.append(&mut bytes);
        }
        Ok(end)
    }

    fn scalar(&mut self, ty: Type) -> Result<u128> {
        if let Some((_, bits)) = self.eat_with(|word| typed_word(word).filter(|it| it.0 == ty)) {
            return Ok(bits);
        }
        if !self.at(Kind::Number) && !self.at(Kind::Word) {
            return Err(self.expected("a number"));
        }
        let token = self.advance();
        parse_bits(self.text(token), ty).map_err(|message| self.error(token, message))
    }
}
