//! Makes what cannot be translated opaque to the passes, and never absent.
//!
//! A refused instruction becomes a call of a declaration that names the construct, which the back end rejects.
//! The call is given every value and symbol that the instruction's text names, gives its result, and has its
//! edges. It promises at most that it does not unwind. So what the passes prove holds for the real instruction.
//!
//! ```text
//! %n = call i32 asm "probe counter", "=r,r"(ptr %p)
//! %n = call @"coroc.unsupported: inline assembly (`probe counter`)"(@counter, %p) -> i32 nounwind
//! ```
//!
//! The instruction's types may be the very thing that is refused, so its result gets the type that its uses
//! expect. No call may stand among a block's phis, so what is refused in a phi becomes a call at the function's
//! start. Where no call can take an instruction's place, one call stands for the whole function.

use coro_ir::{
    Block, Body, Call, Clause, Effects, EntityRef, Inst, Intrinsic, LandingPad, Loc, Op, Signature,
    Symbol, Type, Value, Values,
};

use super::Translator;
use super::mentions::{Mentions, skip_operands};
use crate::cursor::{Cursor, Id};
use crate::fault::{Fault, Result};
use crate::unit::Unit;

/// The state to go back to if the instruction at hand is refused halfway.
pub struct Checkpoint<'s> {
    cursor: Cursor<'s>,
    block: Block,
    inst_count: usize,
    block_count: usize,
    exit_count: usize,
}

/// A call that gets its local operands and its results once the whole body has been read.
pub struct OpaqueCall<'s> {
    inst: Inst,
    name: Option<Id<'s>>,
    locals: Vec<Id<'s>>,
}

impl<'s> Translator<'_, 's> {
    pub(super) fn checkpoint(&self) -> Checkpoint<'s> {
        Checkpoint {
            cursor: self.cursor,
            block: self.block,
            inst_count: self.body[self.block].insts.len(),
            block_count: self.body.blocks.len(),
            exit_count: self.exits.len(),
        }
    }

    fn roll_back(&mut self, checkpoint: &Checkpoint<'s>) {
        (self.cursor, self.block, self.unwind) = (checkpoint.cursor, checkpoint.block, None);
        self.body[self.block].insts.truncate(checkpoint.inst_count);
        self.exits.truncate(checkpoint.exit_count);
        for index in checkpoint.block_count..self.body.blocks.len() {
            self.body[Block::new(index)] = Default::default();
        }
    }

    /// Puts a call in the place of an instruction. Gives the fault back if no call can stand there.
    pub(super) fn refuse(&mut self, start: &Checkpoint<'s>, fault: Box<Fault>) -> Result<()> {
        self.roll_back(start);
        let name = self.result_name()?;
        let mut opcode = self.cursor.word();
        if matches!(opcode, b"tail" | b"notail" | b"musttail") {
            opcode = self.cursor.word();
        }
        let operands = self.cursor;
        skip_operands(&mut self.cursor)?;
        let mentions = self.unit.mentions(operands, self.cursor.position())?;
        self.locate(mentions.debug, true)?;
        self.first_refusal.get_or_insert_with(|| (fault.message.clone(), self.loc));

        // These are tied to their place, or to other instructions by tokens.
        let is_structural = matches!(opcode, b"catchswitch" | b"catchpad" | b"catchret")
            || matches!(opcode, b"cleanuppad" | b"cleanupret")
            || mentions.intrinsic.is_some_and(|name| name.starts_with(b"coro."));
        if is_structural {
            return Err(fault);
        }
        if name.is_some() {
            self.locals.numbered(name);
        }
        let callee = self.unit.module.declare_unsupported(&fault.message);
        if opcode == b"phi" {
            // Its type is refused. So its values come only from opaque calls, and go only to such calls.
            self.opaque_constant(callee, &mentions.symbols, &[]);
            return Ok(());
        }
        self.stand_in(opcode, name, callee, mentions)
    }

    /// Steps over a phi's constant that is refused, and gives unknown values of these types for it.
    pub(super) fn refuse_incoming(
        &mut self,
        start: Cursor<'s>,
        fault: &Fault,
        types: &[Type],
    ) -> Result<Values> {
        self.cursor = start;
        while self.cursor.peek() != b',' {
            self.cursor.skip_group()?;
        }
        let symbols = self.unit.mentions(start, self.cursor.position())?.symbols;
        let callee = self.unit.module.declare_unsupported(&fault.message);
        Ok(self.opaque_constant(callee, &symbols, types))
    }

    /// Adds a call to the prologue that is given these symbols. The block at hand has only phis so far.
    fn opaque_constant(&mut self, callee: Symbol, symbols: &[Symbol], types: &[Type]) -> Values {
        let mut args: Values = smallvec::smallvec![self.body.symbol_address(callee)];
        args.extend(self.unit.addresses(symbols, &mut self.body, self.block, self.loc));
        let call = Call::new(Signature::new(&vec![Type::Ptr; symbols.len()], types).into());
        let call = Op::Call(Call { effects: Effects::NO_UNWIND, ..call });
        let inst = self.body.append(self.block, call, &args, types, self.loc);
        self.prologue.append(&mut self.body[self.block].insts);
        self.body[inst].results[..].into()
    }

    fn stand_in(
        &mut self,
        opcode: &[u8],
        name: Option<Id<'s>>,
        callee: Symbol,
        mentions: Mentions<'s>,
    ) -> Result<()> {
        let mut targets = self.destinations(&mentions.labels)?;
        if opcode == b"landingpad" {
            let pad = LandingPad { cleanup: true, clauses: vec![Clause::Catch(None)] };
            self.emit_pair(Op::LandingPad(pad.into()), &[], [Type::Ptr, Type::I32]);
        } else if opcode == b"invoke" {
            self.unwind = targets.pop();
        }
        let may_unwind = match opcode {
            b"call" => !mentions.is_nounwind,
            _ => matches!(opcode, b"invoke" | b"resume"),
        };
        let effects = if may_unwind { Effects::empty() } else { Effects::NO_UNWIND };
        let mut args: Values = smallvec::smallvec![self.body.symbol_address(callee)];
        args.extend(self.unit.addresses(&mentions.symbols, &mut self.body, self.block, self.loc));
        let call = Call { effects, ..Call::new(Default::default()) };
        let inst = self.emit_unwinding(Op::Call(call), &args, &[]);
        self.opaque_calls.push(OpaqueCall { inst, name, locals: mentions.locals });

        match (opcode, &targets[..]) {
            (b"ret", _) => {
                let results = self.unknown_values(callee, &self.result_types());
                self.end(Op::Return, &results);
            }
            (b"resume" | b"indirectbr", []) => self.end(Op::Unreachable, &[]),
            (_, []) => {}
            (_, [_]) => self.leave(Op::Jump, &[], &targets),
            (_, [cases @ .., _]) => {
                let choice = self.unknown_values(callee, &[Type::I32]);
                self.leave(Op::Switch((0..cases.len() as u128).collect()), &choice, &targets);
            }
        }
        Ok(())
    }

    fn destinations(&mut self, labels: &[Cursor<'s>]) -> Result<Vec<Block>> {
        let (next, mut blocks) = (self.cursor, Vec::new());
        for &label in labels {
            self.cursor = label;
            blocks.push(self.destination()?);
        }
        self.cursor = next;
        Ok(blocks)
    }

    fn result_types(&self) -> Vec<Type> {
        let function = self.unit.module.function(self.symbol).expect("it is a function");
        function.signature.results.iter().map(|result| result.ty).collect()
    }

    /// Whatever one opaque call was given, the next may give back.
    fn unknown_values(&mut self, callee: Symbol, types: &[Type]) -> Values {
        let call = Call::new(Signature::new(&[], types).into());
        let call = Op::Call(Call { effects: Effects::NO_UNWIND, ..call });
        let callee = self.body.symbol_address(callee);
        let inst = self.body.append(self.block, call, &[callee], types, self.loc);
        self.body[inst].results[..].into()
    }

    pub(super) fn complete_opaque_calls(&mut self) -> Result<()> {
        let calls = std::mem::take(&mut self.opaque_calls);
        for call in &calls {
            if let Some(name) = call.name {
                self.define_as_results(name, call.inst);
            }
        }
        for OpaqueCall { inst, locals, .. } in calls {
            for id in locals {
                let values = self.locals.all_defined(id);
                if !values.is_empty() && self.unit.types.is_named(id) {
                    return Err(self.unsupported(format!("`%{id}` as a type and a value")));
                }
                self.unit.expand_by(values.len(), self.at)?;
                self.body[inst].args.extend_from_slice(values);
            }
            let signature =
                signature_of(&self.body, &self.body[inst].args[1..], &self.body[inst].results);
            if signature.params.iter().chain(&signature.results).any(|it| it.ty == Type::Token) {
                return Err(self.unsupported("a token of an instruction that is refused"));
            }
            if let Op::Call(call) = &mut self.body[inst].op {
                call.signature = self.unit.signatures.intern(&signature);
            }
        }
        Ok(())
    }

    /// Starts over with a body that hands its parameters, and each symbol that its text names, to one call.
    pub(super) fn refuse_function(&mut self, construct: &str, loc: Loc) -> Result<()> {
        let mut end = self.header.body;
        end.skip_group()?;
        let symbols = self.unit.mentions(self.header.body, end.position())?.symbols;
        let inlined_calls = std::mem::take(&mut self.body.inlined_calls);
        self.body = Body::default();
        self.body.inlined_calls = inlined_calls;
        (self.block, self.coroutine) = (self.body.add_block(), Default::default());
        self.add_params();
        let results = self.result_types();
        self.unit.fill_opaque_body(&mut self.body, construct, &symbols, &results, loc);
        Ok(())
    }
}

