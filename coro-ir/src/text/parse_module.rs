//! Reads a file in three sweeps, so that order does not matter: names, then declarations, then bodies.

use std::sync::Arc;

use super::cursor::Cursor;
use super::lexer::{Kind, Token};
use super::parse_body::parse_body;
use super::{Result, VERSION};
use crate::routine::RoutineType;
use crate::{
    Definition, FrameInfo, Function, Hook, Linkage, Module, Name, Protocol, Retention, Signature,
    SourceError, Symbol, Type, Visibility, limits,
};

/// A function whose body has yet to be read.
pub(super) struct Header {
    pub symbol: Symbol,
    pub signature: Arc<Signature>,
    pub params: Vec<Token>,
    pub is_short_form: bool,
    body_position: usize,
}

/// Reads a module. `file` names the source in locations and errors. The module is not yet verified.
pub fn parse(source: &str, file: &str) -> Result<Module> {
    if source.len() > limits::TEXT_SIZE {
        let message = format!("the file is over the limit of {} bytes", limits::TEXT_SIZE);
        return Err(SourceError { file: Some(file.into()), ..SourceError::new(message) });
    }
    let mut cursor = Cursor::new(source.strip_prefix('\u{feff}').unwrap_or(source), file);
    cursor.version()?;
    cursor.declare_names()?;
    let (mut headers, mut budget) = (Vec::new(), limits::INITIALIZED_SIZE);
    while !cursor.at(Kind::End) {
        headers.extend(cursor.item(&mut budget)?);
        cursor.end_line()?;
    }
    for header in headers {
        cursor.position = header.body_position;
        let body = parse_body(&mut cursor, &header)?;
        if let Some(function) = cursor.module.function_mut(header.symbol) {
            function.body = Some(Box::new(body));
        }
    }
    Ok(cursor.module)
}

fn opens_definition(word: &str) -> bool {
    matches!(word, "fn" | "coro" | "global" | "constant" | "alias")
}

