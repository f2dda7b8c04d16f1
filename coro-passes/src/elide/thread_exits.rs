//! Which calls can give up the stack without running a handler, as `pthread_exit` does in code that was compiled
//! without exceptions, and `longjmp` in any. The frames on that stack end, while other threads may still use them.
//!
//! There are two sources:
//! - unknown code that does not return, unless it is known to throw or to end the whole process;
//! - a `nounwind` call of a body that unwinds all the same. Without exceptions, clang marks every definition so.
//!
//! Whatever calls a source is one too, directly or through a pointer, a handle or unknown code.
//!
//! Other unknown code is assumed to return or unwind. That cannot be assumed in a loop with no way out, since its
//! calls are then all that can end it. So entering such a loop is an exit, and so is a call that ends up in one.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Edge, Effects, Inst, Intrinsic, Module, Op, SecondaryMap, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::AllFacts;
use crate::analysis::library;
use crate::analysis::unwinding::{Entry, Unwinding};
use crate::analysis::walk::{BlockSet, Point, predecessors};

#[derive(Default)]
pub(super) struct ThreadExits {
    /// For a coroutine, in any of its code.
    in_function: SecondaryMap<Symbol, bool>,
    /// In some coroutine, or in some function whose address is taken.
    through_pointer: bool,
    /// The edges that enter an endless loop, by function, terminator and index, each with the terminator's place.
    endless_loop_entries: FxHashMap<(Symbol, Inst, usize), Point>,
    /// The functions that have an endless loop, or call one that has.
    reaches_endless_loop: SecondaryMap<Symbol, bool>,
}

/// What decides whether one instruction can end the thread. Any one of these is enough.
#[derive(Default)]
struct Causes {
    is_source: bool,
    /// A function whose body it may run.
    function: Option<Symbol>,
    /// It may run a coroutine, or a function whose address is taken.
    runs_pointer: bool,
}

impl ThreadExits {
    pub fn new(all: &AllFacts, unwinding: &Unwinding, address_taken: &[Symbol]) -> Self {
        let module = all.module;
        let mut exits = Self::default();
        exits.find_endless_loops(all);
        let mut callers = SecondaryMap::<Symbol, Vec<Symbol>>::new();
        let (mut worklist, mut indirect_callers) = (Vec::new(), Vec::new());
        for (symbol, body) in module.bodies() {
            for block in body.live_blocks() {
                for (index, &inst) in body[block].insts.iter().enumerate() {
                    let point = Point { block, index };
                    let causes =
                        exits.causes(module, unwinding, body, point, body.direct_callee(inst));
                    worklist.extend(causes.is_source.then_some(symbol));
                    indirect_callers.extend(causes.runs_pointer.then_some(symbol));
                    if let Some(callee) = causes.function {
                        callers[callee].push(symbol);
                    }
                }
            }
        }
        let mut is_address_taken = SecondaryMap::<Symbol, bool>::new();
        for &symbol in address_taken {
            is_address_taken[symbol] = true;
            if module.body(symbol).is_some() {
                let is_nounwind = module.function(symbol).is_some_and(|f| !f.effects.may_unwind());
                exits.through_pointer |= is_nounwind && unwinding.may_unwind(Entry::Call(symbol));
            } else {
                exits.through_pointer |=
                    module.function(symbol).is_some_and(|f| f.effects.contains(Effects::NO_RETURN))
                        && !library::never_ends_thread(module, symbol);
            }
        }
        loop {
            if exits.through_pointer {
                worklist.append(&mut indirect_callers);
            }
            let Some(symbol) = worklist.pop() else { return exits };
            exits.in_function[symbol] = true;
            // The C++ library calls a replaced `operator new` by name.
            exits.through_pointer |= is_address_taken[symbol]
                || super::sites::is_coroutine(module, symbol)
                || library::heap_role(module, symbol).is_some();
            worklist.append(&mut callers[symbol]);
        }
    }

    fn find_endless_loops(&mut self, all: &AllFacts) {
        let mut callers = SecondaryMap::<Symbol, Vec<Symbol>>::new();
        let mut worklist = Vec::new();
        for (symbol, body) in all.module.bodies() {
            for callee in body.live_insts().filter_map(|inst| body.direct_callee(inst)) {
                callers[callee].push(symbol);
            }
            let loops = endless_loops(all, symbol, body);
            if loops.is_empty() {
                continue;
            }
            worklist.push(symbol);
            for block in body.live_blocks() {
                let point = Point { block, index: body[block].insts.len() - 1 };
                for (index, edge) in body.edges(block).iter().enumerate() {
                    if loops
                        .get(&edge.block)
                        .is_some_and(|entered| loops.get(&block) != Some(entered))
                    {
                        self.endless_loop_entries
                            .insert((symbol, body.terminator(block), index), point);
                    }
                }
            }
        }
        while let Some(symbol) = worklist.pop() {
            self.reaches_endless_loop[symbol] = true;
            worklist.append(&mut callers[symbol]);
        }
    }

    /// The terminator's place, if this edge of it enters an endless loop.
    pub fn endless_loop_entry(
        &self,
        function: Symbol,
        terminator: Inst,
        edge: usize,
    ) -> Option<Point> {
        self.endless_loop_entries.get(&(function, terminator, edge)).copied()
    }

