//! Builds SSA form for variables that are assigned in several places.
//!
//! **Algorithm.** SSA construction on demand, after Braun et al. A query climbs from a block through its predecessors
//! until it meets an assignment. Each join on the way gets a block parameter, whose arguments are further queries.
//!
//! **State.** The variable's value at the end of each block that assigns it, and at the start of each block that a query
//! has passed.
//!
//! **Invariant and soundness.** On every path to a block, the value recorded for its start equals the last assignment,
//! or is undef if there is none. A join's parameter is recorded before its arguments are sought, so a query that goes
//! round a loop stops there, and each block is climbed once.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::cfg::Cfg;
use crate::dominators::Dominators;
use crate::{Block, Body, Const, Name, Type, Value, dense_map};

/// Finds the value of one variable anywhere in a body, adding block parameters where paths join.
///
/// It costs time in the blocks where the variable is live. The parameters may be redundant.
pub struct Variable {
    ty: Type,
    name: Option<Name>,
    on_exit: FxHashMap<Block, Value>,
    on_entry: FxHashMap<Block, Value>,
}

impl Variable {
    pub fn new(ty: Type, name: Option<Name>) -> Self {
        Self { ty, name, on_exit: FxHashMap::default(), on_entry: FxHashMap::default() }
    }

    /// Says what the variable holds on the edges that leave `block`. All of these come before any question.
    pub fn assign(&mut self, block: Block, value: Value) {
        self.on_exit.insert(block, value);
    }

    /// The value at the start of a reachable block; undef along paths that assign none.
    pub fn on_entry(&mut self, body: &mut Body, cfg: &Cfg, block: Block) -> Value {
        self.on_entry_with(body, cfg, block, |_, _| None)
    }

    /// The same, where `supply` may give the value at the start of a block. It is asked once for each.
    pub fn on_entry_with(
        &mut self,
        body: &mut Body,
        cfg: &Cfg,
        block: Block,
        mut supply: impl FnMut(&mut Body, Block) -> Option<Value>,
    ) -> Value {
        let mut joins = Vec::new();
        let value = self.climb(body, cfg, block, &mut supply, &mut joins);
        while let Some(join) = joins.pop() {
            for &edge in cfg.incoming(join) {
                let assigned = self.on_exit.get(&edge.from).copied();
                let passed = assigned
                    .unwrap_or_else(|| self.climb(body, cfg, edge.from, &mut supply, &mut joins));
                body.edge_mut(edge).args.push(passed);
            }
        }
        value
    }

    /// Follows lone predecessors to an assignment or a join. A join gets a parameter whose arguments come later.
    fn climb(
        &mut self,
        body: &mut Body,
        cfg: &Cfg,
        mut block: Block,
        supply: &mut impl FnMut(&mut Body, Block) -> Option<Value>,
        joins: &mut Vec<Block>,
    ) -> Value {
        let mut passed = smallvec::SmallVec::<[Block; 8]>::new();
        let value = loop {
            if let Some(&known) = self.on_entry.get(&block) {
                break known;
            }
            passed.push(block);
            if let Some(supplied) = supply(body, block) {
                break supplied;
            }
            match cfg.incoming(block) {
                [] => break body.constant(self.ty, Const::Undef),
                [only] => match self.on_exit.get(&only.from) {
                    Some(&assigned) => break assigned,
                    None => block = only.from,
                },
                _ => {
                    joins.push(block);
                    let param = body.add_param(block, self.ty);
                    body.names.extend(self.name.clone().map(|name| (param, name)));
                    break param;
                }
            }
        };
        self.on_entry.extend(passed.into_iter().map(|block| (block, value)));
        value
    }
}

/// The block from whose start, or from some point inside which, each value exists.
pub fn defining_blocks(body: &Body) -> SecondaryMap<Value, Option<Block>> {
    let mut blocks = dense_map(body.values.len());
    for (block, data) in body.blocks.iter() {
        for &param in &data.params {
            blocks[param] = Some(block);
        }
        for &inst in &data.insts {
            let inst = &body[inst];
            let home = inst.edges.first().map_or(block, |normal| normal.block);
            for &result in &inst.results {
                blocks[result] = Some(home);
            }
        }
    }
    blocks
}

/// Mends the uses that their definitions no longer dominate, after edges were added. Along a path that
/// misses the definition the value is undef. Tokens cannot be mended, and stay as they are.
pub fn repair_dominance(body: &mut Body) {
    let cfg = Cfg::new(body);
    body.remove_unreachable_blocks(&cfg);
    let dominators = Dominators::new(body, &cfg);
    let homes = defining_blocks(body);
    let mut variables = FxHashMap::<Value, Variable>::default();
    for &block in cfg.order() {
        for position in 0..body[block].insts.len() {
            let inst = body[block].insts[position];
            let is_broken = |body: &Body, value: Value| {
                body.ty(value) != Type::Token
                    && homes[value].is_some_and(|home| !dominators.dominates(home, block))
            };
            let broken: Vec<Value> =
                body[inst].uses().filter(|&value| is_broken(body, value)).collect();
            for value in broken {
                let variable = variables.entry(value).or_insert_with(|| {
                    let mut variable =
                        Variable::new(body.ty(value), body.names.get(&value).cloned());
                    if let Some(home) = homes[value] {
                        variable.assign(home, value);
                    }
                    variable
                });
                let mended = variable.on_entry(body, &cfg, block);
                for used in body[inst].uses_mut().filter(|used| **used == value) {
                    *used = mended;
                }
            }
        }
    }
}
