//! Duplicates blocks within a body, and then restores SSA form.

use coro_ir::cfg::Cfg;
use coro_ir::ssa::{Variable, defining_blocks};
use coro_ir::{Block, Body, SecondaryMap, Value, ValueData, ValueDef};
use rustc_hash::FxHashMap;

use crate::analysis::kept_cfg::KeptCfg;
use crate::edit::remove_unreachable;

/// A copy goes on using the original values until [`Self::finish`] works out which definition reaches each use.
#[derive(Default)]
pub(crate) struct Duplicates {
    copies: FxHashMap<Value, Vec<Value>>,
}

impl Duplicates {
    /// The copy has the original's edges, and nothing leads to it yet.
    pub fn duplicate(&mut self, body: &mut Body, block: Block) -> Block {
        let copy = body.add_block();
        let mut renamed = FxHashMap::default();
        for param in body[block].params.clone() {
            renamed.insert(param, body.add_param(copy, body.ty(param)));
        }
        for inst in body[block].insts.clone() {
            let mut data = body[inst].clone();
            for value in data.uses_mut() {
                *value = renamed.get(value).copied().unwrap_or(*value);
            }
            let def = ValueDef::Result(body.insts.next_key());
            for result in &mut data.results {
                let fresh = body.values.push(ValueData { ty: body.ty(*result), def });
                renamed.insert(std::mem::replace(result, fresh), fresh);
            }
            let inst = body.insts.push(data);
            body[copy].insts.push(inst);
        }
        for (original, fresh) in renamed {
            self.copies.entry(original).or_default().push(fresh);
        }
        copy
    }

    pub fn finish(self, body: &mut Body) -> KeptCfg {
        let cfg = remove_unreachable(body);
        let homes = defining_blocks(body);
        let mut variables = FxHashMap::default();
        for (&original, copies) in &self.copies {
            let mut variable = Variable::new(body.ty(original), body.names.get(&original).cloned());
            let mut local = FxHashMap::default();
            for &value in copies.iter().chain([&original]) {
                if let Some(home) = homes[value] {
                    variable.assign(home, value);
                    local.insert(home, value);
                }
            }
            variables.insert(original, (variable, local));
        }
        for index in 0..body.annotations.len() {
            for &value in self.copies.get(&body.annotations[index].value).into_iter().flatten() {
                body.annotations
                    .push(coro_ir::Annotation { value, ..body.annotations[index].clone() });
            }
        }
        let mut is_copied = SecondaryMap::<Value, bool>::new();
        for &value in self.copies.keys() {
            is_copied[value] = true;
        }
        rewrite_uses(body, &cfg, &is_copied, |body, block, value| {
            let (variable, local) =
                variables.get_mut(&value).expect("a copied value has a variable");
            local.get(&block).copied().unwrap_or_else(|| variable.on_entry(body, &cfg, block))
        });
        cfg
    }
}

/// Replaces each present use of a chosen value. `find` may append parameters and edge arguments meanwhile.
pub(crate) fn rewrite_uses(
    body: &mut Body,
    cfg: &Cfg,
    chosen: &SecondaryMap<Value, bool>,
    mut find: impl FnMut(&mut Body, Block, Value) -> Value,
) {
    let mut uses = Vec::new();
    for &block in cfg.order() {
        for &inst in &body[block].insts {
            let lists = std::iter::once(&body[inst].args)
                .chain(body[inst].edges.iter().map(|edge| &edge.args));
            for (list, values) in lists.enumerate() {
                let found = values.iter().enumerate().filter(|(_, value)| chosen[**value]);
                uses.extend(found.map(|(position, &value)| (block, inst, list, position, value)));
            }
        }
    }
    for (block, inst, list, position, value) in uses {
        let found = find(body, block, value);
        match list.checked_sub(1) {
            None => body[inst].args[position] = found,
            Some(edge) => body[inst].edges[edge].args[position] = found,
        }
    }
}
