//! Gives types to the results and constants of a body once all of it has been read.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Result;
use super::lexer::Token;
use super::literal::parse_bits;
use super::parse_body::BodyParser;
use crate::typing::{Expected, counted};
use crate::{CallHints, Inst, Op, Param, SourceError, Type, Value};

/// An operand as it stands in the text.
#[derive(Clone, Copy)]
pub(super) struct Written {
    pub token: Token,
    /// The type that was written before it.
    pub ty: Option<Type>,
    /// None for a constant that takes its type from its place.
    pub value: Option<Value>,
}

/// An instruction whose operands have yet to be filled in.
pub(super) struct Unfinished {
    pub inst: Inst,
    pub word: Token,
    /// The operands, and then the arguments of each edge.
    pub written: SmallVec<[Written; 4]>,
    pub cases: Vec<Token>,
    /// Whether this is a call that took its callee's signature.
    pub has_implied_signature: bool,
}

impl BodyParser<'_, '_> {
    pub fn infer_types(&mut self) -> Result<()> {
        let unfinished = std::mem::take(&mut self.unfinished);
        let mut waiting = FxHashMap::<Value, Vec<&Unfinished>>::default();
        let mut pending: Vec<&Unfinished> = unfinished.iter().rev().collect();
        while let Some(next) = pending.pop() {
            let results = &self.body[next.inst].results;
            let Some(&result) = results.first().filter(|&&result| self.untyped[result]) else {
                continue;
            };
            if let Some(ty) = self.shared_type(next) {
                self.set_type(result, ty);
                pending.extend(waiting.remove(&result).unwrap_or_default());
            } else {
                for value in self.shared_operands(next).filter_map(|operand| operand.value) {
                    waiting.entry(value).or_default().push(next);
                }
            }
        }
        unfinished.iter().try_for_each(|next| self.finish(next))
    }

    fn shared_operands(&self, of: &Unfinished) -> impl Iterator<Item = Written> {
        let shape = self.body[of.inst].op.shape(&self.header.signature);
        let operands = of.written[..self.body[of.inst].args.len()].iter().zip(shape.operands);
        operands.filter(|(_, expected)| *expected == Expected::Shared).map(|(operand, _)| *operand)
    }

    fn shared_type(&self, of: &Unfinished) -> Option<Type> {
        self.shared_operands(of).find_map(|operand| self.own_type(operand))
    }

    fn own_type(&self, operand: Written) -> Option<Type> {
        let typed = operand.value.filter(|&value| !self.untyped[value]);
        operand.ty.or(typed.map(|value| self.body.ty(value)))
    }

    pub fn needs_type(&self, token: Token) -> SourceError {
        let text = self.cursor.text(token);
        let error = self.cursor.error(token, format!("nothing here gives `{text}` a type"));
        error.with_help(format!("write one before it, as in `i32 {text}`"))
    }

    fn finish(&mut self, unfinished: &Unfinished) -> Result<()> {
        let inst = unfinished.inst;
        if unfinished.has_implied_signature {
            self.add_variadic_params(unfinished)?;
        }
        let shared = self.shared_type(unfinished);
        let mut expected = self.body[inst].op.shape(&self.header.signature).operands;
        self.check_counts(unfinished, expected.len())?;
        for edge in &self.body[inst].edges {
            let params = self.body[edge.block].params.iter();
            expected.extend(params.map(|&param| Expected::Is(self.body.ty(param))));
        }

        let mut values = SmallVec::<[Value; 8]>::new();
        for (&operand, expected) in unfinished.written.iter().zip(expected) {
            let ty = if let Expected::Is(ty) = expected { Some(ty) } else { shared };
            values.push(self.typed(operand, ty)?);
        }
        self.body[inst].uses_mut().zip(values).for_each(|(place, value)| *place = value);

        if let (Op::Switch(_), Some(ty)) = (&self.body[inst].op, shared) {
            let cases = unfinished.cases.iter().map(|&case| {
                parse_bits(self.cursor.text(case), ty).map_err(|it| self.cursor.error(case, it))
            });
            self.body[inst].op = Op::Switch(cases.collect::<Result<_>>()?);
        }
        Ok(())
    }

    fn check_counts(&self, unfinished: &Unfinished, operand_count: usize) -> Result<()> {
        let data = &self.body[unfinished.inst];
        let name = match data.op {
            Op::Call(_) | Op::TailCall(_) if data.args.len() != operand_count => {
                let (wanted, given) = (counted(operand_count - 1, "argument"), data.args.len() - 1);
                let callee = self.cursor.text(unfinished.written[0].token);
                let message = format!("`{callee}` takes {wanted}, not {given}");
                return Err(self.cursor.error(unfinished.word, message));
            }
            _ => data.op.word(),
        };
        crate::verify::check_counts(&self.body, name, data, operand_count)
            .map_err(|fault| self.cursor.error(unfinished.word, fault))
    }

    fn typed(&mut self, operand: Written, expected: Option<Type>) -> Result<Value> {
        let expected = expected.ok_or_else(|| self.needs_type(operand.token))?;
        let Some(value) = operand.value else {
            let constant = self.literal(operand.token, expected)?;
            return Ok(self.body.constant(expected, constant));
        };
        // A value that is still untyped has an error of its own, where it is defined.
        let actual = self.body.ty(value);
        match operand.ty.into_iter().chain([expected]).find(|&ty| ty != actual) {
            Some(wanted) if !self.untyped[value] => {
                let text = self.cursor.text(operand.token);
                let message =
                    format!("`{text}` has type `{actual}`, but `{wanted}` is needed here");
                Err(self.cursor.error(operand.token, message))
            }
            _ => Ok(value),
        }
    }

    /// Lists the arguments that go to a callee's `...` in the call's own signature.
    fn add_variadic_params(&mut self, unfinished: &Unfinished) -> Result<()> {
        let data = &self.body[unfinished.inst];
        let Op::Call(call) = &data.op else { return Ok(()) };
        if call.signature.fixed.is_none() || call.hints.contains(CallHints::IN_STORAGE) {
            return Ok(());
        }
        let mut call = call.clone();
        let params = &mut Arc::make_mut(&mut call.signature).params;
        for &operand in unfinished.written[..data.args.len()].iter().skip(1 + params.len()) {
            let ty = self.own_type(operand).ok_or_else(|| self.needs_type(operand.token))?;
            params.push(Param::from(ty));
        }
        self.body[unfinished.inst].op = Op::Call(call);
        Ok(())
    }
}
