//! Which calls, resumes and destroys can unwind. This is the one place where that is inferred.
//!
//! **Algorithm.** An *entry* is a way to run code. It can unwind if it is unknown code that may, or if it has a
//! *source* that can: an instruction whose exception no handler is sure to stop. [`Unwinding`] solves that for the whole
//! module, by reachability. Unlike the effects of single functions, it knows what an unknown handle or callee can be:
//! in a module that nothing foreign can enter, only one of its own. [`can_leave`] solves it for one cycle of functions,
//! with all other entries judged by their effects.
//!
//! **Why it is sound.** Every exception starts in unknown code, and leaves each function on its way by a source.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Edge, EntityRef, Inst, Intrinsic, Module, Op, Symbol, Value, ValueDef};
use rustc_hash::FxHashSet;

use super::call_graph::References;
use super::coroutine::{ramp_blocks, resumed_blocks};
use super::library;
use super::operands::can_bypass_handler;
use super::origins::{Makers, Origins};

#[derive(Clone, Copy)]
pub(crate) enum Entry {
    Call(Symbol),
    Resume(Symbol),
    Destroy(Symbol),
    AnyCall,
    AnyHandle,
}

impl Entry {
    /// The code that an instruction runs. `coroutine` is the one whose handle it takes, if that is known.
    pub fn of(body: &Body, inst: Inst, coroutine: Option<Symbol>) -> Option<Self> {
        Some(match body[inst].op {
            Op::Call(_) | Op::TailCall(_) => {
                body.direct_callee(inst).map_or(Self::AnyCall, Self::Call)
            }
            Op::Intrinsic(Intrinsic::CoroResume) => coroutine.map_or(Self::AnyHandle, Self::Resume),
            Op::Intrinsic(Intrinsic::CoroDestroy) => {
                coroutine.map_or(Self::AnyHandle, Self::Destroy)
            }
            Op::Suspend { .. } => Self::AnyHandle,
            _ => return None,
        })
    }

    fn index(self) -> usize {
        match self {
            Self::AnyCall => 0,
            Self::AnyHandle => 1,
            Self::Call(symbol) => 2 + 3 * symbol.index(),
            Self::Resume(symbol) => 3 + 3 * symbol.index(),
            Self::Destroy(symbol) => 4 + 3 * symbol.index(),
        }
    }
}

/// Whether a call of one of these functions can unwind, if their calls of one another cannot.
pub(crate) fn can_leave(module: &Module, cycle: &FxHashSet<Symbol>) -> bool {
    cycle.iter().any(|&symbol| {
        let Some(body) = module.body(symbol) else { return true };
        let is_inner =
            |inst| body.direct_callee(inst).is_some_and(|callee| cycle.contains(&callee));
        sources(module, body, &called_blocks(module, symbol, body))
            .into_iter()
            .any(|inst| !is_inner(inst))
    })
}

fn called_blocks(module: &Module, symbol: Symbol, body: &Body) -> Vec<Block> {
    match module.function(symbol).is_some_and(|function| function.is_coroutine) {
        true => ramp_blocks(body).members().to_vec(),
        false => body.live_blocks().collect(),
    }
}

/// The instructions whose exceptions may leave the function while it runs these blocks.
fn sources(module: &Module, body: &Body, blocks: &[Block]) -> Vec<Inst> {
    let insts = blocks.iter().flat_map(|&block| &body[block].insts).copied();
    let unhandled = insts.filter(|&inst| can_bypass_handler(body, &body[inst]));
    let (rethrows, mut sources): (Vec<Inst>, Vec<Inst>) =
        unhandled.partition(|&inst| body[inst].op == Op::Rethrow);
    if !rethrows.is_empty() {
        match were_caught_here(body, rethrows.iter().map(|&inst| body[inst].args[0]).collect()) {
            // A rethrow then unwinds only if a call with a handler can, perhaps before a suspend.
            true => sources.extend(body.live_insts().filter(|&inst| body[inst].has_handler())),
            false => sources.extend(rethrows),
        }
    }
    sources.retain(|&inst| module.effects(body, inst).may_unwind());
    sources
}

