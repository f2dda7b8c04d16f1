//! Reads tokens from the bytes of a file, without copying them.

use std::borrow::Cow;
use std::fmt;

use memchr::memchr;

use crate::fault::{Fault, Result, malformed, shown};

/// What follows a `%`, `@` or `!`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Id<'s> {
    Number(u32),
    /// Without its quotes, but with its escapes.
    Text(&'s [u8]),
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => shown(text).fmt(f),
        }
    }
}

impl Id<'_> {
    /// The name that someone chose, which a number is not.
    pub fn name(self) -> Option<coro_ir::Name> {
        match self {
            Self::Number(_) => None,
            Self::Text(text) => Some(name_from(text)),
        }
    }
}

const IS_WORD_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] =
            byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'-');
        byte += 1;
    }
    table
};

/// Always stands at the start of a token, or at the end of the file.
#[derive(Clone, Copy)]
pub struct Cursor<'s> {
    source: &'s [u8],
    position: usize,
}

impl<'s> Cursor<'s> {
    pub fn new(source: &'s [u8], position: usize) -> Self {
        let mut cursor = Self { source, position };
        cursor.jump(position);
        cursor
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn rest(&self) -> &'s [u8] {
        &self.source[self.position..]
    }

    pub fn at_end(&self) -> bool {
        self.position == self.source.len()
    }

    /// Goes to the first token at or after a position.
    #[inline]
    pub fn jump(&mut self, mut position: usize) {
        loop {
            match self.source.get(position) {
                Some(b' ' | b'\n' | b'\t' | b'\r') => position += 1,
                Some(b';') => position = self.end_of_line(position),
                Some(b'/') if let Some(end) = self.end_of_comment(position) => position = end,
                _ => break self.position = position,
            }
        }
    }

    /// LLVM 23 explains some arguments in `/* ... */`. One that is never closed ends with the file.
    #[cold]
    fn end_of_comment(&self, from: usize) -> Option<usize> {
        let text = self.source[from..].strip_prefix(b"/*")?;
        Some(
            memchr::memmem::find(text, b"*/").map_or(self.source.len(), |length| from + length + 4),
        )
    }

    fn end_of_line(&self, from: usize) -> usize {
        memchr(b'\n', &self.source[from..]).map_or(self.source.len(), |length| from + length)
    }

