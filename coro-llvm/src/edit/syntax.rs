//! Takes apart the lines that LLVM's printer writes.

use std::fmt::Write;

/// Each byte that is outside all quotes and brackets, with its position. An opening bracket counts as outside.
pub fn outermost(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut depth, mut is_quoted) = (0usize, false);
    text.bytes().enumerate().filter(move |&(_, byte)| {
        let was_outside = depth == 0 && !is_quoted;
        match byte {
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside
    })
}

/// The pieces between the outermost separators, trimmed, and none of them empty.
pub fn split(text: &str, separator: u8) -> Vec<&str> {
    let ends = outermost(text).filter(|&(_, byte)| byte == separator).map(|(at, _)| at);
    let (mut pieces, mut start) = (Vec::new(), 0);
    for end in ends.chain([text.len()]) {
        pieces.extend(Some(text[start..end].trim()).filter(|piece| !piece.is_empty()));
        start = end + 1;
    }
    pieces
}

/// A line of the form `BEFORE @NAME(LIST)AFTER`: a definition, a declaration or a direct call.
pub struct Applied<'s> {
    pub before: &'s str,
    /// With its quotes and escapes.
    pub name: &'s str,
    pub list: &'s str,
    pub after: &'s str,
}

impl<'s> Applied<'s> {
    pub fn parse(line: &'s str) -> Option<Self> {
        let mut bytes = outermost(line);
        let (sigil, _) = bytes.find(|&(_, byte)| byte == b'@')?;
        let (open, _) = bytes.find(|&(_, byte)| byte == b'(')?;
        let after = bytes.next().map_or(line.len(), |(at, _)| at);
        Some(Self {
            before: &line[..sigil],
            name: &line[sigil + 1..open],
            list: line.get(open + 1..after - 1)?,
            after: &line[after..],
        })
    }
}

/// The list with more elements after its own.
pub fn extended(list: &str, more: impl IntoIterator<Item = String>) -> String {
    let own = Some(list.to_owned()).filter(|list| !list.is_empty());
    own.into_iter().chain(more).collect::<Vec<_>>().join(", ")
}

pub fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if !matches!(byte, b'"' | b'\\') => quoted.push(byte.into()),
            _ => _ = write!(quoted, "\\{byte:02X}"),
        }
    }
    quoted + "\""
}

pub fn symbol(name: &str) -> String {
    format!("@{}", quoted(name))
}

/// The text with each `!N` outside quotes replaced by what `new` gives for N.
pub fn renumbered(text: &str, mut new: impl FnMut(u32) -> u32) -> String {
    let mut result = String::with_capacity(text.len());
    for (position, piece) in text.split_inclusive('"').enumerate() {
        if position % 2 == 1 {
            result += piece;
            continue;
        }
        let mut parts = piece.split('!');
        result.extend(parts.next());
        for part in parts {
            let digits = part.bytes().take_while(u8::is_ascii_digit).count();
            _ = match part[..digits].parse() {
                Ok(number) => write!(result, "!{}{}", new(number), &part[digits..]),
                Err(_) => write!(result, "!{part}"),
            };
        }
    }
    result
}

#[test]
fn brackets_and_quotes_hide_separators() {
    let line = r#"  %1 = call { i64, ptr } @"a(b"(ptr byval({ i8, i8 }) @g, <2 x i8> %"x, y") #3, !dbg !7"#;
    let call = Applied::parse(line).unwrap();
    assert_eq!((call.name, call.after), (r#""a(b""#, " #3, !dbg !7"));
    assert_eq!(split(call.list, b','), ["ptr byval({ i8, i8 }) @g", r#"<2 x i8> %"x, y""#]);
    assert_eq!(renumbered(r#"!{!12, !"!12", !a}"#, |n| n + 1), r#"!{!13, !"!12", !a}"#);
}
