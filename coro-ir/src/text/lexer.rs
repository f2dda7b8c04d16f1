//! Tokens, and the spelling of names and strings.

use std::fmt::Write;

use logos::Logos;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\x0c]+")]
#[logos(skip(r";[^\n]*", allow_greedy = true))]
// The spaces that come with pasted text would otherwise hide in a name.
#[logos(subpattern letter = r"[A-Za-z_\u{A1}-\u{10FFFF}--\u{2000}-\u{200F}\u{2028}-\u{202F}\u{3000}\u{FEFF}]")]
#[logos(subpattern name = r"((?&letter)|[0-9.])+")]
#[logos(subpattern string = r#""([^"\\\n]|\\[^\n])*""#)]
#[logos(subpattern suffix = r"(#[0-9]+)?")]
pub(super) enum Kind {
    #[regex(r"(?&letter)(?&name)?(?&suffix)")]
    Word,
    #[regex(r"(?&string)(?&suffix)")]
    String,
    #[regex(r"%((?&name)|(?&string))(?&suffix)")]
    Value,
    #[regex(r"\$((?&name)|(?&string))(?&suffix)")]
    Slot,
    #[regex(r"@((?&name)|(?&string))")]
    Symbol,
    #[regex(r"\^[0-9]+")]
    Site,
    #[regex(r"-?(0x[0-9a-fA-F]+|[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?)")]
    #[token("-inf")]
    Number,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token("=")]
    Equals,
    #[token("+")]
    Plus,
    #[token("->")]
    Arrow,
    #[token("...")]
    Ellipsis,
    #[token("\n")]
    Newline,
    /// Text that is no token. Nothing after it is read.
    Invalid,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
    pub line: u32,
    pub column: u32,
}

/// The tokens, which end with [`Kind::End`]. A newline is one only where a statement may end.
pub(super) fn tokenize(source: &str) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    let (mut line, mut line_start) = (1, 0);
    for (kind, span) in Kind::lexer(source).spanned() {
        let kind = kind.unwrap_or(Kind::Invalid);
        let (start, end) = (span.start as u32, span.end as u32);
        let token = Token { kind, start, end, line, column: start - line_start + 1 };
        let previous = tokens.last().map_or(Kind::Newline, |token| token.kind);
        match kind {
            Kind::Newline => {
                (line, line_start) = (line + 1, end);
                use Kind::{Comma, Newline, OpenBracket, OpenParen};
                if matches!(previous, Newline | Comma | OpenParen | OpenBracket) {
                    continue;
                }
            }
            Kind::CloseParen | Kind::CloseBracket if previous == Kind::Newline => {
                tokens.pop();
            }
            _ => {}
        }
        tokens.push(token);
        if kind == Kind::Invalid {
            break;
        }
    }
    let end = source.len() as u32;
    tokens.push(Token { kind: Kind::End, start: end, end, line, column: end - line_start + 1 });
    tokens
}

/// The bytes of a quoted string, or none if it has a bad escape.
pub(super) fn unquote(quoted: &str) -> Option<Vec<u8>> {
    let mut rest = quoted.strip_prefix('"')?.strip_suffix('"')?.bytes();
    let mut bytes = Vec::with_capacity(quoted.len());
    while let Some(byte) = rest.next() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        bytes.push(match rest.next()? {
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'0' => 0,
            b'x' => {
                let mut digit = || char::from(rest.next()?).to_digit(16);
                (digit()? * 16 + digit()?) as u8
            }
            same @ (b'\\' | b'"') => same,
            _ => return None,
        });
    }
    Some(bytes)
}

/// Writes a string of printable ASCII that stands for these bytes.
pub(super) fn quote(out: &mut String, bytes: &[u8]) {
    out.push('"');
    for &byte in bytes {
        match byte {
            b'\n' => out.push_str("\\n"),
            b'\t' => out.push_str("\\t"),
            0 => out.push_str("\\0"),
            b'\\' | b'"' => out.extend(['\\', byte.into()]),
            b' '..=b'~' => out.push(byte.into()),
            _ => _ = write!(out, "\\x{byte:02x}"),
        }
    }
    out.push('"');
}

/// Whether this spelling is that of a value or slot with no name, such as the `7` of `%7`.
pub(super) fn is_numbered(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether this spelling is that of a block with no name, such as `b7`.
pub(super) fn is_numbered_block(name: &str) -> bool {
    name.strip_prefix('b').is_some_and(is_numbered)
}

/// Writes a name, in quotes if it needs them or if `force` says so.
pub(super) fn write_name(out: &mut String, name: &str, force: bool) {
    let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == '.';
    if force || name.is_empty() || !name.chars().all(is_plain) {
        quote(out, name.as_bytes());
    } else {
        out.push_str(name);
    }
}