impl Unit<'_> {
    /// `body` has an entry block, and nothing else.
    pub fn fill_opaque_body(
        &mut self,
        body: &mut Body,
        construct: &str,
        symbols: &[Symbol],
        results: &[Type],
        loc: Loc,
    ) {
        let entry = body.entry();
        let mut args = vec![body.symbol_address(self.module.declare_unsupported(construct))];
        args.extend(&body[entry].params);
        args.extend(self.addresses(symbols, body, entry, loc));
        let params: Vec<Type> = args[1..].iter().map(|&arg| body.ty(arg)).collect();
        let call = Call::new(self.signatures.intern(&Signature::new(&params, results)));
        let call = body.append(entry, Op::Call(call), &args, results, loc);
        let returned = body[call].results.clone();
        body.append(entry, Op::Return, &returned, &[], loc);
    }

    fn addresses(&self, symbols: &[Symbol], body: &mut Body, block: Block, loc: Loc) -> Values {
        let mut addresses = Values::new();
        for &symbol in symbols {
            let mut address = body.symbol_address(symbol);
            if self.module.global(symbol).is_some_and(|global| global.thread_local) {
                let op = Op::Intrinsic(Intrinsic::TlsAddr);
                let inst = body.append(block, op, &[address], &[Type::Ptr], loc);
                address = body.result(inst);
            }
            addresses.push(address);
        }
        addresses
    }
}

fn signature_of(body: &Body, args: &[Value], results: &[Value]) -> Signature {
    let types = |values: &[Value]| values.iter().map(|&it| body.ty(it)).collect::<Vec<_>>();
    Signature::new(&types(args), &types(results))
}
