//! Branches, returns and exceptions.

use coro_ir::cfg::EdgeId;
use coro_ir::{Block, CastOp, Clause, Const, Edge, LandingPad, Op, Symbol, Type, Value, Values};

use super::{Translator, Typed};
use crate::constants::{Constant, Piece};
use crate::cursor::Id;
use crate::fault::Result;
use crate::types::{Kind, TypeId};

impl Translator<'_, '_> {
    /// Ends the block with a terminator whose edges all lead to labels.
    pub(super) fn leave(&mut self, op: Op, args: &[Value], labels: &[Block]) {
        let edges = labels.iter().map(|&label| Edge::from(label)).collect();
        self.body.terminate(self.block, op, args, edges, self.loc);
        (0..labels.len()).for_each(|index| self.note_exit(index));
    }

    /// Notes that an edge of the block's terminator leads to a label, whose phis it must serve.
    pub(super) fn note_exit(&mut self, index: usize) {
        self.exits.push((self.labelled, EdgeId { from: self.block, index }));
    }

    pub(super) fn branch(&mut self) -> Result<()> {
        if self.cursor.peek() == b'l' {
            let target = self.destination()?;
            self.leave(Op::Jump, &[], &[target]);
            return Ok(());
        }
        let condition = self.typed_as(Type::I1)?;
        let mut targets = [self.block; 2];
        for target in &mut targets {
            self.cursor.expect(b',')?;
            *target = self.destination()?;
        }
        self.leave(Op::Branch, &[condition], &targets);
        Ok(())
    }

    pub(super) fn switch(&mut self) -> Result<()> {
        let operand = self.typed()?;
        let scalar = match self.unit.types[operand.ty].kind {
            Kind::Scalar(scalar) if scalar.is_int() => scalar,
            _ => return Err(self.wrong_type(operand.ty)),
        };
        self.cursor.expect(b',')?;
        let default = self.destination()?;
        let (mut cases, mut targets) = (Vec::new(), Vec::new());
        self.cursor.expect(b'[')?;
        while !self.cursor.eat(b']') {
            self.unit.expect_type(&mut self.cursor, operand.ty)?;
            let start = self.cursor;
            let Constant::Known(Const::Bits(case)) =
                self.unit.scalar_constant(&mut self.cursor, scalar, 0)?
            else {
                return Err(start.expected("an integer"));
            };
            self.cursor.expect(b',')?;
            cases.push(case);
            targets.push(self.destination()?);
        }
        targets.push(default);
        self.leave(Op::Switch(cases.into()), &operand.values, &targets);
        Ok(())
    }

    /// The address of a label is a small number, so this is a switch.
    pub(super) fn indirect_branch(&mut self) -> Result<()> {
        let address = self.typed_as(Type::Ptr)?;
        self.cursor.expect(b',')?;
        self.cursor.expect(b'[')?;
        let mut arms = Vec::new();
        while self.cursor.next_in_list(arms.len(), b']')? {
            let mut ahead = self.cursor;
            let target = self.destination()?;
            ahead.word();
            arms.push((self.unit.label_number(ahead.id(b'%')?), target));
        }
        arms.sort_unstable();
        arms.dedup();
        let (mut cases, targets): (Vec<u128>, Vec<Block>) = arms.into_iter().unzip();
        if cases.pop().is_none() {
            self.end(Op::Unreachable, &[]);
            return Ok(());
        }
        let number = self.cast(CastOp::PtrToInt, address, Type::I64);
        self.leave(Op::Switch(cases.into()), &[number], &targets);
        Ok(())
    }

    pub(super) fn ret(&mut self) -> Result<()> {
        let result = self.header.result;
        self.unit.expect_type(&mut self.cursor, result.ty)?;
        let mut carriers = Values::new();
        if result.ty != TypeId::VOID {
            let value = self.operand(result.ty)?;
            self.load_carriers(&value, result.attributes.abi, &mut carriers);
        }
        if !std::mem::take(&mut self.has_tail_call) {
            self.end(Op::Return, &carriers);
        }
        Ok(())
    }

    fn check_exception_type(&mut self, ty: TypeId) -> Result<()> {
        let scalars = self.unit.types.scalars(ty, self.at)?;
        match scalars[..] == [Type::Ptr.into(), Type::I32.into()] {
            true => Ok(()),
            false => Err(self.unsupported("an exception that is not `{ ptr, i32 }`")),
        }
    }

    pub(super) fn resume(&mut self) -> Result<()> {
        let exception = self.typed()?;
        self.check_exception_type(exception.ty)?;
        self.end(Op::Rethrow, &exception.values);
        Ok(())
    }

    pub(super) fn landing_pad(&mut self) -> Result<Typed> {
        match self.header.personality {
            Some(Id::Text(b"__gxx_personality_v0" | b"__gcc_personality_v0")) => {}
            Some(other) => {
                return Err(self.unsupported(format!("the personality function `{other}`")));
            }
            None => return Err(self.fault("a function with a landing pad needs a personality")),
        }
        let ty = self.ty()?;
        self.check_exception_type(ty)?;
        let mut pad = LandingPad::default();
        while !self.cursor.at_label() {
            if self.cursor.eat_word("cleanup") {
                pad.cleanup = true;
            } else if self.cursor.eat_word("catch") {
                pad.clauses.push(Clause::Catch(self.type_infos()?.first().copied()));
            } else if self.cursor.eat_word("filter") {
                pad.clauses.push(Clause::Filter(self.type_infos()?));
            } else {
                break;
            }
        }
        let results = self.emit_pair(Op::LandingPad(pad.into()), &[], [Type::Ptr, Type::I32]);
        Ok(Typed { ty, values: results[..].into() })
    }

    /// Reads a typed constant, and gives the symbols in it.
    fn type_infos(&mut self) -> Result<Vec<Symbol>> {
        let ty = self.ty()?;
        let symbol = |(_, piece)| match piece {
            Piece::Scalar(_, Constant::Known(Const::Symbol(symbol, _))) => Some(symbol),
            _ => None,
        };
        Ok(self.unit.constant(&mut self.cursor, ty)?.into_iter().filter_map(symbol).collect())
    }
}
