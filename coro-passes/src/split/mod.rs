//! Splits a coroutine into a ramp, a resume function and a destroy function.
//!
//! The frames that were elided into it have to be placed by then, so that they are ordinary slots.

mod callers;
mod checker;
mod coroutine;
mod crossing;
mod describe;
mod layout;
mod parts;
mod protocol;
mod transfer;

use coro_ir::{FrameFlags, Module, SourceError, Symbol};
use rustc_hash::FxHashMap;

pub(crate) use self::callers::Callers;
pub(crate) use self::coroutine::{Parts, split};
use crate::analysis::call_graph;

/// The coroutines, each after those whose frames it may hold.
pub(crate) fn children_first(
    module: &Module,
    coroutines: &[Symbol],
) -> Result<Vec<Symbol>, SourceError> {
    let index: FxHashMap<Symbol, usize> = coroutines.iter().copied().zip(0..).collect();
    let mut edges = Vec::new();
    for (parent, body) in coroutines.iter().filter_map(|&symbol| module.body(symbol)).enumerate() {
        let held = body
            .slots
            .values()
            .filter(|slot| {
                !slot.outside_frame && !crate::place::has_flag(slot, FrameFlags::RECURSIVE)
            })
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
