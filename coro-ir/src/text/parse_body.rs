//! Reads a body's statements, and keeps track of its names. Any of them may be used before its definition.

use std::collections::hash_map::Entry;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::Result;
use super::cursor::Cursor;
use super::inference::Unfinished;
use super::lexer::{Kind, Token, is_numbered, is_numbered_block};
use super::parse_global::default_align;
use super::parse_module::Header;
use crate::short_form::ShortForm;
use crate::{
    Annotation, AnnotationKind, Block, Body, EntityRef, FrameFlags, FrameSlot, InlineSite,
    InlinedCall, Loc, Name, Op, Slot, SlotData, Type, Value, ValueData, ValueDef,
};

/// What is known of one spelling. Its first character says which arena `index` is of.
struct Binding {
    index: usize,
    first_use: Token,
    is_defined: bool,
}

pub(super) struct BodyParser<'a, 'c> {
    pub cursor: &'c mut Cursor<'a>,
    pub header: &'c Header,
    pub body: Body,
    pub short_form: Option<ShortForm>,
    /// The block that takes the next instruction. There is none after a terminator.
    pub block: Option<Block>,
    pub unfinished: Vec<Unfinished>,
    /// The values whose type has yet to be found.
    pub untyped: SecondaryMap<Value, bool>,
    bindings: FxHashMap<&'a str, Binding>,
}

pub(super) fn parse_body(cursor: &mut Cursor<'_>, header: &Header) -> Result<Body> {
    let mut body = Body::default();
    let entry = body.add_block();
    let mut parser = BodyParser {
        cursor,
        header,
        body,
        short_form: None,
        block: Some(entry),
        unfinished: Vec::new(),
        untyped: SecondaryMap::new(),
        bindings: FxHashMap::default(),
    };
    parser.open()?;
    while !parser.cursor.at(Kind::CloseBrace) {
        if !parser.cursor.eat(Kind::Newline) {
            parser.statement()?;
        }
    }
    parser.close()
}

