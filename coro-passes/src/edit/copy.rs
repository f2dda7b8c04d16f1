//! Copies the reachable code of one body into another.

use coro_ir::cfg::Cfg;
use coro_ir::{
    Annotation, Block, Body, Const, Edge, EntityRef, InlineSite, InlinedCall, Inst, InstData, Loc,
    SecondaryMap, Slot, Value, ValueData, ValueDef, Values, dense_map,
};
use smallvec::SmallVec;

/// A compacted arena has one spare entry for this many. With none, the next small edit would copy the whole arena.
const ENTRIES_PER_SPARE: usize = 8;

pub(crate) struct Copier<'a> {
    from: &'a Body,
    values: SecondaryMap<Value, Option<Value>>,
    slots: SecondaryMap<Slot, Option<Slot>>,
    sites: SecondaryMap<InlineSite, Option<InlineSite>>,
    /// The call that the copy replaces, if it is an inlined one.
    call: Option<InlineSite>,
}

impl<'a> Copier<'a> {
    pub fn new(from: &'a Body, call: Option<InlineSite>) -> Self {
        let values = dense_map(from.values.len());
        Self {
            from,
            values,
            slots: SecondaryMap::new(),
            sites: dense_map(from.inlined_calls.len()),
            call,
        }
    }

    /// Has the copy use `value` where the original uses this parameter of its entry.
    pub fn bind(&mut self, param: Value, value: Value) {
        self.values[param] = Some(value);
    }

    /// Gives the new blocks, the entry first. They are the last of `into`, and its new slots are too.
    pub fn copy(mut self, cfg: &Cfg, into: &mut Body) -> Vec<Block> {
        let from = self.from;
        let first = into.blocks.len();
        let copy_of = |block| Block::new(first + cfg.position(block));
        for &block in cfg.order() {
            let copy = into.add_block();
            into[copy].name = from[block].name.clone().filter(|_| self.call.is_none());
            for &param in &from[block].params {
                self.values[param].get_or_insert_with(|| into.add_param(copy, from.ty(param)));
            }
        }
        for &block in cfg.order() {
            let mut insts = Vec::with_capacity(from[block].insts.len());
            for &inst in &from[block].insts {
                insts.push(self.inst(into, &from[inst], copy_of));
            }
            into[copy_of(block)].insts = insts;
        }
        self.copy_names_and_annotations(into);
        cfg.order().iter().map(|&block| copy_of(block)).collect()
    }

    fn inst(&mut self, into: &mut Body, data: &InstData, copy_of: impl Fn(Block) -> Block) -> Inst {
        let mut args = Values::from_slice(&data.args);
        let edge = |edge: &Edge| Edge::new(copy_of(edge.block), &edge.args);
        let mut edges: Vec<Edge> = data.edges.iter().map(edge).collect();
        for value in &mut args {
            *value = self.value(into, *value);
        }
        for value in edges.iter_mut().flat_map(|edge| &mut edge.args) {
            *value = self.value(into, *value);
        }
        let (loc, def) = (self.loc(into, data.loc), ValueDef::Result(into.insts.next_key()));
        let mut results = SmallVec::from_slice(&data.results);
        for result in &mut results {
            let copy = into.values.push(ValueData { ty: self.from.ty(*result), def });
            *result = *self.values[*result].insert(copy);
        }
        into.insts.push(InstData { op: data.op.clone(), args, results, edges, loc })
    }

    fn copy_names_and_annotations(&mut self, into: &mut Body) {
        for (&value, name) in &self.from.names {
            if let Some(copy) = self.values[value].filter(|&copy| into.as_const(copy).is_none()) {
                into.names.entry(copy).or_insert_with(|| name.clone());
            }
        }
        for note in &self.from.annotations {
            let is_kept = match self.from.as_const(note.value) {
                Some(Const::Slot(slot, _)) => self.slots[slot].is_some(),
                _ => self.values[note.value].is_some(),
            };
            if is_kept {
                let (value, loc) = (self.value(into, note.value), self.loc(into, note.loc));
                into.annotations.push(Annotation { value, loc, ..note.clone() });
            }
        }
    }

    #[inline]
    fn value(&mut self, into: &mut Body, value: Value) -> Value {
        self.values[value].unwrap_or_else(|| self.constant(into, value))
    }

    fn constant(&mut self, into: &mut Body, value: Value) -> Value {
        let constant = match self.from.as_const(value).expect("a definition comes before its uses")
        {
            Const::Slot(slot, offset) => Const::Slot(
                *self.slots[slot].get_or_insert_with(|| into.slots.push(self.from[slot].clone())),
                offset,
            ),
            other => other,
        };
        let ty = self.from.ty(value);
        let is_tagged = !self.from.annotations.is_empty() && self.from.is_distinct_constant(value);
        let copy = if is_tagged {
            into.distinct_constant(ty, constant)
        } else {
            into.constant(ty, constant)
        };
        *self.values[value].insert(copy)
    }

    fn loc(&mut self, into: &mut Body, loc: Loc) -> Loc {
        let mut chain = SmallVec::<[InlineSite; 8]>::new();
        let mut next = loc.inlined_at.expand();
        while let Some(site) = next.filter(|&site| self.sites[site].is_none()) {
            chain.push(site);
            next = self.from.inlined_calls[site].loc.inlined_at.expand();
        }
        let mut outer = next.map_or(self.call, |site| self.sites[site]);
        for site in chain.into_iter().rev() {
            let InlinedCall { callee, loc } = self.from.inlined_calls[site].clone();
            outer = Some(
                into.inlined_calls
                    .push(InlinedCall { callee, loc: Loc { inlined_at: outer.into(), ..loc } }),
            );
            self.sites[site] = outer;
        }
        Loc { inlined_at: outer.into(), ..loc }
    }
}

/// Drops whatever the arenas hold that no reachable block uses, and numbers the blocks in reverse postorder.
pub(crate) fn compact(body: &mut Body, cfg: &Cfg) {
    debug_assert!(cfg.describes(body));
    let insts = cfg.order().iter().map(|&block| body[block].insts.len()).sum();

    let with_room = |count: usize| count + count / ENTRIES_PER_SPARE;
    let mut dense = Body::with_capacity(with_room(cfg.order().len()), with_room(insts));
    dense.inlined_calls.reserve_exact(body.inlined_calls.len());
    Copier::new(body, None).copy(cfg, &mut dense);
    *body = dense;
}
