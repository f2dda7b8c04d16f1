//! The parser's place in the tokens, and the small pieces that every part of the grammar reads.

use std::borrow::Cow;

use super::Result;
use super::lexer::{Kind, Token, tokenize, unquote};
use super::literal::parse_integer;
use super::words::Words;
use crate::runtime::RuntimeFunction;
use crate::{File, Loc, Module, SourceError, Symbol, Type};

pub(super) struct Cursor<'a> {
    source: &'a str,
    pub tokens: Vec<Token>,
    pub position: usize,
    pub module: Module,
    file: File,
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a str, file: &str) -> Self {
        let mut module = Module::default();
        let file = module.add_file(file);
        Self { source, tokens: tokenize(source), position: 0, module, file }
    }

    pub fn peek(&self) -> Token {
        self.tokens[self.position]
    }

    pub fn kind_after_next(&self) -> Kind {
        self.tokens.get(self.position + 1).map_or(Kind::End, |token| token.kind)
    }

    pub fn at(&self, kind: Kind) -> bool {
        self.peek().kind == kind
    }

    pub fn advance(&mut self) -> Token {
        let token = self.peek();
        self.position = (self.position + 1).min(self.tokens.len() - 1);
        token
    }

    pub fn text(&self, token: Token) -> &'a str {
        &self.source[token.start as usize..token.end as usize]
    }

    pub fn loc(&self, token: Token) -> Loc {
        Loc::new(self.file, token.line, token.column)
    }

    pub fn error(&self, token: Token, message: impl Into<String>) -> SourceError {
        self.module.error_at(self.loc(token), message)
    }

    /// The error for a next token that is not `what`.
    pub fn expected(&self, what: &str) -> SourceError {
        let token = self.peek();
        let found = match token.kind {
            Kind::Newline => "the end of the line".into(),
            Kind::End => "the end of the file".into(),
            Kind::Invalid => {
                let rest = self.source.get(token.start as usize..).unwrap_or_default();
                if rest.trim_start_matches(['%', '$', '@']).starts_with('"') {
                    return self.error(token, "this string has no closing quote");
                }
                format!("the character {:?}", rest.chars().next().unwrap_or_default())
            }
            _ => format!("`{}`", self.text(token).chars().take(60).collect::<String>()),
        };
        self.error(token, format!("expected {what}, found {found}"))
    }

    pub fn eat(&mut self, kind: Kind) -> bool {
        let found = self.at(kind);
        // Not `+= usize::from(found)`: optimising, rustc 1.95 loses that use when the caller branches on the result.
        if found {
            self.position += 1;
        }
        found
    }

    pub fn expect(&mut self, kind: Kind, what: &str) -> Result<Token> {
        if self.at(kind) { Ok(self.advance()) } else { Err(self.expected(what)) }
    }

    pub fn comma(&mut self) -> Result<()> {
        self.expect(Kind::Comma, "`,`").map(drop)
    }

    pub fn at_line_end(&self) -> bool {
        matches!(self.peek().kind, Kind::Newline | Kind::End | Kind::CloseBrace)
    }

    pub fn end_line(&mut self) -> Result<()> {
        if !self.at_line_end() {
            return Err(self.expected("the end of the line"));
        }
        self.eat(Kind::Newline);
        Ok(())
    }

    /// Takes the next word if it means something to `meaning`.
    pub fn eat_with<T>(&mut self, meaning: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let meant = self.at(Kind::Word).then(|| meaning(self.text(self.peek())))??;
        self.position += 1;
        Some(meant)
    }

    pub fn expect_with<T>(
        &mut self,
        meaning: impl FnOnce(&str) -> Option<T>,
        what: &str,
    ) -> Result<T> {
        self.eat_with(meaning).ok_or_else(|| self.expected(what))
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        self.eat_with(|next| (next == word).then_some(())).is_some()
    }

    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    pub fn eat_flag<T: Words>(&mut self, flags: &mut T) -> bool {
        self.eat_with(T::named).map(|more| flags.insert(more)).is_some()
    }

    pub fn ty(&mut self) -> Result<Type> {
        self.expect_with(Type::from_word, "a type")
    }

    /// Reads items with commas between them, up to and including `close`.
    pub fn list(
        &mut self,
        close: Kind,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        while !self.eat(close) {
            item(self)?;
            self.separator(close)?;
        }
        Ok(())
    }

    pub fn separator(&mut self, close: Kind) -> Result<()> {
        if self.at(close) {
            return Ok(());
        }
        let what = if close == Kind::CloseParen { "`,` or `)`" } else { "`,` or `]`" };
        self.expect(Kind::Comma, what).map(drop)
    }

    pub fn integer<T: TryFrom<i128>>(&mut self) -> Result<T> {
        let token = self.expect(Kind::Number, "a number")?;
        let text = self.text(token);
        parse_integer(text)
            .and_then(|(negative, magnitude)| {
                let magnitude = i128::try_from(magnitude).ok()?;
                T::try_from(if negative { -magnitude } else { magnitude }).ok()
            })
            .ok_or_else(|| self.error(token, format!("`{text}` is out of range here")))
    }

    /// The `+8` or `-8` that may follow an address.
    pub fn offset<T: TryFrom<i128> + Default>(&mut self) -> Result<T> {
        let is_negative = self.at(Kind::Number) && self.text(self.peek()).starts_with('-');
        if is_negative || self.eat(Kind::Plus) { self.integer() } else { Ok(T::default()) }
    }

    fn unquoted(&self, token: Token, quoted: &str) -> Result<Vec<u8>> {
        unquote(quoted).ok_or_else(|| {
            self.error(token, "this string has an unknown escape")
                .with_help(r#"the escapes are \n, \r, \t, \0, \\, \" and \x with two hex digits"#)
        })
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>> {
        if !self.text(self.peek()).ends_with('"') {
            return Err(self.expected("a string"));
        }
        let token = self.expect(Kind::String, "a string")?;
        self.unquoted(token, self.text(token))
    }

    pub fn string(&mut self) -> Result<String> {
        let token = self.peek();
        String::from_utf8(self.bytes()?).map_err(|_| self.error(token, "this text is not UTF-8"))
    }

    /// The name that a token spells, without its sigil, its quotes and its `#` suffix.
    pub fn name(&self, token: Token) -> Result<Cow<'a, str>> {
        let has_sigil = matches!(token.kind, Kind::Value | Kind::Slot | Kind::Symbol);
        let mut text = &self.text(token)[usize::from(has_sigil)..];
        if !text.ends_with('"') {
            text = text.rsplit_once('#').map_or(text, |(name, _)| name);
        }
        if !text.starts_with('"') {
            return Ok(text.into());
        }
        let name = String::from_utf8(self.unquoted(token, text)?);
        name.map(Cow::from).map_err(|_| self.error(token, "this name is not UTF-8"))
    }

    /// A use of a symbol. A function of the runtime is declared by its first use.
    pub fn symbol(&mut self) -> Result<Symbol> {
        let token = self.expect(Kind::Symbol, "a name that starts with `@`")?;
        let name = self.name(token)?;
        let known = self.module.lookup(&name);
        known
            .or_else(|| Some(RuntimeFunction::from_word(&name)?.declare_in(&mut self.module)))
            .ok_or_else(|| self.error(token, format!("`{}` is not declared", self.text(token))))
    }

    /// The `at "file":line:column` that may end a line, or else the place of `token`.
    pub fn location(&mut self, token: Token) -> Result<Loc> {
        if !self.eat_word("at") {
            return Ok(self.loc(token));
        }
        let mut loc = Loc::default();
        if !self.eat_word("unknown") {
            let path = self.string()?;
            loc.file = self.module.add_file(&path).into();
        }
        for number in [&mut loc.line, &mut loc.column] {
            if self.eat(Kind::Colon) {
                *number = self.integer()?;
            }
        }
        Ok(loc)
    }
}