    pub fn rest_of_line(&self) -> &'s [u8] {
        &self.source[self.position..self.end_of_line(self.position)]
    }

    pub fn skip_line(&mut self) {
        self.jump(self.end_of_line(self.position));
    }

    pub fn starts_line(&self) -> bool {
        let before = self.source[..self.position].iter().rev();
        before.copied().find(|byte| !matches!(byte, b' ' | b'\t')).is_none_or(|byte| byte == b'\n')
    }

    /// The next byte, or zero at the end.
    #[inline]
    pub fn peek(&self) -> u8 {
        self.source.get(self.position).copied().unwrap_or(0)
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.jump(self.position + 1);
        }
        found
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(&format!("`{}`", byte as char))) }
    }

    /// For a list whose opening bracket has been read: whether an element follows the `count` before it.
    #[inline]
    pub fn next_in_list(&mut self, count: usize, close: u8) -> Result<bool> {
        if self.eat(close) {
            return Ok(false);
        }
        if count > 0 && !self.eat(b',') {
            return Err(self.expected(&format!("`,` or `{}`", close as char)));
        }
        Ok(true)
    }

    /// A keyword, a type or a number. It is empty if something else comes next.
    #[inline]
    pub fn peek_word(&self) -> &'s [u8] {
        word_at(self.rest())
    }

    #[inline]
    pub fn word(&mut self) -> &'s [u8] {
        let word = self.peek_word();
        self.pass(word);
        word
    }

    /// Steps over the text that comes next.
    #[inline]
    pub fn pass(&mut self, text: &[u8]) {
        self.jump(self.position + text.len());
    }

    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        let after = self.rest().strip_prefix(word.as_bytes());
        let found = after.is_some_and(|after| !after.first().is_some_and(is_word_byte));
        if found {
            self.pass(word.as_bytes());
        }
        found
    }

    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    /// Reads `, word` if both are there.
    #[inline]
    pub fn eat_comma_and(&mut self, word: &str) -> bool {
        let mut ahead = *self;
        let found = ahead.eat(b',') && ahead.eat_word(word);
        if found {
            *self = ahead;
        }
        found
    }

    /// Reads a comma, unless a metadata attachment follows it.
    #[inline]
    pub fn eat_operand_comma(&mut self) -> bool {
        let mut ahead = *self;
        let found = ahead.eat(b',') && ahead.peek() != b'!';
        if found {
            *self = ahead;
        }
        found
    }

    #[inline]
    pub fn number(&mut self) -> Result<u64> {
        let word = self.peek_word();
        let number = decimal(word).ok_or_else(|| self.expected("a number"))?;
        self.pass(word);
        Ok(number)
    }

    pub fn alignment(&mut self) -> Result<u64> {
        let (at, align) = (self.position, self.number()?);
        if !align.is_power_of_two() || align > crate::limits::ALIGNMENT {
            let limit = crate::limits::ALIGNMENT;
            return Err(malformed(at, format!("an alignment is a power of two up to {limit}")));
        }
        Ok(align)
    }

    /// What stands between the quotes, with its escapes.
    pub fn string(&mut self) -> Result<&'s [u8]> {
        let [b'"', rest @ ..] = self.rest() else { return Err(self.expected("a string")) };
        let length = memchr(b'"', rest).ok_or_else(|| self.fault("this string has no end"))?;
        self.jump(self.position + length + 2);
        Ok(&rest[..length])
    }

    /// A name with this sigil before it.
    #[inline]
    pub fn id(&mut self, sigil: u8) -> Result<Id<'s>> {
        if self.peek() != sigil {
            return Err(self.expected(&format!("a name that starts with `{}`", sigil as char)));
        }
        self.position += 1;
        self.bare_id()
    }

    #[inline]
    pub fn bare_id(&mut self) -> Result<Id<'s>> {
        if self.peek() == b'"' {
            return self.string().map(Id::Text);
        }
        let word = self.peek_word();
        if word.is_empty() {
            return Err(self.expected("a name"));
        }
        self.pass(word);
        let number = decimal(word).and_then(|number| u32::try_from(number).ok());
        Ok(number.map_or(Id::Text(word), Id::Number))
    }

    /// Whether the label of a block comes next.
    #[inline]
    pub fn at_label(&self) -> bool {
        match self.rest() {
            [b'"', rest @ ..] => {
                memchr(b'"', rest).is_some_and(|end| rest.get(end + 1) == Some(&b':'))
            }
            rest => rest.get(word_at(rest).len()) == Some(&b':'),
        }
    }

    /// Steps over one token, or over a bracket with all that it holds.
    pub fn skip_group(&mut self) -> Result<()> {
        let (start, mut depth) = (*self, 0usize);
        loop {
            match self.peek() {
                _ if self.at_end() && depth == 0 => return Err(self.expected("more")),
                _ if self.at_end() => return Err(start.fault("this bracket is never closed")),
                b'"' => drop(self.string()?),
                byte if is_word_byte(&byte) => drop(self.word()),
                b')' | b']' | b'}' | b'>' if depth == 0 => {
                    return Err(self.fault("this bracket closes nothing"));
                }
                byte => {
                    depth += usize::from(matches!(byte, b'(' | b'[' | b'{' | b'<'));
                    depth -= usize::from(matches!(byte, b')' | b']' | b'}' | b'>'));
                    self.jump(self.position + 1);
                }
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Steps over `(...)` if it is there.
    pub fn skip_parentheses(&mut self) -> Result<()> {
        if self.peek() == b'(' { self.skip_group() } else { Ok(()) }
    }

    #[cold]
    pub fn fault(&self, message: impl Into<String>) -> Box<Fault> {
        malformed(self.position, message)
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Box<Fault> {
        let rest = self.rest();
        let Some(chunk) = rest[..rest.len().min(4)].utf8_chunks().next() else {
            return self.fault(format!("expected {what}, found the end of the file"));
        };
        let first = chunk.valid().chars().next().map_or(1, char::len_utf8);
        let is_name = matches!(rest[0], b'%' | b'@' | b'!' | b'#') || is_word_byte(&rest[0]);
        let length = first + if is_name { word_at(&rest[first..]).len() } else { 0 };
        self.fault(format!("expected {what}, found `{}`", shown(&rest[..length])))
    }
}

#[inline]
fn is_word_byte(byte: &u8) -> bool {
    IS_WORD_BYTE[usize::from(*byte)]
}

#[inline]
fn word_at(text: &[u8]) -> &[u8] {
    &text[..text.iter().position(|byte| !is_word_byte(byte)).unwrap_or(text.len())]
}

#[inline]
pub fn decimal(digits: &[u8]) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0u64, |number, digit| {
        let digit = digit.is_ascii_digit().then(|| digit - b'0')?;
        number.checked_mul(10)?.checked_add(digit.into())
    })
}

/// Replaces `\\` and `\XX` by the bytes that they stand for.
pub fn unescape(mut text: &[u8]) -> Cow<'_, [u8]> {
    if memchr(b'\\', text).is_none() {
        return Cow::Borrowed(text);
    }
    let hex = |digit: &u8| char::from(*digit).to_digit(16);
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, rest) = match text {
            [] => return Cow::Owned(bytes),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', high, low, rest @ ..]
                if let (Some(high), Some(low)) = (hex(high), hex(low)) =>
            {
                ((high * 16 + low) as u8, rest)
            }
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        text = rest;
    }
}

pub fn name_from(text: &[u8]) -> coro_ir::Name {
    let bytes = unescape(text);
    str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes).into(), Into::into)
}
