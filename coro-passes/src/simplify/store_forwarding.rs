//! Store-to-load forwarding, with the removal of repeated loads and of stores that change nothing. GVN drives it.
//!
//! **Algorithm.** A forward analysis in one pass, which meets each block after its predecessors, back edges apart. A join
//! keeps the cells that every predecessor knows. Where their values differ it records a merge, which becomes a block
//! parameter only if a load asks for it. A loop's header drops the cells that the loop may write.
//!
//! **State.** A list of *cells*: an address, a type, and the value that memory holds there.
//!
//! **Invariant.** On every path to the current instruction, a load of a cell's address and type would give its value.
//!
//! **Soundness.** Only a plain load or store adds a cell, and every instruction drops those that alias analysis says it
//! may write. Atomics, fences and unknown calls count as writing all shared memory. Other code may run from a save or
//! suspend on, and slots move at `coro.begin`, so those drop every cell.
//!
//! **Bound.** The constants below make the work for each instruction, edge and loop constant.

use coro_ir::cfg::Cfg;
use coro_ir::{Access, Block, Body, Const, Inst, Intrinsic, Op, SecondaryMap, Type, Value, header};

use super::Context;
use crate::analysis::alias::{Address, AliasAnalysis, Region};
use crate::analysis::coroutine::Shape;
use crate::analysis::operands::looks_up_resume;
use crate::analysis::walk::{BlockSet, predecessors};

/// Each store asks alias analysis about every cell, so beyond this many the oldest is dropped.
const MAX_CELLS: usize = 48;
/// A longer loop is not searched for its writes, and counts as writing everything. Nested loops would otherwise take
/// quadratic time.
const MAX_CYCLE_INSTS: usize = 600;
/// Bounds the block parameters that forwarding one load can add.
const MAX_MERGE_DEPTH: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Value(Value),
    /// Different on the edges into some block: an index into the merges.
    Merged(usize),
}

#[derive(Clone, Copy)]
struct Cell {
    region: Region,
    ty: Type,
    content: Content,
}

/// Becomes a parameter of its block only if a load asks for it.
struct Merge {
    block: Block,
    incoming: Vec<Content>,
    depth: u32,
    param: Option<Value>,
}

pub(super) enum Forwarded {
    No,
    /// The load gives this value.
    Value(Value),
    /// The store changes nothing.
    RedundantStore,
}

pub(super) struct KnownMemory<'a> {
    context: &'a Context<'a>,
    cfg: &'a Cfg,
    aliases: AliasAnalysis<'a>,
    cells: Vec<Cell>,
    on_exit: SecondaryMap<Block, Option<Vec<Cell>>>,
    merges: Vec<Merge>,
    cycle: BlockSet,
}

impl<'a> KnownMemory<'a> {
    pub fn new(context: &'a Context<'a>, body: &Body, cfg: &'a Cfg, shape: &Shape) -> Self {
        let aliases = AliasAnalysis::new(context.module, context.pointers(body, cfg, shape));
        Self {
            context,
            cfg,
            aliases,
            cells: Vec::new(),
            on_exit: SecondaryMap::new(),
            merges: Vec::new(),
            cycle: BlockSet::default(),
        }
    }

    pub fn leave(&mut self, block: Block) {
        self.on_exit[block] = Some(std::mem::take(&mut self.cells));
    }

    pub fn enter(&mut self, body: &Body, block: Block) {
        let incoming: smallvec::SmallVec<[&Vec<Cell>; 4]> =
            predecessors(self.cfg, block).filter_map(|from| self.on_exit[from].as_ref()).collect();
        let closes_cycle = incoming.len() != self.cfg.incoming(block).len();
        let Some((&first, others)) = incoming.split_first() else { return };
        self.cells.clone_from(first);
        if !others.is_empty() {
            self.cells.retain_mut(|cell| {
                let find = |cells: &&Vec<Cell>| {
                    cells
                        .iter()
                        .find(|other| {
                            other.region.address == cell.region.address && other.ty == cell.ty
                        })
                        .map(|other| other.content)
                };
                if others.iter().all(|cells| find(cells) == Some(cell.content)) {
                    return true;
                }
                let Some(incoming) = incoming.iter().map(find).collect::<Option<Vec<Content>>>()
                else {
                    return false;
                };
                let depth_of = |content: &Content| {
                    if let Content::Merged(index) = content { self.merges[*index].depth } else { 0 }
                };
                let depth = 1 + incoming.iter().map(depth_of).max().unwrap_or(0);
                cell.content = Content::Merged(self.merges.len());
                self.merges.push(Merge { block, incoming, depth, param: None });
                !closes_cycle && depth <= MAX_MERGE_DEPTH
            });
        }
        drop(incoming);
        if closes_cycle && !self.cells.is_empty() {
            self.forget_cycle(body, block);
        }
    }

    /// Forgets what the blocks that lead back to `header` may overwrite.
    fn forget_cycle(&mut self, body: &Body, header: Block) {
        let latches = predecessors(self.cfg, header).filter(|&from| self.on_exit[from].is_none());
        self.cycle.fill(latches, |_| None);
        let (mut visited, mut insts) = (0, 0);
        while let Some(&block) = self.cycle.members().get(visited) {
            visited += 1;
            insts += body[block].insts.len();
            // Meeting a block that GVN has passed means that the cycle has a second entry.
            if insts > MAX_CYCLE_INSTS || self.on_exit[block].is_some() {
                return self.cells.clear();
            }
            if block != header {
                for from in predecessors(self.cfg, block) {
                    self.cycle.insert(from);
                }
            }
        }
        for index in 0..self.cycle.members().len() {
            for &inst in &body[self.cycle.members()[index]].insts {
                self.forget_written(body, inst);
            }
        }
    }

