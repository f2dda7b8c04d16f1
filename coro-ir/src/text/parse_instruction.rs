//! Reads one instruction. Types that depend on other lines are left to inference.

use std::num::NonZeroU8;
use std::sync::Arc;

use crate::Signature;

use cranelift_entity::packed_option::ReservedValue;
use smallvec::SmallVec;

use super::Result;
use super::inference::{Unfinished, Written};
use super::lexer::{Kind, Token};
use super::literal::{is_literal_word, parse_literal, typed_word};
use super::parse_body::BodyParser;
use crate::short_form::ShortForm;
use crate::typing::{Expected, counted};
use crate::{
    Access, BinaryOp, Block, Call, CallHints, CastOp, Clause, Const, Definition, Edge, FloatCond,
    Global, Initializer, InstData, IntCond, Intrinsic, LandingPad, Linkage, Op, Ordering, RmwOp,
    Type, Value, ValueData, ValueDef, limits,
};

/// An instruction as far as it has been read.
#[derive(Default)]
struct Draft {
    /// The operands, and then the arguments of each edge.
    written: SmallVec<[Written; 4]>,
    operand_count: usize,
    /// Each edge's block and its number of arguments.
    edges: Vec<(Block, usize)>,
    stated: Option<Type>,
    cases: Vec<Token>,
    /// The block that the next line goes on in, if an edge was left out.
    continuation: Option<Block>,
    has_implied_signature: bool,
}

impl BodyParser<'_, '_> {
    pub fn instruction(&mut self) -> Result<()> {
        let first = self.cursor.peek();
        let mut names = SmallVec::<[Token; 2]>::new();
        if self.cursor.at(Kind::Value) {
            loop {
                names.push(self.cursor.expect(Kind::Value, "a result's name")?);
                if !self.cursor.eat(Kind::Comma) {
                    break;
                }
            }
            self.cursor.expect(Kind::Equals, "`=`")?;
        }
        let word = self.cursor.expect(Kind::Word, "an instruction")?;
        let mut draft = Draft::default();
        let op = self.operation(word, &mut draft)?;
        let loc = self.location(first)?;
        let Some(block) = self.block else {
            let error = self.cursor.error(first, "this instruction follows the end of its block");
            return Err(error.with_help("start a new block with a label, such as `next:`"));
        };

        let results = op.shape(&self.header.signature).results;
        if !names.is_empty() && names.len() != results.len() {
            let (word, given) = (op.word(), counted(results.len(), "result"));
            let message = format!("this `{word}` gives {given}, not {}", names.len());
            return Err(self.cursor.error(first, message));
        }
        if names.is_empty() && results.len() > limits::UNNAMED_RESULTS {
            let limit = limits::UNNAMED_RESULTS;
            let message = format!("a call with more than {limit} results has to name them");
            return Err(self.cursor.error(first, message));
        }
        // Until inference, operands only hold their places.
        let places = |count| std::iter::repeat_n(Value::reserved_value(), count).collect();
        let edges = draft.edges.iter().map(|&(block, count)| Edge { block, args: places(count) });
        let (args, edges) = (places(draft.operand_count), edges.collect());
        let inst =
            self.body.insts.push(InstData { op, args, results: SmallVec::new(), edges, loc });
        for (position, expected) in results.into_iter().enumerate() {
            let def = ValueDef::Result(inst);
            let value = match names.get(position) {
                Some(&name) => self.define_value(name, def)?,
                None => self.body.values.push(ValueData { ty: Type::Token, def }),
            };
            match (expected, draft.stated) {
                (Expected::Is(ty), _) | (Expected::Stated, Some(ty)) => self.set_type(value, ty),
                _ => self.untyped[value] = true,
            }
            self.body[inst].results.push(value);
        }
        self.body[block].insts.push(inst);
        if self.body[inst].is_terminator() {
            self.block = draft.continuation;
        }
        let Draft { written, cases, has_implied_signature, .. } = draft;
        self.unfinished.push(Unfinished { inst, word, written, cases, has_implied_signature });
        Ok(())
    }

