//! Splits a program into tokens, and hands them to the compiler one at a time.

use std::error::Error;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub struct Tokens<'a> {
    /// Each token with its line, last first.
    rest: Vec<(&'a str, u32)>,
}

impl<'a> Tokens<'a> {
    /// A token is a word, a number, `==` or any other single character. `#` starts a comment.
    pub fn new(source: &'a str) -> Self {
        let mut rest = Vec::new();
        for (text, line) in source.lines().zip(1..) {
            let mut text = text.split('#').next().unwrap_or_default().trim();
            while let Some(first) = text.chars().next() {
                let length = match text.find(|c| !is_word(c)).unwrap_or(text.len()) {
                    0 if text.starts_with("==") => 2,
                    0 => first.len_utf8(),
                    word => word,
                };
                rest.push((&text[..length], line));
                text = text[length..].trim_start();
            }
        }
        rest.reverse();
        Self { rest }
    }

    /// The next token, which is empty at the end of the program.
    pub fn peek(&self) -> &'a str {
        self.rest.last().map_or("", |token| token.0)
    }

    pub fn line(&self) -> u32 {
        self.rest.last().map_or(0, |token| token.1)
    }

    pub fn take(&mut self) -> &'a str {
        self.rest.pop().map_or("", |token| token.0)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.rest.pop_if(|next| next.0 == token).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { self.expected(&format!("`{token}`")) }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        if self.peek().starts_with(is_word) { Ok(self.take()) } else { self.expected("a name") }
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        Err(match self.rest.last() {
            Some((found, line)) => format!("line {line}: expected {what}, found `{found}`").into(),
            None => format!("expected {what} at the end of the program").into(),
        })
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
