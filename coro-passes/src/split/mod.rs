//! Splits every coroutine into a ramp, a resume function and a destroy function.
//!
//! Callees go first. By the time a function is split, the frames that were elided into it have their sizes
//! and are ordinary slots, and the code that runs them may have been inlined.

mod budget;
mod checker;
mod coroutine;
mod crossing;
mod describe;
mod layout;
mod parts;
mod protocol;
mod storage;
mod transfer;

use coro_ir::{CallHints, Module, SecondaryMap, SourceError, Symbol};
use rustc_hash::FxHashMap;

use crate::analysis::call_graph::{self, Group};
use crate::analysis::operands::has_hint;
use crate::edit::handles::call_through_headers;
use crate::edit::with_body;
use crate::simplify::{self, Inliner, infer};
use crate::{Options, Report};

/// `optimizes` says whether the new functions, and the callers that they can be inlined into, are simplified.
pub(crate) fn run(
    module: &mut Module,
    options: &Options,
    optimizes: bool,
    report: &mut Report,
) -> Result<(), SourceError> {
    let mut takes_storage = SecondaryMap::<Symbol, bool>::new();
    for (_, body) in module.bodies() {
        let calls = body.live_insts().filter(|&inst| has_hint(&body[inst], CallHints::IN_STORAGE));
        calls
            .filter_map(|inst| body.direct_callee(inst))
            .for_each(|callee| takes_storage[callee] = true);
    }
    let budgets = budget::Budgets::new(module, options, &report.remarks);
    let mut settler = storage::Settler { options, report, budgets, ramps: SecondaryMap::new() };
    let mut inliner = Inliner::new(module);
    let mut is_new = SecondaryMap::<Symbol, bool>::new();
    for group in call_graph::bottom_up(module) {
        let mut refresh = |module: &mut Module,
                           settler: &mut storage::Settler,
                           inliner: &Inliner,
                           symbol,
                           is_part: bool| {
            let mut changed = is_part | settler.settle(module, symbol);
            changed |=
                with_body(module, symbol, |_, body| call_through_headers(body)).unwrap_or(false);
            module.for_each_reference(symbol, |to| changed |= is_new[to]);
            is_new[symbol] |= changed;
            if changed && optimizes {
                let limit = settler.budgets.recursion_limit(symbol);
                simplify::optimize(
                    module,
                    symbol,
                    inliner,
                    limit.map_or(u64::MAX, |(_, bytes)| bytes),
                );
            }
        };
        let (coroutines, plain): (Vec<Symbol>, Vec<Symbol>) =
            group.functions.iter().partition(|&&symbol| {
                module.function(symbol).is_some_and(|function| function.is_coroutine)
            });
        let mut parts = Vec::new();
        for symbol in children_first(module, &coroutines)? {
            refresh(module, &mut settler, &inliner, symbol, false);
            let made = coroutine::split(
                module,
                symbol,
                takes_storage[symbol],
                &inliner.spills,
                options,
                settler.report,
            )?;
            settler.ramps[symbol] = made.in_storage;
            for part in made.functions {
                settler.budgets.add_part(symbol, part);
                parts.push(part);
            }
            inliner.spills.values[symbol] = made.spills;
            inliner.spills.on_heap[symbol] = made.on_heap;
        }
        for (position, &symbol) in parts.iter().chain(&plain).enumerate() {
            let is_part = position < parts.len();
            refresh(module, &mut settler, &inliner, symbol, is_part);
            match (is_part, optimizes) {
                (true, true) => {
                    infer::run(module, &Group { functions: vec![symbol], is_recursive: true })
                }
                (true, false) => _ = simplify::apply(module, symbol, simplify::tidy),
                (false, _) => {}
            }
            if optimizes {
                inliner.offer(module, symbol);
            }
        }
    }
    for remark in &mut report.remarks {
        let frame =
            module.lookup(&remark.coroutine).and_then(|symbol| module.function(symbol)?.frame);
        remark.frame = frame.map(|frame| (frame.size, frame.align));
    }
    module.remove_unreachable_symbols();
    Ok(())
}

/// The coroutines, each after those whose frames it may hold.
fn children_first(module: &Module, coroutines: &[Symbol]) -> Result<Vec<Symbol>, SourceError> {
    let index: FxHashMap<Symbol, usize> = coroutines.iter().copied().zip(0..).collect();
    let mut edges = Vec::new();
    for (parent, body) in coroutines.iter().filter_map(|&symbol| module.body(symbol)).enumerate() {
        let held = body
            .slots
            .values()
            .filter(|slot| !slot.outside_frame)
            .filter_map(|slot| index.get(&slot.frame?.coroutine));
        edges.extend(held.map(|&child| (parent, child)));
    }
    let components = call_graph::components(coroutines.len(), edges.iter().copied());
    let cyclic = components.iter().find(|members| members.len() > 1).map(|members| members[0]);
    match cyclic
        .or(edges.iter().find(|(parent, child)| parent == child).map(|edge| edge.0))
        .map(|index| &module[coroutines[index]])
    {
        Some(data) => {
            Err(module
                .error_at(data.loc, format!("the frame of `{}` would contain itself", data.name)))
        }
        None => Ok(components.into_iter().map(|members| coroutines[members[0]]).collect()),
    }
}