    fn operation(&mut self, token: Token, draft: &mut Draft) -> Result<Op> {
        let op = match self.cursor.text(token) {
            "load" => {
                draft.stated = Some(self.cursor.ty()?);
                return Ok(Op::Load(self.access(draft)?));
            }
            "store" => {
                self.operand(draft)?;
                self.cursor.comma()?;
                return Ok(Op::Store(self.access(draft)?));
            }
            "atomicrmw" => {
                let op =
                    self.cursor.expect_with(RmwOp::from_word, "an operation, such as `add`")?;
                self.operands(draft)?;
                return Ok(Op::AtomicRmw(op, self.ordering()?));
            }
            "cmpxchg" => {
                self.operands(draft)?;
                return Ok(Op::CmpXchg(self.ordering()?));
            }
            "fence" => return Ok(Op::Fence(self.ordering()?)),
            "call" => return self.call(draft),
            "tailcall" => return self.tail_call(draft),
            "landingpad" => return self.landing_pad(),
            "jump" => return self.edge(draft).map(|()| Op::Jump),
            "branch" => {
                self.operand(draft)?;
                for _ in 0..2 {
                    self.cursor.comma()?;
                    self.edge(draft)?;
                }
                return Ok(Op::Branch);
            }
            "switch" => return self.switch(draft),
            "suspend" => return self.suspend(token, draft),
            "unsupported" => return Ok(Op::Unsupported(self.cursor.string()?.into())),
            "return" => match &self.short_form {
                Some(_) if self.at_operand() => {
                    let error = self.cursor.error(token, "`return` takes no value in a `coro`");
                    return Err(
                        error.with_help("store the result in `$promise`, then `suspend final`")
                    );
                }
                Some(form) => {
                    draft.edges.push((form.release, 0));
                    return Ok(Op::Jump);
                }
                None => Op::Return,
            },
            "icmp" => {
                Op::ICmp(self.cursor.expect_with(IntCond::from_word, "a condition, such as `slt`")?)
            }
            "fcmp" => Op::FCmp(
                self.cursor.expect_with(FloatCond::from_word, "a condition, such as `olt`")?,
            ),
            "annotate" => self.annotation().map(|(kind, tag)| Op::Annotate(kind, tag))?,
            "select" => Op::Select,
            "ptradd" => Op::PtrAdd,
            "rethrow" => Op::Rethrow,
            "unreachable" => Op::Unreachable,
            word => (BinaryOp::from_word(word).map(Op::Binary))
                .or_else(|| CastOp::from_word(word).map(Op::Cast))
                .or_else(|| Intrinsic::from_word(word).map(Op::Intrinsic))
                .ok_or_else(|| {
                    self.cursor.error(token, format!("there is no instruction `{word}`"))
                })?,
        };
        self.operands(draft)?;
        match op {
            Op::Cast(_) => {
                self.cursor.expect_word("to")?;
                draft.stated = Some(self.cursor.ty()?);
            }
            Op::Intrinsic(it) if self.short_form.is_some() && ShortForm::supplies(it) => {
                let error = self.cursor.error(token, format!("a `coro` supplies its own `{it}`"));
                return Err(error.with_help("declare it as a `raw coro` to write the protocol out"));
            }
            Op::Intrinsic(_) => self.handler(draft)?,
            _ => {}
        }
        Ok(op)
    }

    fn ordering(&mut self) -> Result<Ordering> {
        self.cursor.expect_with(Ordering::from_word, "an ordering, such as `seq_cst`")
    }

    fn access(&mut self, draft: &mut Draft) -> Result<Access> {
        self.operand(draft)?;
        let (offset, volatile) = (self.cursor.offset()?, self.cursor.eat_word("volatile"));
        let atomic = self.cursor.eat_word("atomic").then(|| self.ordering()).transpose()?;
        let mut access = Access { offset, volatile, atomic, ..Access::default() };
        if self.cursor.eat_word("traps") {
            let token = self.cursor.peek();
            let code = NonZeroU8::new(self.cursor.argument()?);
            access.trap =
                Some(code.ok_or_else(|| self.cursor.error(token, "no trap has the code 0"))?);
        }
        while self.cursor.eat_flag(&mut access.hints) {}
        access.region =
            self.cursor.eat_word("region").then(|| self.cursor.argument()).transpose()?;
        Ok(access)
    }