/// Whether each of these exceptions comes from a landing pad of this body.
fn were_caught_here(body: &Body, mut worklist: Vec<Value>) -> bool {
    let cfg = Cfg::new(body);
    let mut seen = FxHashSet::default();
    while let Some(value) = worklist.pop() {
        match body.values[value].def {
            _ if !seen.insert(value) => {}
            ValueDef::Result(inst) if matches!(body[inst].op, Op::LandingPad(_)) => {}
            ValueDef::Const(_) => {}
            ValueDef::Param(block) if block != body.entry() => {
                let Some(position) = body[block].params.iter().position(|&param| param == value)
                else {
                    return false;
                };
                worklist
                    .extend(cfg.incoming(block).iter().map(|&edge| body.edge(edge).args[position]));
            }
            _ => return false,
        }
    }
    true
}

pub(crate) struct Unwinding(Vec<bool>);

impl Unwinding {
    pub fn new(module: &Module, references: &References) -> Self {
        // If the first of a pair can unwind, so can the second. A handle's header can be called like any pointer.
        let mut spreads =
            vec![(Entry::AnyCall, Entry::AnyHandle), (Entry::AnyHandle, Entry::AnyCall)];
        let mut worklist = Vec::new();
        let (harmless_streams, makers) =
            (library::streams_that_cannot_unwind(module), Makers::new(module));
        for (symbol, data) in module.symbols() {
            let lets_foreign_code_in = match data.is_defined() {
                true => data.is_seen_outside() && &*data.name != "main",
                false => !library::is_known(module, symbol),
            };
            worklist.extend(lets_foreign_code_in.then_some(Entry::AnyCall));
            let function = module.function(symbol);
            let is_unknown =
                module.trusted_body(symbol).is_none() && !harmless_streams.contains(&symbol);
            if is_unknown && function.is_none_or(|function| function.effects.may_unwind()) {
                worklist.push(Entry::Call(symbol));
            }
            let Some(function) = function else { continue };
            spreads.extend(
                references.is_address_taken[symbol]
                    .then_some((Entry::Call(symbol), Entry::AnyCall)),
            );
            spreads.extend(
                function.frame.map(|frame| (Entry::Call(frame.resume), Entry::Resume(symbol))),
            );
            let Some(body) = function.body.as_deref() else { continue };
            let mut entries = vec![(Entry::Call(symbol), called_blocks(module, symbol, body))];
            if function.is_coroutine {
                for (edge, entry) in
                    [(Edge::RESUME, Entry::Resume(symbol)), (Edge::DESTROY, Entry::Destroy(symbol))]
                {
                    entries.push((entry, resumed_blocks(body, edge..edge + 1).members().to_vec()));
                    spreads.push((entry, Entry::AnyHandle));
                }
            }
            let origins = std::cell::LazyCell::new(|| Origins::new(body, &makers));
            for (entry, blocks) in entries {
                for inst in sources(module, body, &blocks) {
                    let takes_handle = matches!(body[inst].op, Op::Intrinsic(_));
                    let coroutine =
                        takes_handle.then(|| origins.coroutine_of(body[inst].args[0])).flatten();
                    match Entry::of(body, inst, coroutine) {
                        Some(source) => spreads.push((source, entry)),
                        None => worklist.push(entry),
                    }
                }
            }
        }
        spreads.sort_unstable_by_key(|(from, _)| from.index());
        let mut unwinds = vec![false; 2 + 3 * module.symbol_count()];
        while let Some(entry) = worklist.pop().map(Entry::index) {
            if !std::mem::replace(&mut unwinds[entry], true) {
                let onward = &spreads[spreads.partition_point(|(from, _)| from.index() < entry)..];
                worklist.extend(
                    onward.iter().take_while(|(from, _)| from.index() == entry).map(|&(_, to)| to),
                );
            }
        }
        Self(unwinds)
    }

    pub fn may_unwind(&self, entry: Entry) -> bool {
        self.0[entry.index()]
    }
}
