//! Which calls, resumes and destroys can unwind, found for the whole module at once.
//!
//! Unlike the effects of single functions, this knows what an unknown handle or callee can be: in a module
//! that nothing foreign can enter, only one of its own.

use coro_ir::{
    Block, Body, Edge, EntityRef, Inst, Intrinsic, Module, Op, SecondaryMap, Symbol, ValueDef,
};

use super::facts::{AllFacts, resumed_blocks};
use super::sites::is_coroutine;
use crate::analysis::library;
use crate::analysis::operands::{can_bypass_handler, known_callee};
use crate::analysis::walk::{BlockSet, successors_now};

#[derive(Clone, Copy)]
pub(super) enum Entry {
    Call(Symbol),
    Resume(Symbol),
    Destroy(Symbol),
    AnyCall,
    AnyHandle,
}

impl Entry {
    fn index(self) -> usize {
        match self {
            Self::AnyCall => 0,
            Self::AnyHandle => 1,
            Self::Call(symbol) => 2 + 3 * symbol.index(),
            Self::Resume(symbol) => 3 + 3 * symbol.index(),
            Self::Destroy(symbol) => 4 + 3 * symbol.index(),
        }
    }

    /// The code that an instruction runs, if its own effects allow that to unwind.
    pub fn of(module: &Module, body: &Body, inst: Inst) -> Option<Self> {
        match body[inst].op {
            _ if !module.effects(body, inst).may_unwind() => None,
            Op::Call(_) | Op::TailCall => {
                Some(body.direct_callee(inst).map_or(Self::AnyCall, Self::Call))
            }
            Op::Intrinsic(Intrinsic::CoroResume | Intrinsic::CoroDestroy) | Op::Suspend { .. } => {
                Some(Self::AnyHandle)
            }
            _ => None,
        }
    }
}

pub(super) struct Unwinding(Vec<bool>);

impl Unwinding {
    pub fn new(all: &AllFacts, address_taken: &[Symbol]) -> Self {
        let module = all.module;
        let sources = Sources::new(all);
        // An edge from callee to caller: if the first unwinds, so does the second.
        let mut spreads = vec![(Entry::AnyCall.index(), Entry::AnyHandle.index())];
        let mut pending = Vec::new();
        let harmless_streams = library::streams_that_cannot_unwind(module);
        for (symbol, data) in module.symbols() {
            let is_foreign = if data.is_defined() {
                data.is_seen_outside() && &*data.name != "main"
            } else {
                !library::is_known(module, symbol)
            };
            pending.extend(is_foreign.then_some(Entry::AnyCall.index()));
            let function = module.function(symbol);
            if module.trusted_body(symbol).is_none() && !harmless_streams.contains(&symbol) {
                pending.extend(
                    function
                        .is_none_or(|function| function.effects.may_unwind())
                        .then_some(Entry::Call(symbol).index()),
                );
            }
            let Some(function) = function else { continue };
            if let Some(frame) = function.frame {
                spreads.push((Entry::Call(frame.resume).index(), Entry::Resume(symbol).index()));
            }
            let Some(body) = function.body.as_deref() else { continue };
            if !function.is_coroutine {
                sources.add(
                    body,
                    &body.live_blocks().collect::<Vec<_>>(),
                    Entry::Call(symbol),
                    &mut spreads,
                );
                continue;
            }
            let ramp = BlockSet::reached([body.entry()], |block| successors_now(body, block));
            sources.add(body, ramp.members(), Entry::Call(symbol), &mut spreads);
            for (edge, entry) in
                [(Edge::RESUME, Entry::Resume(symbol)), (Edge::DESTROY, Entry::Destroy(symbol))]
            {
                sources.add(
                    body,
                    resumed_blocks(body, &all.of(symbol).shape, edge..edge + 1).members(),
                    entry,
                    &mut spreads,
                );
                spreads.push((entry.index(), Entry::AnyHandle.index()));
            }
        }
        spreads.extend(
            address_taken
                .iter()
                .map(|&symbol| (Entry::Call(symbol).index(), Entry::AnyCall.index())),
        );
        // A handle's header can be called like any function pointer.
        spreads.push((Entry::AnyHandle.index(), Entry::AnyCall.index()));
        spreads.sort_unstable();
        let mut unwinds = vec![false; 2 + 3 * module.symbol_count()];
        while let Some(entry) = pending.pop() {
            if !std::mem::replace(&mut unwinds[entry], true) {
                let callers = &spreads[spreads.partition_point(|edge| edge.0 < entry)..];
                pending
                    .extend(callers.iter().take_while(|edge| edge.0 == entry).map(|edge| edge.1));
            }
        }
        Self(unwinds)
    }

    pub fn may_unwind(&self, entry: Entry) -> bool {
        self.0[entry.index()]
    }
}

/// Finds the code that an exception can come from.
struct Sources<'a> {
    module: &'a Module,
    /// The coroutines whose only result is their handle.
    returns_handle: SecondaryMap<Symbol, bool>,
}

impl<'a> Sources<'a> {
    fn new(all: &AllFacts<'a>) -> Self {
        let module = all.module;
        let mut returns_handle = SecondaryMap::new();
        for (symbol, body) in module.bodies().filter(|&(symbol, _)| is_coroutine(module, symbol)) {
            let Some((_, begin)) = all.of(symbol).shape.begin else { continue };
            let mut ends = body.live_blocks().map(|block| &body[body.terminator(block)]);
            returns_handle[symbol] =
                ends.all(|end| end.op != Op::Return || end.args[..] == [body.result(begin)]);
        }
        Self { module, returns_handle }
    }

    /// Like `Entry::of`, but a handle that comes straight from a coroutine's call is that coroutine's.
    fn entry(&self, body: &Body, inst: Inst) -> Option<Entry> {
        let entry = Entry::of(self.module, body, inst)?;
        let part = match body[inst].op {
            Op::Intrinsic(Intrinsic::CoroResume) => Entry::Resume,
            Op::Intrinsic(Intrinsic::CoroDestroy) => Entry::Destroy,
            _ => return Some(entry),
        };
        let ValueDef::Result(call) = body.values[body[inst].args[0]].def else {
            return Some(entry);
        };
        let maker = known_callee(self.module, body, call);
        Some(maker.filter(|&maker| self.returns_handle[maker]).map_or(entry, part))
    }

    fn add(&self, body: &Body, blocks: &[Block], entry: Entry, spreads: &mut Vec<(usize, usize)>) {
        let rethrows = blocks.iter().any(|&block| body[body.terminator(block)].op == Op::Rethrow);
        let unhandled = blocks
            .iter()
            .flat_map(|&block| &body[block].insts)
            .copied()
            .filter(|&inst| can_bypass_handler(body, &body[inst]));
        // What is rethrown may have been caught before a suspend.
        let handled = body
            .live_blocks()
            .map(|block| body.terminator(block))
            .filter(|&inst| rethrows && body[inst].has_handler());
        spreads.extend(
            unhandled
                .chain(handled)
                .filter_map(|inst| self.entry(body, inst))
                .map(|callee| (callee.index(), entry.index())),
        );
    }
}
