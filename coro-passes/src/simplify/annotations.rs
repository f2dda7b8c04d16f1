//! Keeps each annotation with its value while instructions are rewritten.
//!
//! A tag is to survive exactly when its value does. Two things stand in the way:
//! - Folding `(x + 1) + 2` to `x + 3` bypasses a value that still feeds the result. Its tags go to that result.
//! - Equal constants are one value, so a tag on one would last as long as any use of that number. A tagged constant
//!   is therefore a value of its own.

use coro_ir::{Annotation, Body, Const, Inst, Op, Value, Values};
use rustc_hash::FxHashMap;

/// How far folding looks through the definitions of operands, over all its steps on one instruction.
const MAX_DEPTH: u32 = 6;

/// Gives `to` the tags of `from` as well. It reads all the body's tags, so it is for rare rewrites.
pub(super) fn copy(body: &mut Body, from: Value, to: Value) {
    for index in 0..body.annotations.len() {
        if body.annotations[index].value == from {
            body.annotations.push(Annotation { value: to, ..body.annotations[index].clone() });
        }
    }
}

/// Each value's tags, by their positions in the body's list.
pub(super) struct Tags(FxHashMap<Value, Vec<usize>>);

impl Tags {
    pub fn new(body: &Body) -> Self {
        let mut tags = Self(FxHashMap::default());
        for (index, annotation) in body.annotations.iter().enumerate() {
            tags.0.entry(annotation.value).or_default().push(index);
        }
        tags
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, body: &mut Body, annotation: Annotation) {
        let known = self.0.entry(annotation.value).or_default();
        let is_same = |other: &Annotation| {
            (other.kind, &other.tag, other.loc)
                == (annotation.kind, &annotation.tag, annotation.loc)
        };
        if !known.iter().any(|&index| is_same(&body.annotations[index])) {
            known.push(body.annotations.len());
            body.annotations.push(annotation);
        }
    }

    fn copy(&mut self, body: &mut Body, from: Value, to: Value) {
        for index in self.0.get(&from).cloned().unwrap_or_default() {
            self.add(body, Annotation { value: to, ..body.annotations[index].clone() });
        }
    }

    /// The value itself, or for a constant an equal one that no other code uses yet.
    fn carrier(&mut self, body: &mut Body, value: Value) -> Value {
        match body.as_const(value) {
            None | Some(Const::Slot(..)) => value,
            Some(constant) => {
                let distinct = body.distinct_constant(body.ty(value), constant);
                self.copy(body, value, distinct);
                distinct
            }
        }
    }

    /// Takes the tag off an `annotate` instruction, and gives the value that its result is equal to.
    pub fn attach(&mut self, body: &mut Body, annotation: Annotation) -> Value {
        let value = self.carrier(body, annotation.value);
        self.add(body, Annotation { value, ..annotation });
        value
    }

    /// `new` with the tags of `old`, for one use of `old`.
    pub fn stand_in(&mut self, body: &mut Body, old: Value, mut new: Value) -> Value {
        if self.0.contains_key(&old) {
            new = self.carrier(body, new);
            self.copy(body, old, new);
        }
        new
    }

    pub fn replace(&mut self, body: &mut Body, old: Value, mut new: Value) {
        if let Some(moved) = self.0.remove(&old) {
            new = self.carrier(body, new);
            self.0.entry(new).or_default().extend(moved);
        }
        body.replace(old, new);
    }

    /// Moves the tags of constant operands to the result, so that equal computations look equal.
    pub fn absorb_constants(&mut self, body: &mut Body, inst: Inst) {
        if !is_arithmetic(&body[inst].op) && body[inst].op != Op::PtrAdd {
            return;
        }
        for position in 0..body[inst].args.len() {
            let operand = body[inst].args[position];
            if let Some(constant) =
                body.as_const(operand).filter(|_| body.is_distinct_constant(operand))
            {
                self.copy(body, operand, body.result(inst));
                body[inst].args[position] = body.constant(body.ty(operand), constant);
            }
        }
    }

    /// After an instruction with the operands `old` was folded, to the value `folded` or in place, tags its result
    /// as the values were that lay between it and what it now uses.
    pub fn inherit(&mut self, body: &mut Body, inst: Inst, old: &[Value], folded: Option<Value>) {
        if !is_arithmetic(&body[inst].op) {
            return;
        }
        let used: Values =
            folded.map_or_else(|| body[inst].args.clone(), |value| [value][..].into());
        let mut bypassed = Vec::new();
        for &operand in old {
            find_bypassed(body, operand, &used, MAX_DEPTH, &mut bypassed);
        }
        for value in bypassed {
            self.copy(body, value, body.result(inst));
        }
    }
}

fn is_arithmetic(op: &Op) -> bool {
    matches!(op, Op::Binary(_) | Op::ICmp(_) | Op::FCmp(_) | Op::Cast(_))
}

/// Collects the values on the ways from `value` down to one of `used`, and says whether there is such a way.
fn find_bypassed(
    body: &Body,
    value: Value,
    used: &[Value],
    depth: u32,
    found: &mut Vec<Value>,
) -> bool {
    if used.contains(&value) {
        return body.as_const(value).is_none();
    }
    let Some(data) = body.defining_inst(value).filter(|_| depth > 0) else { return false };
    let mut leads_there = false;
    if is_arithmetic(&data.op) || data.op == Op::Select {
        for &operand in &data.args {
            leads_there |= find_bypassed(body, operand, used, depth - 1, found);
        }
    }
    if leads_there {
        found.push(value);
    }
    leads_there
}