    fn tail_call(&mut self, draft: &mut Draft) -> Result<Op> {
        self.callee_and_arguments(draft)?;
        let is_stated = self.cursor.eat_word("as");
        let signature = if is_stated { self.cursor.signature()?.0 } else { Signature::tail() };
        Ok(Op::TailCall(Arc::new(signature)))
    }

    fn callee_and_arguments(&mut self, draft: &mut Draft) -> Result<()> {
        self.operand(draft)?;
        self.cursor.expect(Kind::OpenParen, "`(`")?;
        draft.operand_count += self.arguments(draft)?;
        Ok(())
    }

    fn call(&mut self, draft: &mut Draft) -> Result<Op> {
        self.callee_and_arguments(draft)?;
        let signature = if self.cursor.eat_word("as") {
            Arc::new(self.cursor.signature()?.0)
        } else {
            let callee = draft.written[0];
            let symbol = callee.value.and_then(|value| self.body.as_symbol(value));
            let Some(function) = symbol.and_then(|symbol| self.cursor.module.function(symbol))
            else {
                let error = self.cursor.error(callee.token, "this call needs a signature");
                return Err(error.with_help("add one after the arguments: `as (ptr, i32) -> i32`"));
            };
            draft.has_implied_signature = true;
            function.signature.clone()
        };
        let mut call = Call::new(signature);
        while self.cursor.eat_flag(&mut call.effects)
            || self.cursor.eat_flag::<CallHints>(&mut call.hints)
        {}
        self.handler(draft)?;
        Ok(Op::Call(call))
    }

    fn handler(&mut self, draft: &mut Draft) -> Result<()> {
        if self.cursor.eat_word("to") {
            self.edge(draft)?;
            self.cursor.expect_word("unwind")?;
        } else if self.cursor.eat_word("unwind") {
            self.continue_below(draft);
        } else {
            return Ok(());
        }
        self.edge(draft)
    }

    fn continue_below(&mut self, draft: &mut Draft) {
        let block = self.body.add_block();
        draft.continuation = Some(block);
        draft.edges.push((block, 0));
    }

    fn landing_pad(&mut self) -> Result<Op> {
        let cursor = &mut *self.cursor;
        let mut pad = LandingPad { cleanup: cursor.eat_word("cleanup"), clauses: Vec::new() };
        loop {
            if cursor.eat_word("catch") {
                let caught = if cursor.eat_word("any") { None } else { Some(cursor.symbol()?) };
                pad.clauses.push(Clause::Catch(caught));
            } else if cursor.eat_word("filter") {
                let mut allowed = Vec::new();
                cursor.expect(Kind::OpenBracket, "`[`")?;
                cursor.list(Kind::CloseBracket, |it| it.symbol().map(|ty| allowed.push(ty)))?;
                pad.clauses.push(Clause::Filter(allowed));
            } else {
                return Ok(Op::LandingPad(Arc::new(pad)));
            }
        }
    }

    fn switch(&mut self, draft: &mut Draft) -> Result<Op> {
        self.operand(draft)?;
        self.cursor.comma()?;
        self.edge(draft)?;
        let default_arguments = draft.written.len() - 1;
        self.cursor.expect(Kind::OpenBracket, "`[`")?;
        while !self.cursor.eat(Kind::CloseBracket) {
            draft.cases.push(self.cursor.expect(Kind::Number, "a number")?);
            self.cursor.expect(Kind::Colon, "`:`")?;
            self.edge(draft)?;
            self.cursor.separator(Kind::CloseBracket)?;
        }
        // The default is written first and kept last.
        draft.edges.rotate_left(1);
        draft.written[1..].rotate_left(default_arguments);
        Ok(Op::Switch(Arc::default()))
    }

