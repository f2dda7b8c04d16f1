//! Calls and invokes, and how values cross them.

use std::sync::Arc;

use coro_ir::edits::Origin;
use coro_ir::{Abi, Call, Convention, Edge, Effects, Op, Signature, Type, Value, Values};
use smallvec::SmallVec;

use super::asm_syntax::Assembly;
use super::{Translator, Typed};
use crate::attributes::{FunctionAttributes, ValueAttributes, foreign_convention, skip_flags};
use crate::cursor::{Cursor, Id};
use crate::fault::Result;
use crate::signatures::{Passed, carriers};
use crate::types::{Kind, TypeId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallForm {
    Plain,
    Invoke,
    MustTail,
}

enum Callee<'s> {
    Address(Value),
    /// The name, without `llvm.`.
    Intrinsic(&'s str),
    Assembly(Assembly<'s>),
}

/// All that a call says, but for its callee.
pub struct Site<'s> {
    pub result: Passed,
    pub params: SmallVec<[Passed; 6]>,
    pub args: SmallVec<[Typed; 6]>,
    /// At the first argument.
    pub text: Cursor<'s>,
    pub fixed: Option<usize>,
    pub attributes: FunctionAttributes,
}

impl<'s> Translator<'_, 's> {
    pub(super) fn call(&mut self, form: CallForm) -> Result<Typed> {
        skip_flags(&mut self.cursor)?;
        if let Some(convention) = foreign_convention(&mut self.cursor) {
            return Err(self.unsupported(convention));
        }
        let attributes = ValueAttributes::read(&mut self.cursor, &mut self.unit.types)?;
        let result = Passed { ty: self.ty()?, attributes };
        let fixed = self.fixed_parameter_count()?;
        let is_by_name = self.cursor.peek() == b'@';
        let callee = self.callee()?;
        self.cursor.expect(b'(')?;
        let (params, args, attributes) = Default::default();
        let mut site = Site { result, params, args, text: self.cursor, fixed, attributes };
        self.arguments(&mut site, matches!(callee, Callee::Intrinsic(_)))?;
        self.call_attributes(&mut site.attributes)?;

        let mut normal = None;
        if form == CallForm::Invoke {
            self.cursor.expect_word("to")?;
            normal = Some(self.destination()?);
            self.cursor.expect_word("unwind")?;
            self.unwind = Some(self.destination()?);
        }
        let before = self.block;
        let result = match callee {
            Callee::Address(address) if form == CallForm::MustTail => {
                self.tail_call(address, &site)?
            }
            Callee::Address(address) => {
                let origin = self.origin_of_call(address).filter(|_| is_by_name);
                self.call_address(address, &site, origin)?
            }
            Callee::Intrinsic(name) => self.call_intrinsic(name, &site)?,
            Callee::Assembly(assembly) => self.assembly(&assembly, &site)?,
        };
        if result.ty != site.result.ty {
            let ty = self.unit.types.describe(result.ty);
            return Err(self.fault(format!("this call gives `{ty}`")));
        }
        if let Some(normal) = normal {
            let has_edges = self.unwind.take().is_none();
            if has_edges && result.values.is_empty() && self.body[self.block].insts.is_empty() {
                // With no results, the call needs no block of its own to return to.
                self.block = before;
                self.body.edges_mut(before)[Edge::NORMAL].block = normal;
                self.note_exit(Edge::NORMAL);
            } else {
                self.leave(Op::Jump, &[], &[normal]);
            }
        }
        Ok(result)
    }

    /// Reads the callee's parameter list if it is there, and counts what comes before a `...`.
    fn fixed_parameter_count(&mut self) -> Result<Option<usize>> {
        if !self.cursor.eat(b'(') {
            return Ok(None);
        }
        let mut count = 0;
        while self.cursor.next_in_list(count, b')')? {
            if self.cursor.eat_word("...") {
                return self.cursor.expect(b')').map(|()| Some(count));
            }
            self.ty()?;
            count += 1;
        }
        Ok(None)
    }

    fn callee(&mut self) -> Result<Callee<'s>> {
        if self.cursor.rest().starts_with(b"@llvm.")
            && let Id::Text(name) = self.cursor.id(b'@')?
        {
            return Ok(Callee::Intrinsic(
                str::from_utf8(&name["llvm.".len()..]).unwrap_or_default(),
            ));
        }
        if let Some(alias) = self.unit.weak_callee(&mut self.cursor) {
            return Ok(Callee::Address(self.body.symbol_address(alias)));
        }
        if !self.cursor.eat_word("asm") {
            return Ok(Callee::Address(self.operand(TypeId::of(Type::Ptr))?.values[0]));
        }
        let mut is_intel = false;
        while let flag @ [_, ..] = self.cursor.word() {
            is_intel |= flag == b"inteldialect";
        }
        let code = self.cursor.string()?;
        self.cursor.expect(b',')?;
        Ok(Callee::Assembly(Assembly { code, constraints: self.cursor.string()?, is_intel }))
    }

    fn arguments(&mut self, site: &mut Site<'s>, is_intrinsic: bool) -> Result<()> {
        while self.cursor.next_in_list(site.args.len(), b')')? {
            if self.cursor.peek() == b'.' {
                return Err(self.unsupported("a `musttail` call that passes on variadic arguments"));
            }
            let ty = self.ty()?;
            let attributes = ValueAttributes::read(&mut self.cursor, &mut self.unit.types)?;
            site.params.push(Passed { ty, attributes });
            if ty == TypeId::METADATA && is_intrinsic {
                while !matches!(self.cursor.peek(), b',' | b')') {
                    self.cursor.skip_group()?;
                }
                site.args.push(Typed { ty, values: Values::new() });
            } else {
                site.args.push(self.operand(ty)?);
            }
        }
        if site.fixed.is_some_and(|fixed| fixed > site.args.len()) {
            return Err(self.fault("this call has too few arguments"));
        }
        Ok(())
    }

    fn call_attributes(&mut self, attributes: &mut FunctionAttributes) -> Result<()> {
        loop {
            let is_attribute = match self.cursor.peek() {
                b'#' => self.cursor.rest().get(1).is_some_and(u8::is_ascii_digit),
                b'"' | b'a'..=b'z' => {
                    !self.cursor.starts_line() && !follows_call(self.cursor.peek_word())
                }
                // Operand bundles only add to what an optimiser may assume.
                b'[' => return self.cursor.skip_group(),
                _ => false,
            };
            if !is_attribute {
                return Ok(());
            }
            attributes.read(&mut self.cursor, &self.unit.attribute_groups)?;
        }
    }

    pub(super) fn call_address(
        &mut self,
        callee: Value,
        site: &Site<'s>,
        origin: Option<Origin>,
    ) -> Result<Typed> {
        let symbol = self.body.as_symbol(callee);
        if site.attributes.returns_twice
            || symbol.is_some_and(|symbol| self.unit.returns_twice.contains(&symbol))
        {
            self.returns_twice.push(self.block);
            let name = symbol.map_or("a function".into(), |symbol| {
                format!("`{}`", self.unit.module[symbol].name)
            });
            return Err(self.unsupported(format!("a call that returns twice ({name})")));
        }
        if let Some(symbol) = symbol.filter(|it| self.unit.forbidden_callees.contains(it)) {
            let name = &self.unit.module[symbol].name;
            return Err(
                self.unsupported(format!("a call of a `[[gnu::error]]` function (`{name}`)"))
            );
        }
        self.unit.builtins.note_use(symbol, &site.attributes);
        let signature = self.unit.signature(&site.params, site.result, site.fixed, self.at)?;
        let args = self.call_operands(callee, site);
        let types: SmallVec<[Type; 2]> = signature.results.iter().map(|result| result.ty).collect();
        // Only a function can promise to be speculatable.
        let effects = site.attributes.effects - Effects::SPECULATABLE;
        let call = Call { signature, effects, hints: site.attributes.call_hints(), origin };
        let inst = self.emit_unwinding(Op::Call(call), &args, &types);
        let results = self.body[inst].results.clone();
        self.unload_carriers(site.result.ty, &mut &results[..])
    }

    fn call_operands(&mut self, callee: Value, site: &Site<'s>) -> Values {
        let mut operands: Values = smallvec::smallvec![callee];
        for (arg, param) in site.args.iter().zip(&site.params) {
            self.load_carriers(arg, param.attributes.abi, &mut operands);
        }
        operands
    }

    /// Appends what may unwind, with edges if it stands for an invoke.
    pub(super) fn emit_unwinding(
        &mut self,
        op: Op,
        args: &[Value],
        results: &[Type],
    ) -> coro_ir::Inst {
        let inst = self.body.append(self.block, op, args, results, self.loc);
        if let Some(handler) = self.unwind.take() {
            let normal = self.body.add_block();
            self.body[inst].edges = vec![normal.into(), handler.into()];
            self.note_exit(Edge::UNWIND);
            self.block = normal;
        }
        inst
    }

    /// The one `musttail` that can be honoured is that of a resume function which LLVM has made.
    fn tail_call(&mut self, callee: Value, site: &Site<'s>) -> Result<Typed> {
        let called = self.unit.signature(&site.params, site.result, site.fixed, self.at)?;
        let function = self.unit.module.function_mut(self.symbol).expect("it is a function");
        let tail = Signature::tail();
        if self.header.is_coroutine
            || !called.passes_like(&tail)
            || !function.signature.passes_like(&tail)
        {
            return Err(self.unsupported("a `musttail` call of a type other than `void (ptr)`"));
        }
        Arc::make_mut(&mut function.signature).convention = Convention::Tail;
        let args = self.call_operands(callee, site);
        self.end(Op::TailCall(Arc::new(coro_ir::Signature::tail())), &args);
        self.has_tail_call = true;
        Ok(Typed::void())
    }

    /// Calls a function of the C library that only computes.
    pub(super) fn call_library(&mut self, name: &str, args: &[Value], result: Type) -> Value {
        let effects = Effects::SIMPLE | Effects::NO_MEMORY;
        let inst = self.call_library_with(name, args, &[result], effects);
        self.body.result(inst)
    }

    pub(super) fn call_library_with(
        &mut self,
        name: &str,
        args: &[Value],
        results: &[Type],
        effects: Effects,
    ) -> coro_ir::Inst {
        let params: SmallVec<[Type; 4]> = args.iter().map(|&arg| self.body.ty(arg)).collect();
        let signature = self.unit.signatures.intern(&Signature::new(&params, results));
        let symbol = self.unit.library_function(name, &signature);
        let mut operands: Values = smallvec::smallvec![self.body.symbol_address(symbol)];
        operands.extend_from_slice(args);
        let call = Call { effects, ..Call::new(signature) };
        self.body.append(self.block, Op::Call(call), &operands, results, self.loc)
    }

    fn parts(&self, ty: TypeId) -> SmallVec<[TypeId; 4]> {
        let mut parts = SmallVec::new();
        self.unit.types.for_each_part(ty, 0, &mut |_, part| parts.push(part));
        parts
    }

    /// Puts a value into the scalars that carry it across a call.
    pub(super) fn load_carriers(&mut self, value: &Typed, abi: Abi, into: &mut Values) {
        if let Kind::Scalar(scalar) = self.unit.types[value.ty].kind
            && scalar.short.is_none()
        {
            let value = value.values[0];
            into.push(if abi == Abi::SignExtend { self.spread_sign(value, scalar) } else { value });
            return;
        }
        let mut rest = &value.values[..];
        for part in self.parts(value.ty) {
            let (count, lane) = self.unit.types.lanes(part).expect("a part of a value has lanes");
            let (lanes, types) = (&rest[..count], carriers(&self.unit.types[part]));
            rest = &rest[count..];
            into.extend(self.regroup(lanes, lane, types.len(), types[0].into()));
        }
    }

    /// Takes a value from the first of the scalars that carried it.
    pub(super) fn unload_carriers(&mut self, ty: TypeId, carried: &mut &[Value]) -> Result<Typed> {
        let mut values = Values::new();
        for part in self.parts(ty) {
            let (count, lane) = self.unit.types.lanes(part).ok_or_else(|| self.wrong_type(part))?;
            let types = carriers(&self.unit.types[part]);
            let own;
            (own, *carried) = carried.split_at(types.len());
            match own {
                &[only] if count == 1 && types[0] == lane.ty => values.push(self.wrap(only, lane)),
                _ => values.extend(self.regroup(own, types[0].into(), count, lane)),
            }
        }
        Ok(Typed { ty, values })
    }
}

/// Whether this word ends a call's attributes even on the same line, as an instruction with no result does.
pub fn follows_call(word: &[u8]) -> bool {
    matches!(
        word,
        b"to" | b"call" | b"tail" | b"notail" | b"musttail" | b"invoke" | b"store" | b"fence"
    ) || matches!(word, b"ret" | b"br" | b"switch" | b"indirectbr" | b"resume" | b"unreachable")
}