impl Cursor<'_> {
    fn version(&mut self) -> Result<()> {
        if !self.eat_word("version") {
            return Ok(());
        }
        let token = self.peek();
        match self.integer()? {
            0 => Err(self.error(token, "format versions start at 1")),
            1..=VERSION => self.end_line(),
            newer => Err(self
                .error(token, format!("this file needs version {newer} of the `.coro` format"))
                .with_help(format!("this coroc reads up to version {VERSION}; use a newer one"))),
        }
    }

    fn declare_names(&mut self) -> Result<()> {
        // The tokens stop at a bad character, so what seems to be missing may only be cut off.
        if let Some(position) = self.tokens.iter().rposition(|token| token.kind == Kind::Invalid) {
            self.position = position;
            return Err(self.expected("a name, a number or punctuation"));
        }
        for position in 1..self.tokens.len() {
            let (before, token) = (self.tokens[position - 1], self.tokens[position]);
            if token.kind != Kind::Symbol || !opens_definition(self.text(before)) {
                continue;
            }
            let name = self.name(token)?;
            if let Some(first) = self.module.lookup(&name) {
                let error = self.error(token, format!("`{}` is declared twice", self.text(token)));
                let line = self.module[first].loc.line;
                return Err(error.with_help(format!("the first is on line {line}")));
            }
            let symbol = self.module.add(&name, Linkage::External, Definition::Removed);
            self.module[symbol].loc = self.loc(token);
        }
        Ok(())
    }

    fn item(&mut self, budget: &mut u64) -> Result<Option<Header>> {
        if self.eat_word("triple") {
            self.module.triple = Some(self.string()?);
        } else if self.eat_word("constructor") {
            let entry = self.hook()?;
            self.module.constructors.push(entry);
        } else if self.eat_word("destructor") {
            let entry = self.hook()?;
            self.module.destructors.push(entry);
        } else {
            return self.definition(budget);
        }
        Ok(None)
    }

    fn hook(&mut self) -> Result<Hook> {
        let (priority, function) = (self.integer()?, self.symbol()?);
        let key = self.eat_word("for").then(|| self.symbol()).transpose()?;
        Ok(Hook { priority, function, key })
    }

    /// Reads what follows `comdat`. A group that is not named has the name of its symbol.
    fn group_name(&mut self) -> Result<Option<Name>> {
        let is_named = self.at(Kind::String);
        is_named.then(|| self.string().map(Name::from)).transpose()
    }

    fn definition(&mut self, budget: &mut u64) -> Result<Option<Header>> {
        let linkage = self.eat_with(Linkage::from_word).unwrap_or(Linkage::External);
        let visibility = self.eat_with(Visibility::from_word).unwrap_or(Visibility::Default);
        let interposable = self.eat_word("interposable");
        let retention = self.eat_with(Retention::from_word).unwrap_or(Retention::IfReached);
        let comdat = self.eat_word("comdat").then(|| self.group_name()).transpose()?;
        let thread_local = self.eat_word("thread_local");
        let is_raw = !thread_local && self.eat_word("raw");
        let keyword = self.text(self.peek());
        let (fits, what) = match (thread_local, is_raw) {
            (true, _) => (matches!(keyword, "global" | "constant"), "`global` or `constant`"),
            (_, true) => (keyword == "coro", "`coro`"),
            _ => (opens_definition(keyword), "`fn`, `coro`, `global`, `constant` or `alias`"),
        };
        self.expect_with(|_| fits.then_some(()), what)?;
        let name = self.peek();
        let symbol = self.symbol()?;

        let mut header = None;
        let definition = match keyword {
            "alias" => {
                self.expect(Kind::Equals, "`=`")?;
                Definition::Alias(self.symbol()?)
            }
            "fn" | "coro" => {
                let is_short_form = keyword == "coro" && !is_raw;
                let (function, params) = self.function(keyword == "coro", is_short_form)?;
                let signature = function.signature.clone();
                header =
                    Some(Header { symbol, signature, params, is_short_form, body_position: 0 });
                Definition::Function(function)
            }
            _ => Definition::Global(self.global(keyword == "constant", thread_local, budget)?),
        };
        let loc = self.location(name)?;
        let data = &mut self.module[symbol];
        (data.linkage, data.visibility, data.retention) = (linkage, visibility, retention);
        (data.interposable, data.loc, data.definition) = (interposable, loc, definition);
        data.comdat = comdat.map(|group| group.unwrap_or_else(|| data.name.clone()));

        match header {
            Some(header) if keyword == "coro" || self.at(Kind::OpenBrace) => {
                Ok(Some(Header { body_position: self.skip_body()?, ..header }))
            }
            _ => Ok(None),
        }
    }

    fn function(&mut self, is_coroutine: bool, is_short: bool) -> Result<(Function, Vec<Token>)> {
        let start = self.peek();
        let (mut signature, params) = self.signature()?;
        if is_short {
            if signature.results.is_empty() {
                signature.results.push(Type::Ptr.into());
            }
            if !matches!(signature.results[..], [handle] if handle.ty == Type::Ptr) {
                let error = self.error(start, "a `coro` returns its handle, a `ptr`");
                return Err(error.with_help("a `raw coro` may return anything"));
            }
        }
        let mut function = Function { is_coroutine, ..Function::declared(signature) };
        loop {
            if self.eat_word("frame") {
                function.frame = Some(self.parenthesized(Self::frame_info)?);
            } else if self.eat_word("align") {
                function.align = Some(self.integer()?);
            } else if self.eat_word("generator") {
                function.protocol = Some(Protocol::Generator(self.parenthesized(Self::ty)?));
            } else if self.eat_word("task") {
                let result = self.parenthesized(|this| Ok(this.eat_with(Type::from_word)))?;
                function.protocol = Some(Protocol::Task(result));
            } else if self.eat_word("routine") {
                function.protocol =
                    Some(Protocol::Routine(self.parenthesized(Self::routine_type)?.into()));
            } else if !self.eat_flag(&mut function.effects) && !self.eat_flag(&mut function.hints) {
                return Ok((function, params));
            }
        }
    }

    fn routine_type(&mut self) -> Result<RoutineType> {
        let (first, mut words) = (self.peek(), Vec::new());
        while self.at(Kind::Word) {
            let word = self.advance();
            words.push(self.text(word));
        }
        RoutineType::from_words(words).map_err(|fault| self.error(first, fault))
    }

    fn frame_info(&mut self) -> Result<FrameInfo> {
        let (size, align) = self.two_integers()?;
        self.comma()?;
        let resume = self.symbol()?;
        self.comma()?;
        Ok(FrameInfo { size, align, resume, destroy: self.symbol()? })
    }

    /// Gives the position of the body's first token.
    fn skip_body(&mut self) -> Result<usize> {
        let open = self.expect(Kind::OpenBrace, "`{`")?;
        let start = self.position;
        loop {
            match self.advance().kind {
                Kind::CloseBrace => return Ok(start),
                Kind::OpenBrace | Kind::End => {
                    return Err(self.error(open, "this `{` is never closed"));
                }
                _ => {}
            }
        }
    }
}
