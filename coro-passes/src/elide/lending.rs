//! What a function does with a pointer that it is lent, whichever path it takes.
//!
//! An unsplit coroutine that keeps a pointer across a suspend has not let it escape: only its own code can
//! use it. So what it does *later*, when resumed, is told apart from what it does *now*, during the call.

use coro_ir::{Abi, Inst, Intrinsic, Module, Op, SecondaryMap, Symbol, Type, Value};
use rustc_hash::FxHashMap;

use super::facts::{AllFacts, Facts};
use crate::analysis::call_graph::Group;
use crate::analysis::operands::{known_callee, pointer_use, touched_bytes};
use crate::analysis::span::Span;

/// Bytes, counted from the pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Touched {
    pub read: Option<Span>,
    pub written: Option<Span>,
}

impl Touched {
    pub const ALL: Self = Self { read: Some(Span::ANY), written: Some(Span::ANY) };

    pub fn union(self, other: Self) -> Self {
        let hull = |a: Option<Span>, b: Option<Span>| a.into_iter().chain(b).reduce(Span::hull);
        Self { read: hull(self.read, other.read), written: hull(self.written, other.written) }
    }

    pub fn shifted(self, by: Span) -> Self {
        Self {
            read: self.read.map(|span| span.plus(by)),
            written: self.written.map(|span| span.plus(by)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Loan {
    pub now: Touched,
    pub later: Touched,
    /// The pointer is stored where anyone may find it.
    pub is_captured: bool,
}

impl Loan {
    pub const CAPTURED: Self = Self { now: Touched::ALL, later: Touched::ALL, is_captured: true };

    /// The same, for code whose timing is unknown.
    pub fn at_any_time(self) -> Self {
        Self { later: self.later.union(self.now), ..self }
    }
}

/// The loan of each parameter of each function.
pub(super) struct Loans(SecondaryMap<Symbol, Vec<Loan>>);

impl Loans {
    /// Calls within a cycle go by their attributes alone, so that the order of its functions does not matter.
    pub fn new(all: &AllFacts, groups: &[Group]) -> Self {
        let mut loans = Self(SecondaryMap::new());
        for group in groups {
            let of_params = |&symbol: &Symbol| {
                let facts = all.of(symbol);
                let of = |&param: &Value| {
                    if facts.body.ty(param) == Type::Ptr && !facts.is_cut_short {
                        loans.of_value(all.module, facts, param, false)
                    } else {
                        Loan::CAPTURED
                    }
                };
                (symbol, facts.body[facts.body.entry()].params.iter().map(of).collect())
            };
            for (symbol, found) in group.functions.iter().map(of_params).collect::<Vec<_>>() {
                loans.0[symbol] = found;
            }
        }
        loans
    }

    /// What all the uses of a pointer, and of those computed from it, do. `only_resumed` leaves out the ramp's.
    pub fn of_value(
        &self,
        module: &Module,
        facts: &Facts,
        pointer: Value,
        only_resumed: bool,
    ) -> Loan {
        let body = facts.body;
        let mut loan = Loan::default();
        let mut offsets = FxHashMap::from_iter([(pointer, Span::at(0))]);
        let mut pending = vec![pointer];
        while let Some(value) = pending.pop() {
            let offset = offsets[&value];
            let mut derive = |derived: Value, span: Span| {
                let known = offsets.get(&derived).copied();
                if !known.is_some_and(|known| known.contains(span)) {
                    offsets.insert(derived, if known.is_some() { Span::ANY } else { span });
                    pending.push(derived);
                }
            };
            for found in facts.uses(value) {
                let data = &body[found.inst];
                if let Some(position) = found.position.checked_sub(data.args.len()) {
                    data.edges
                        .iter()
                        .flat_map(|edge| &body[edge.block].params)
                        .nth(position)
                        .into_iter()
                        .for_each(|&param| derive(param, offset));
                } else if pointer_use(module, body, found.inst, found.position).forwards {
                    let step = match data.op {
                        Op::PtrAdd => Span::of(body, data.args[1]),
                        Op::Select | Op::Annotate(..) => Span::at(0),
                        _ => Span::ANY,
                    };
                    derive(data.results[0], offset.plus(step));
                } else {
                    let is_resumed = facts.resumed.contains(found.block);
                    if is_resumed || !only_resumed {
                        let used = self.of_operand(module, facts, found.inst, found.position);
                        let used = if is_resumed { used.at_any_time() } else { used };
                        loan.now = loan.now.union(used.now.shifted(offset));
                        loan.later = loan.later.union(used.later.shifted(offset));
                        loan.is_captured |= used.is_captured;
                    }
                }
            }
        }
        loan
    }

    pub fn of_operand(&self, module: &Module, facts: &Facts, inst: Inst, position: usize) -> Loan {
        let (body, data) = (facts.body, &facts.body[inst]);
        let is_by_value = match (&data.op, position.checked_sub(1)) {
            (Op::Call(call), Some(index)) => call
                .signature
                .params
                .get(index)
                .is_some_and(|param| matches!(param.abi, Abi::ByValue { .. })),
            _ => false,
        };
        let known = position
            .checked_sub(1)
            .and_then(|index| self.0[known_callee(module, body, inst)?].get(index));
        if let Some(&loan) = known.filter(|_| !is_by_value) {
            return loan;
        }
        let usage = pointer_use(module, body, inst, position);
        let bytes = touched_bytes(module, body, inst, position);
        let is_read = usage.reads || (usage.writes && !matches!(data.op, Op::Store(_)));
        let now =
            Touched { read: is_read.then_some(bytes), written: usage.writes.then_some(bytes) };
        match (&data.op, usage.captures || usage.forwards) {
            (Op::Store(_), true) if position == 0 => Loan { is_captured: true, ..Loan::default() },
            (Op::Intrinsic(Intrinsic::CoroFree), _) => Loan::default(),
            (_, true) => Loan::CAPTURED,
            (_, false) => Loan { now, ..Loan::default() },
        }
    }
}
