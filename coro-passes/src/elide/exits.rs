//! The instructions at which a function's slots may end, and the edges that no run takes.

use coro_ir::{Edge, Inst, Intrinsic, Module, Op, Symbol};

use super::facts::{AllFacts, Facts};
use super::thread_exits::ThreadExits;
use crate::analysis::call_graph::References;
use crate::analysis::operands::can_bypass_handler;
use crate::analysis::unwinding::{Entry, Unwinding};
use crate::analysis::walk::Point;
use crate::remark::Exit;

pub(super) struct Exits<'a> {
    module: &'a Module,
    pub unwinding: Unwinding,
    pub thread_exits: ThreadExits,
}

impl<'a> Exits<'a> {
    pub fn new(all: &AllFacts<'a>, references: &References) -> Self {
        let module = all.module;
        let symbols = module.symbols().map(|(symbol, _)| symbol);
        let address_taken: Vec<Symbol> = symbols
            .filter(|&symbol| {
                references.is_address_taken[symbol] && module.function(symbol).is_some()
            })
            .collect();
        let unwinding = Unwinding::new(module, references);
        let thread_exits = ThreadExits::new(all, &unwinding, &address_taken);
        Self { module, unwinding, thread_exits }
    }

    /// How the instruction may end the slots, if it may. `coroutine` is the one whose handle it takes, if that is known.
    pub fn at(&self, facts: &Facts, point: Point, coroutine: Option<Symbol>) -> Option<Exit> {
        let body = facts.body;
        let inst = body[point.block].insts[point.index];
        let unwinds =
            |entry| self.may_unwind(facts, inst, entry) && can_bypass_handler(body, &body[inst]);
        match body[inst].op {
            // Code that could not be read may do anything, and so may return.
            Op::Return | Op::Unsupported(_) => Some(Exit::Return),
            Op::TailCall(_) => Some(Exit::TailCall),
            Op::Rethrow => Some(Exit::Rethrow),
            Op::Intrinsic(Intrinsic::CoroFree | Intrinsic::CoroEnd) => Some(Exit::FrameEnds),
            Op::Suspend { .. } if facts.frees_when_suspended() => Some(Exit::FrameEnds),
            Op::Call(_) | Op::Intrinsic(_)
                if Entry::of(body, inst, coroutine).is_some_and(unwinds) =>
            {
                Some(Exit::Unwind)
            }
            _ => self.may_end_thread(facts, point, coroutine).then_some(Exit::EndOfThread),
        }
    }

    pub fn may_end_thread(&self, facts: &Facts, point: Point, coroutine: Option<Symbol>) -> bool {
        let body = facts.body;
        let inst = body[point.block].insts[point.index];
        self.enters_endless_loop(facts, inst)
            || match body[inst].op {
                Op::Call(_) => self.thread_exits.may_happen_at(
                    self.module,
                    &self.unwinding,
                    body,
                    point,
                    body.direct_callee(inst),
                ),
                Op::Intrinsic(_) => Entry::of(body, inst, coroutine)
                    .is_some_and(|entry| self.thread_exits.may_happen_in(entry)),
                _ => false,
            }
    }

    pub fn enters_endless_loop(&self, facts: &Facts, inst: Inst) -> bool {
        let mut edges = 0..facts.body[inst].edges.len();
        edges.any(|edge| self.thread_exits.endless_loop_entry(facts.symbol, inst, edge).is_some())
    }

    /// Whether the frame's life can go on along this edge of a terminator. A suspended edge ends only an activation.
    pub fn can_take(
        &self,
        facts: &Facts,
        inst: Inst,
        edge: usize,
        coroutine: Option<Symbol>,
    ) -> bool {
        match facts.body[inst].op {
            Op::Suspend { is_final } => {
                edge == Edge::DESTROY || (edge == Edge::RESUME && !is_final)
            }
            _ if edge == Edge::UNWIND && facts.body[inst].has_handler() => {
                Entry::of(facts.body, inst, coroutine)
                    .is_none_or(|entry| self.may_unwind(facts, inst, entry))
            }
            _ => true,
        }
    }

    fn may_unwind(&self, facts: &Facts, inst: Inst, entry: Entry) -> bool {
        self.module.effects(facts.body, inst).may_unwind() && self.unwinding.may_unwind(entry)
    }
}