    fn suspend(&mut self, token: Token, draft: &mut Draft) -> Result<Op> {
        let is_final = self.cursor.eat_word("final");
        for (word, ty) in [("save", Type::Token), ("transfer", Type::Ptr)] {
            if self.cursor.eat_word(word) {
                self.operand(draft)?;
            } else {
                let value = Some(self.body.constant(ty, Const::ZERO));
                draft.written.push(Written { token, ty: None, value });
                draft.operand_count += 1;
            }
        }
        if self.cursor.eat_word("resume") {
            self.edge(draft)?;
        } else if is_final {
            let never = self.body.add_block();
            self.body.terminate(never, Op::Unreachable, &[], Vec::new(), self.cursor.loc(token));
            draft.edges.push((never, 0));
        } else {
            self.continue_below(draft);
        }
        if let Some(&ShortForm { release, suspended, .. }) = self.short_form.as_ref() {
            if self.cursor.eat_word("destroy") {
                self.edge(draft)?;
            } else {
                draft.edges.push((release, 0));
            }
            draft.edges.push((suspended, 0));
        } else {
            for word in ["destroy", "suspended"] {
                self.cursor.expect_word(word)?;
                self.edge(draft)?;
            }
        }
        Ok(Op::Suspend { is_final })
    }

    fn edge(&mut self, draft: &mut Draft) -> Result<()> {
        let block = self.block_name()?;
        let count = if self.cursor.eat(Kind::OpenParen) { self.arguments(draft)? } else { 0 };
        draft.edges.push((block, count));
        Ok(())
    }

    /// Reads up to and including the `)`, and gives the count.
    fn arguments(&mut self, draft: &mut Draft) -> Result<usize> {
        let before = draft.written.len();
        while !self.cursor.eat(Kind::CloseParen) {
            draft.written.push(self.written()?);
            self.cursor.separator(Kind::CloseParen)?;
        }
        Ok(draft.written.len() - before)
    }

    fn at_operand(&self) -> bool {
        let ends_operands = matches!(self.cursor.text(self.cursor.peek()), "at" | "to" | "unwind");
        !self.cursor.at_line_end() && !ends_operands
    }

    fn operands(&mut self, draft: &mut Draft) -> Result<()> {
        let mut more = self.at_operand();
        while more {
            self.operand(draft)?;
            more = self.cursor.eat(Kind::Comma);
        }
        Ok(())
    }

    fn operand(&mut self, draft: &mut Draft) -> Result<()> {
        draft.written.push(self.written()?);
        draft.operand_count += 1;
        Ok(())
    }

    /// An operand that no instruction gives a type to.
    pub fn standalone_operand(&mut self) -> Result<Value> {
        let written = self.written()?;
        written.value.ok_or_else(|| self.needs_type(written.token))
    }

    fn written(&mut self) -> Result<Written> {
        let ty = self.cursor.eat_with(Type::from_word);
        let token = self.cursor.peek();
        let text = self.cursor.text(token);
        let address = match token.kind {
            Kind::Value => {
                self.cursor.advance();
                return Ok(Written { token, ty, value: Some(self.value_named(token)?) });
            }
            Kind::Slot => Const::Slot(self.slot_name()?, self.cursor.offset()?),
            Kind::Symbol => Const::Symbol(self.cursor.symbol()?, self.cursor.offset()?),
            Kind::String => self.string_constant(token)?,
            _ => {
                let constant = match (typed_word(text), ty) {
                    (Some((own, bits)), _) => Some((own, Const::Bits(bits))),
                    _ if token.kind != Kind::Number && !is_literal_word(text) => {
                        return Err(self.cursor.expected("a value"));
                    }
                    (None, Some(ty)) => Some((ty, self.literal(token, ty)?)),
                    (None, None) => None,
                };
                self.cursor.advance();
                let value = constant.map(|(ty, constant)| self.body.constant(ty, constant));
                return Ok(Written { token, ty, value });
            }
        };
        Ok(Written { token, ty, value: Some(self.body.constant(Type::Ptr, address)) })
    }

    pub fn literal(&self, token: Token, ty: Type) -> Result<Const> {
        parse_literal(self.cursor.text(token), ty).map_err(|fault| self.cursor.error(token, fault))
    }

    fn string_constant(&mut self, token: Token) -> Result<Const> {
        let mut bytes = self.cursor.bytes()?;
        bytes.push(0);
        let size = bytes.len() as u64;
        let initializer = Some(Initializer { bytes, relocations: Vec::new() });
        let global = Global { size, align: 1, constant: true, thread_local: false, initializer };
        let symbol = self.cursor.module.add(".str", Linkage::Internal, Definition::Global(global));
        self.cursor.module[symbol].loc = self.cursor.loc(token);
        Ok(Const::Symbol(symbol, 0))
    }
}
