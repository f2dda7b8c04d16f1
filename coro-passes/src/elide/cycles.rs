//! Frames that would contain one another have no size, so one of each cycle goes on a side stack, or else stays
//! on the heap.
//!
//! It is the one that closes the cycle in a depth-first search. The search starts from the coroutines that plain code
//! makes, and goes by names.

use coro_ir::{Module, SecondaryMap, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sites::is_coroutine;
use crate::plan::{Failure, Note, Plan, SiteId};
use crate::remark::{Event, Reason};

/// No more of a cycle is told, or many sites that close long cycles would take quadratic time.
const MAX_NOTES: usize = 8;

pub(super) fn cut(module: &Module, plan: &mut Plan) {
    let Plan { sites, verdicts, .. } = plan;
    let mut inside = SecondaryMap::<Symbol, Vec<SiteId>>::new();
    for (id, site) in sites.iter().enumerate() {
        if verdicts[id].as_ref().is_ok_and(|success| success.crosses_suspend) {
            inside[site.function].push(id);
        }
    }
    let mut roots: Vec<(bool, Symbol)> =
        sites.iter().map(|site| (is_coroutine(module, site.function), site.coroutine)).collect();
    roots.sort_by_key(|&(is_nested, symbol)| (is_nested, &module[symbol].name));
    // The stack holds each open coroutine with how many of its children have been visited.
    let (mut seen, mut depths) = (FxHashSet::default(), FxHashMap::default());
    for (_, root) in roots {
        let mut stack = Vec::from_iter(seen.insert(root).then_some((root, 0)));
        while let Some((parent, next)) = stack.pop() {
            let Some(&site) = inside[parent].get(next) else {
                depths.remove(&parent);
                continue;
            };
            depths.insert(parent, stack.len());
            stack.push((parent, next + 1));
            let child = sites[site].coroutine;
            if let Some(&depth) = depths.get(&child) {
                let holds = |&(holder, visited): &(Symbol, usize)| {
                    let site = &sites[inside[holder][visited - 1]];
                    Note::new(holder, site.point, Event::Holds(module[site.coroutine].name.clone()))
                };
                let notes =
                    stack[depth..stack.len() - 1].iter().take(MAX_NOTES).map(holds).collect();
                match &mut verdicts[site] {
                    Ok(success) if sites[site].may_use_side_stack => success.is_recursive = true,
                    verdict => *verdict = Err(Failure { notes, ..Failure::new(Reason::Recursive) }),
                }
            } else if seen.insert(child) {
                stack.push((child, 0));
            }
        }
    }
}