impl<'a> BodyParser<'a, '_> {
    fn open(&mut self) -> Result<()> {
        let entry = self.body.entry();
        for (&token, param) in self.header.params.iter().zip(&self.header.signature.params) {
            if token.kind == Kind::Value {
                self.define_param(token, entry, param.ty)?;
            } else {
                self.body.add_param(entry, param.ty);
            }
        }
        if self.header.is_short_form {
            let loc = self.cursor.module[self.header.symbol].loc;
            let form = ShortForm::open(&mut self.cursor.module, &mut self.body, loc);
            let first_use = self.cursor.peek();
            let handle = Binding { index: form.handle.index(), first_use, is_defined: true };
            if let Some(param) = self.bindings.insert("%self", handle) {
                return Err(self
                    .cursor
                    .error(param.first_use, "`%self` is the coroutine's handle"));
            }
            self.block = Some(form.start);
            self.short_form = Some(form);
        }
        Ok(())
    }

    fn close(mut self) -> Result<Body> {
        self.expect_terminated()?;
        let missing = self.bindings.iter().filter(|(_, binding)| !binding.is_defined);
        if let Some((name, binding)) = missing.min_by_key(|(_, binding)| binding.first_use.start) {
            return Err(self.cursor.error(binding.first_use, format!("`{name}` is not defined")));
        }
        self.infer_types()?;
        if let Some(form) = self.short_form {
            if let Some(promise) = self.bindings.get("$promise") {
                form.set_promise(&mut self.body, Slot::new(promise.index));
            }
            form.close(&mut self.cursor.module, &mut self.body);
        }
        Ok(self.body)
    }

    fn expect_terminated(&self) -> Result<()> {
        if self.block.is_none() {
            return Ok(());
        }
        let error = self.cursor.error(self.cursor.peek(), "the block before this does not end");
        Err(error.with_help("end it with `jump`, `branch`, `return` or another terminator"))
    }

    fn statement(&mut self) -> Result<()> {
        match (self.cursor.peek().kind, self.cursor.kind_after_next()) {
            (Kind::Word | Kind::String, Kind::Colon | Kind::OpenParen) if self.at_label() => {
                return self.label();
            }
            (Kind::Slot, _) => self.slot_definition()?,
            (Kind::Site, _) => self.site_definition()?,
            _ if self.cursor.eat_word("tag") => self.tag()?,
            _ => self.instruction()?,
        }
        self.cursor.end_line()
    }

    /// Tells `name(%a: i32):` from an operation that was written like a call.
    fn at_label(&self) -> bool {
        let rest = self.cursor.tokens[self.cursor.position..].iter();
        rest.take_while(|token| token.kind != Kind::Newline).any(|token| token.kind == Kind::Colon)
    }

    fn label(&mut self) -> Result<()> {
        let (token, entry) = (self.cursor.peek(), self.body.entry());
        let is_first = self.block.is_some()
            && self.unfinished.is_empty()
            && self.cursor.kind_after_next() == Kind::Colon;
        let start = self.short_form.as_ref().map(|form| form.start);
        if is_first && self.block == Some(entry) {
            let binding = Binding { index: entry.index(), first_use: token, is_defined: false };
            self.bindings.entry(self.cursor.text(token)).or_insert(binding);
            self.body[entry].name = self.source_name(token)?;
        } else if !is_first || self.block != start {
            self.expect_terminated()?;
        }
        let block = self.block_name()?;
        // The short form's own code comes before its first label, so a loop may start there.
        if let Some(start) = start.filter(|&start| self.block == Some(start)) {
            let loc = self.cursor.loc(token);
            self.body.terminate(start, Op::Jump, &[], vec![block.into()], loc);
        }
        self.define(token)?;
        if self.cursor.eat(Kind::OpenParen) {
            while !self.cursor.eat(Kind::CloseParen) {
                let name = self.cursor.expect(Kind::Value, "a parameter, as in `%n: i32`")?;
                self.cursor.expect(Kind::Colon, "`:` and a type")?;
                let ty = self.cursor.ty()?;
                self.define_param(name, block, ty)?;
                self.cursor.separator(Kind::CloseParen)?;
            }
        }
        self.block = Some(block);
        self.cursor.expect(Kind::Colon, "`:`").map(drop)
    }

    fn slot_definition(&mut self) -> Result<()> {
        let token = self.cursor.peek();
        let slot = self.slot_name()?;
        self.define(token)?;
        let (cursor, data) = (&mut *self.cursor, &mut self.body[slot]);
        cursor.expect(Kind::Equals, "`=`")?;
        cursor.expect_word("slot")?;
        data.size = match cursor.eat_with(Type::from_word) {
            Some(ty) => ty.align(),
            None if cursor.at(Kind::Number) => cursor.integer()?,
            None => return Err(cursor.expected("a type or a size in bytes")),
        };
        data.align =
            if cursor.eat_word("align") { cursor.integer()? } else { default_align(data.size) };
        data.outside_frame = cursor.eat_word("outside_frame");
        data.in_frame = !data.outside_frame && cursor.eat_word("in_frame");
        if cursor.eat_word("frame") {
            let coroutine = cursor.symbol()?;
            let site = cursor.eat_word("site").then(|| cursor.integer()).transpose()?;
            let mut flags = FrameFlags::empty();
            while cursor.eat_flag(&mut flags) {}
            data.frame = Some(FrameSlot { coroutine, site, flags });
        }
        // A slot has no location, so the verifier could only point at its function.
        crate::verify::check_slot(&cursor.module, data).map_err(|fault| cursor.error(token, fault))
    }

    fn site_definition(&mut self) -> Result<()> {
        let token = self.cursor.advance();
        self.cursor.expect(Kind::Equals, "`=`")?;
        self.cursor.expect_word("inlined")?;
        let call = InlinedCall { callee: self.cursor.string()?.into(), loc: self.location(token)? };
        self.bind(token, |body, _| body.inlined_calls.push(call))?;
        self.define(token)
    }

    fn tag(&mut self) -> Result<()> {
        let token = self.cursor.peek();
        let (kind, tag) = self.annotation()?;
        let value = self.standalone_operand()?;
        let loc = self.location(token)?;
        self.body.annotations.push(Annotation { value, kind, tag, loc });
        Ok(())
    }

    pub fn annotation(&mut self) -> Result<(AnnotationKind, Name)> {
        let what = "`value`, `pointer` or `variable`";
        let kind = self.cursor.expect_with(AnnotationKind::from_word, what)?;
        Ok((kind, self.cursor.string()?.into()))
    }

    pub fn location(&mut self, token: Token) -> Result<Loc> {
        let mut loc = self.cursor.location(token)?;
        if self.cursor.eat_word("in") {
            let site = self.cursor.expect(Kind::Site, "an inlined call, such as `^0`")?;
            let text = self.cursor.text(site);
            let Some(binding) = self.bindings.get(text) else {
                return Err(self.cursor.error(site, format!("`{text}` is not defined above")));
            };
            loc.inlined_at = InlineSite::new(binding.index).into();
        }
        Ok(loc)
    }

    /// The name that the IR keeps for a spelling. `%7`, `$7` and `b7` have none.
    fn source_name(&self, token: Token) -> Result<Option<Name>> {
        let text = self.cursor.text(token);
        let is_nameless = match token.kind {
            Kind::Value | Kind::Slot | Kind::Site => is_numbered(&text[1..]),
            _ => is_numbered_block(text),
        };
        Ok(if is_nameless { None } else { Some(self.cursor.name(token)?.into()) })
    }

    /// What a spelling stands for. At its first mention `make` adds that to the body.
    fn bind<T: EntityRef>(
        &mut self,
        token: Token,
        make: impl FnOnce(&mut Body, Option<Name>) -> T,
    ) -> Result<T> {
        let text = self.cursor.text(token);
        if let Some(binding) = self.bindings.get(text) {
            return Ok(T::new(binding.index));
        }
        let name = self.source_name(token)?;
        let made = make(&mut self.body, name);
        let binding = Binding { index: made.index(), first_use: token, is_defined: false };
        self.bindings.insert(text, binding);
        Ok(made)
    }

    fn define(&mut self, token: Token) -> Result<()> {
        let text = self.cursor.text(token);
        match self.bindings.entry(text) {
            Entry::Occupied(entry) if !entry.get().is_defined => entry.into_mut().is_defined = true,
            _ => return Err(self.cursor.error(token, format!("`{text}` is defined twice"))),
        }
        Ok(())
    }

    pub fn value_named(&mut self, token: Token) -> Result<Value> {
        let next = self.body.values.next_key();
        let value = self.bind(token, |body, name| {
            body.names.extend(name.map(|name| (next, name)));
            // Its definition replaces both.
            body.values.push(ValueData { ty: Type::Token, def: ValueDef::Param(body.entry()) })
        })?;
        self.untyped[value] |= value == next;
        Ok(value)
    }

    pub fn define_value(&mut self, token: Token, def: ValueDef) -> Result<Value> {
        let value = self.value_named(token)?;
        self.define(token)?;
        self.body.values[value].def = def;
        Ok(value)
    }

    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.body.values[value].ty = ty;
        self.untyped[value] = false;
    }

    fn define_param(&mut self, token: Token, block: Block, ty: Type) -> Result<()> {
        let value = self.define_value(token, ValueDef::Param(block))?;
        self.set_type(value, ty);
        self.body[block].params.push(value);
        Ok(())
    }

    pub fn block_name(&mut self) -> Result<Block> {
        if !self.cursor.at(Kind::Word) && !self.cursor.at(Kind::String) {
            return Err(self.cursor.expected("a block's name"));
        }
        let token = self.cursor.advance();
        self.bind(token, |body, name| {
            let block = body.add_block();
            body[block].name = name;
            block
        })
    }

    pub fn slot_name(&mut self) -> Result<Slot> {
        let token = self.cursor.advance();
        self.bind(token, |body, name| body.slots.push(SlotData { name, ..SlotData::new(0, 1) }))
    }
}