    fn forget_written(&mut self, body: &Body, inst: Inst) {
        if self.cells.is_empty() {
            return;
        }
        // A value kept across a suspend would only take up a second place in the frame.
        if matches!(
            body[inst].op,
            Op::Suspend { .. } | Op::Intrinsic(Intrinsic::CoroSave | Intrinsic::CoroBegin)
        ) {
            return self.cells.clear();
        }
        let written = self.aliases.written_by(body, inst);
        if !written.is_empty() {
            self.cells.retain(|cell| !self.aliases.touches(&written, &cell.region));
        }
    }

    pub fn visit(&mut self, body: &mut Body, inst: Inst) -> Forwarded {
        let copied =
            body[inst].is(Intrinsic::Memcpy).then(|| self.copied_value(body, inst)).flatten();
        let data = &body[inst];
        match data.op {
            Op::Load(access) if access.is_plain() => self.load(body, inst, access.offset.into()),
            Op::Intrinsic(Intrinsic::CoroSubfnAddr) => {
                let is_resume = looks_up_resume(body, data);
                let offset = if is_resume { header::RESUME } else { header::DESTROY };
                self.load(body, inst, offset.into())
            }
            Op::Store(access) if access.is_plain() => self.store(body, inst, access),
            Op::Intrinsic(Intrinsic::Memcpy) if let Some(value) = copied => {
                let to = body[inst].args[0];
                (body[inst].op, body[inst].args) =
                    (Op::Store(Access::default()), [value, to][..].into());
                self.store(body, inst, Access::default())
            }
            _ => {
                self.forget_written(body, inst);
                Forwarded::No
            }
        }
    }

    fn find(&self, address: Address, ty: Type) -> Option<Content> {
        self.cells
            .iter()
            .rfind(|cell| cell.region.address == address && cell.ty == ty)
            .map(|cell| cell.content)
    }

    fn remember(&mut self, region: Region, ty: Type, value: Value) {
        if self.cells.len() == MAX_CELLS {
            self.cells.remove(0);
        }
        self.cells.push(Cell { region, ty, content: Content::Value(value) });
    }

    fn load(&mut self, body: &mut Body, inst: Inst, offset: i64) -> Forwarded {
        let (address, result) = (Address::of(body, body[inst].args[0], offset), body.result(inst));
        let ty = body.ty(result);
        // A `coro.subfn.addr` folds to the resume function once its coroutine is known. A load of the same bytes must not,
        // since it gives null when the coroutine is done. So neither stands in for the other: the lookup's cell has the
        // type `Token`.
        let kind = if body[inst].is(Intrinsic::CoroSubfnAddr) { Type::Token } else { ty };
        let is_constant = |content: &Content| matches!(content, Content::Value(value) if body.as_const(*value).is_some());
        match self.find(address, kind).or_else(|| self.find(address, ty).filter(is_constant)) {
            Some(content) => Forwarded::Value(self.materialize(body, content, ty)),
            None => {
                self.remember(Region::new(body, address, Some(ty.bytes())), kind, result);
                Forwarded::No
            }
        }
    }

    fn store(&mut self, body: &Body, inst: Inst, access: Access) -> Forwarded {
        let value = body[inst].args[0];
        let (address, ty) =
            (Address::of(body, body[inst].args[1], access.offset.into()), body.ty(value));
        let changes_nothing = self.find(address, ty) == Some(Content::Value(value))
            || body.as_const(value) == Some(Const::Poison);
        if changes_nothing && access.is_silent() {
            return Forwarded::RedundantStore;
        }
        let region = Region::new(body, address, Some(ty.bytes()));
        self.cells.retain(|cell| !self.aliases.may_overlap(&region, &cell.region));
        if !self.context.is_stack_address(body, value) {
            self.remember(region, ty, value);
        }
        Forwarded::No
    }

    /// The value of a cell that is exactly the source of a `memcpy`, which can then be a store.
    fn copied_value(&mut self, body: &mut Body, inst: Inst) -> Option<Value> {
        let source = Region::behind_operand(self.context.module, body, inst, 1);
        let cell = *self
            .cells
            .iter()
            .find(|cell| cell.region == source && !matches!(cell.ty, Type::I1 | Type::Token))?;
        Some(self.materialize(body, cell.content, cell.ty))
    }

    fn materialize(&mut self, body: &mut Body, content: Content, ty: Type) -> Value {
        let index = match content {
            Content::Value(value) => return value,
            Content::Merged(index) => index,
        };
        if let Some(param) = self.merges[index].param {
            return param;
        }
        let block = self.merges[index].block;
        let passed: Vec<Value> = std::mem::take(&mut self.merges[index].incoming)
            .into_iter()
            .map(|content| self.materialize(body, content, ty))
            .collect();
        for (&edge, value) in self.cfg.incoming(block).iter().zip(passed) {
            body.edge_mut(edge).args.push(value);
        }
        *self.merges[index].param.insert(body.add_param(block, ty))
    }
}