    pub fn may_happen_in(&self, entry: Entry) -> bool {
        match entry {
            Entry::Call(symbol) | Entry::Resume(symbol) | Entry::Destroy(symbol) => {
                self.in_function[symbol]
            }
            Entry::AnyCall | Entry::AnyHandle => self.through_pointer,
        }
    }

    /// For the call at `point`, whose callee may be known although the call does not name it.
    pub fn may_happen_at(
        &self,
        module: &Module,
        unwinding: &Unwinding,
        body: &Body,
        point: Point,
        callee: Option<Symbol>,
    ) -> bool {
        let causes = self.causes(module, unwinding, body, point, callee);
        causes.is_source
            || causes.function.is_some_and(|callee| self.in_function[callee])
            || (causes.runs_pointer && self.through_pointer)
    }

    fn causes(
        &self,
        module: &Module,
        unwinding: &Unwinding,
        body: &Body,
        point: Point,
        callee: Option<Symbol>,
    ) -> Causes {
        let inst = body[point.block].insts[point.index];
        if !matches!(body[inst].op, Op::Call(_) | Op::TailCall(_)) {
            return Causes { runs_pointer: runs_handle(body, inst), ..Causes::default() };
        }
        let effects = module.effects(body, inst);
        let never_returns =
            effects.contains(Effects::NO_RETURN) || precedes_unreachable(body, point);
        let mut causes = Causes::default();
        // A body that another file may replace is also one that may run.
        if let Some(callee) = callee.filter(|&callee| module.body(callee).is_some()) {
            causes.function = Some(callee);
            causes.is_source = skips_handlers(module, unwinding, body, inst, callee)
                || (never_returns && self.reaches_endless_loop[callee]);
        }
        let is_known = |callee| {
            module.trusted_body(callee).is_some()
                || library::heap_role(module, callee).is_some()
                || library::ends_process(module, callee)
        };
        if !callee.is_some_and(is_known) {
            let throws = effects.may_unwind()
                && callee.is_some_and(|callee| library::never_ends_thread(module, callee));
            causes.is_source |= never_returns && !throws;
            causes.runs_pointer = !effects.intersects(Effects::WILL_RETURN | Effects::NO_CALLBACK);
        }
        causes
    }
}

fn runs_handle(body: &Body, inst: Inst) -> bool {
    match body[inst].op {
        Op::Intrinsic(Intrinsic::CoroResume | Intrinsic::CoroDestroy) => true,
        Op::Suspend { .. } => body.as_bits(body[inst].args[1]) != Some(0),
        _ => false,
    }
}

fn precedes_unreachable(body: &Body, point: Point) -> bool {
    let insts = &body[point.block].insts;
    let next = match body[insts[point.index]].edges.get(Edge::NORMAL) {
        Some(edge) => body[edge.block].insts.first(),
        None => insts.get(point.index + 1),
    };
    next.is_some_and(|&next| body[next].op == Op::Unreachable)
}

/// The blocks, each with its cycle's number, of the cycles that cannot leave the function and may run unknown code.
fn endless_loops(all: &AllFacts, symbol: Symbol, body: &Body) -> FxHashMap<Block, u32> {
    let (module, cfg) = (all.module, Cfg::new(body));
    if !cfg.has_cycle() {
        return FxHashMap::default();
    }
    let leaves = |&block: &Block| {
        let op = &body[body.terminator(block)].op;
        matches!(op, Op::Return | Op::Rethrow | Op::TailCall(_) | Op::Suspend { .. })
    };
    let blocks = cfg.order().iter().copied();
    let can_leave =
        BlockSet::reached(blocks.clone().filter(leaves), |block| predecessors(&cfg, block));
    let mut trapped: FxHashMap<Block, u32> = blocks
        .filter(|&block| !can_leave.contains(block))
        .filter_map(|block| Some((block, all.of(symbol).cycle(block)?)))
        .collect();
    let may_run_unknown_code = |&inst: &Inst| match body[inst].op {
        Op::Call(_) => {
            let is_library =
                |callee| module.body(callee).is_none() && library::is_known(module, callee);
            !module.effects(body, inst).contains(Effects::WILL_RETURN)
                && !body.direct_callee(inst).is_some_and(is_library)
        }
        _ => runs_handle(body, inst),
    };
    let risky =
        trapped.iter().filter(|&(&block, _)| body[block].insts.iter().any(may_run_unknown_code));
    let risky: FxHashSet<u32> = risky.map(|(_, &number)| number).collect();
    trapped.retain(|_, number| risky.contains(number));
    trapped
}

/// Whether the callee's body can unwind although the call says that it cannot, so that no handler awaits it.
pub(super) fn skips_handlers(
    module: &Module,
    unwinding: &Unwinding,
    body: &Body,
    call: Inst,
    callee: Symbol,
) -> bool {
    // Where no C compiler wrote it, a `nounwind` on the call alone is the author's promise.
    let is_promised = !module.has_c_declarations()
        && module.function(callee).is_some_and(|function| function.effects.may_unwind());
    !module.effects(body, call).may_unwind()
        && !is_promised
        && unwinding.may_unwind(Entry::Call(callee))
}
