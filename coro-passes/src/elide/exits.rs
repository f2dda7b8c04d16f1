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
        if self.enters_endless_loop(facts, inst) {
            return Some(Exit::EndOfThread);
        }
        match body[inst].op {
            Op::Return | Op::Unsupported(_) => return Some(Exit::Return),
            Op::TailCall => return Some(Exit::TailCall),
            Op::Rethrow => return Some(Exit::Rethrow),
            Op::Intrinsic(Intrinsic::CoroFree | Intrinsic::CoroEnd) => {
                return Some(Exit::FrameEnds);
            }
            Op::Suspend { .. } => return facts.frees_when_suspended().then_some(Exit::FrameEnds),
            _ => {}
        }
        let entry = Entry::of(body, inst, coroutine)?;
        if self.may_unwind(facts, inst, entry) && can_bypass_handler(body, &body[inst]) {
            return Some(Exit::Unwind);
        }
        let ends_thread = match body[inst].op {
            Op::Call(_) => {
                let callee = body.direct_callee(inst);
                self.thread_exits.may_happen_at(self.module, &self.unwinding, body, point, callee)
            }
            _ => self.thread_exits.may_happen_in(entry),
        };
        ends_thread.then_some(Exit::EndOfThread)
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
