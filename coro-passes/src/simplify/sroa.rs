//! Scalar replacement of aggregates (SROA) and mem2reg: the parts of slots that only plain loads and stores at constant
//! addresses reach become SSA values.
//!
//! **Algorithm.** Small copies are split into loads and stores, and a pointer that has only one target is replaced by
//! that constant address. The accesses of each slot are then sorted by offset, and each run that overlaps forms one
//! *cell*. One pass rewrites the loads and stores of the cells. A load that no store in its block precedes gets a
//! placeholder, which SSA construction (`coro_ir::ssa`) resolves afterwards.
//!
//! ```text
//! store i32 1, $s + 4            ; $s + 4 is one cell, of type i32
//! %x = load i32 $s + 4           ; %x is 1, and both instructions go
//! call @f($s + 8)                ; unless this captures or may touch those bytes
//! ```
//!
//! **State.** For each cell, its value at the current point of the block, and at the end of each block that assigns it.
//!
//! **Invariant.** The cell's value is what its bytes would hold. A narrower access is a shift and a mask of that value.
//!
//! **Soundness.** The pointer analysis shows that nothing but the rewritten instructions can touch the cell's bytes. Cells
//! do not overlap, except for the spills of an elided frame, each of which is read only as it was written. A
//! `lifetime.start` makes the contents undefined, and so resets the slot's cells.
//!
//! **Bound.** SSA construction takes time in the blocks where a cell is live. In a large function, `long_lived` keeps
//! that within a constant for each access, except for cells that only the entry block assigns. [`MAX_RESET_FACTOR`]
//! bounds the resets.

use coro_ir::ssa::Variable;
use coro_ir::{
    Annotation, BinaryOp, Block, Body, CastOp, Const, Inst, Intrinsic, Op, SecondaryMap, Slot,
    Type, Value, ValueData, ValueDef,
};

use super::{Context, long_lived, split_copies};
use crate::analysis::coroutine::Shape;
use crate::analysis::kept_cfg::KeptCfg;
use crate::analysis::operands::header_lookup;
use crate::analysis::pointers::Pointers;
use crate::analysis::span::Span;
use crate::analysis::walk::points;
use crate::edit::emit::{Emitter, bits_type};

/// Each `lifetime.start` resets every cell of its slot. A slot with more starts than this and more cells than this stays
/// in memory, since the resets would take quadratic time.
const MAX_RESET_FACTOR: usize = 64;

pub(crate) fn run(context: &Context, body: &mut Body, cfg: &KeptCfg) -> bool {
    debug_assert!(cfg.describes(body));
    if body.slots.is_empty() {
        return false;
    }
    let mut changed =
        split_copies::run(body) | super::frames::pass_copies_to_library(context.module, body);

    let shape = Shape::of(body, cfg, context.is_coroutine);
    let mut pointers = context.pointers(body, cfg, &shape);
    let resolved = resolvable_addresses(context, body, &pointers);
    if !resolved.is_empty() {
        for (inst, position, (slot, offset)) in resolved {
            body[inst].args[position] = body.constant(Type::Ptr, Const::Slot(slot, offset));
        }
        pointers = context.pointers(body, cfg, &shape);
        changed = true;
    }
    let mut plan = plan(context, body, &pointers);
    if long_lived::may_exist(body, plan.cells.len()) {
        leave_long_lived_cells(body, cfg, &mut plan);
    }
    if plan.accesses.values().all(Option::is_none) {
        return changed;
    }
    rewrite(context, body, cfg, plan);
    true
}

/// The operands that are dereferenced and can only point to one place in a slot.
fn resolvable_addresses(
    context: &Context,
    body: &Body,
    pointers: &Pointers,
) -> Vec<(Inst, usize, (Slot, i64))> {
    let resolvable = |inst: Inst| {
        let (position, trap) = match body[inst].op {
            Op::Load(access) => (0, access.trap),
            Op::Store(access) => (1, access.trap),
            Op::Intrinsic(Intrinsic::CoroSubfnAddr) => (0, None),
            Op::Call(_) | Op::TailCall(_) if header_lookup(body, inst).is_some() => (1, None),
            _ => return None,
        };
        let place = pointers.only_target(body[inst].args[position], trap.is_some())?;
        (!context.is_on_stack(body, place.0) && !pointers.is_guarded(inst, place.0))
            .then_some((inst, position, place))
    };
    body.live_insts().filter_map(resolvable).collect()
}

struct Cell {
    slot: Slot,
    offset: i64,
    ty: Type,
    /// Some stores write only a part of it.
    has_partial_stores: bool,
    /// Some stores write the whole cell, and may leave it poison.
    has_whole_stores: bool,
    /// What the latest partial store made of it, which is not poison.
    last_merged: Option<Value>,
    stores: Vec<(Block, Value)>,
    /// What it holds at the end of a block, for the blocks that assign it, in order.
    on_exit: Vec<(Block, Value)>,
    /// Placeholders for what it holds at the start of a block.
    on_entry: Vec<(Block, Value)>,
    current: Option<(Block, Value)>,
}

#[derive(Default)]
struct Plan {
    cells: Vec<Cell>,
    /// The cell that a load or store reaches, and the byte in it where the access starts.
    accesses: SecondaryMap<Inst, Option<(u32, u8)>>,
    cells_of: SecondaryMap<Slot, std::ops::Range<usize>>,
}

/// Partitions the accesses of each slot into the cells that can be promoted.
fn plan(context: &Context, body: &Body, pointers: &Pointers) -> Plan {
    let mut accesses: Vec<(Slot, i64, Type, Inst)> = Vec::new();
    let mut starts = SecondaryMap::<Slot, usize>::new();
    for inst in body.live_insts() {
        if let Some(slot) = started_slot(body, inst) {
            starts[slot] += 1;
        }
        let data = &body[inst];
        let (access, pointer, value) = match data.op {
            Op::Load(access) => (access, data.args[0], data.results[0]),
            Op::Store(access) => (access, data.args[1], data.args[0]),
            _ => continue,
        };
        if let Some((slot, offset)) =
            body.as_slot(pointer).filter(|&(slot, _)| access.is_plain() && !pointers.escapes(slot))
        {
            accesses.push((
                slot,
                Span::at(offset).plus(Span::at(access.offset.into())).low,
                body.ty(value),
                inst,
            ));
        }
    }
    accesses.sort_unstable();
    let mut plan = Plan::default();
    let mut rest = &accesses[..];
    while let Some(&(slot, start, first_ty, _)) = rest.first() {
        // A spill is a cell of its own. Any other cell grows over all the accesses that overlap it.
        let is_spill = context.spills.contains(body, slot, start, first_ty);
        let (mut end, mut count) = (start + 1, 0);
        for &(other, offset, ty, _) in rest {
            if other != slot || offset >= end || (is_spill && (offset, ty) != (start, first_ty)) {
                break;
            }
            end = end.max(offset + ty.bytes() as i64);
            count += 1;
        }
        let (group, later) = rest.split_at(count);
        rest = later;
        let size = (end - start) as u64;
        let stores = || group.iter().filter(|access| matches!(body[access.3].op, Op::Store(_)));
        let is_uniform = group.iter().all(|access| (access.1, access.2) == (start, first_ty));
        // Accesses of different shapes share an integer, or a pointer, as long as one register holds it.
        let ty = match size {
            _ if is_uniform => first_ty,
            8 if group.iter().any(|access| access.2 == Type::Ptr) => Type::Ptr,
            1..=8 => Type::int_with_bits(size.next_power_of_two() * 8).unwrap_or(Type::I64),
            _ => continue,
        };
        if pointers.is_touched_indirectly(slot, Span::at(start).bytes(size))
            || stores().any(|access| context.is_stack_address(body, body[access.3].args[0]))
        {
            continue;
        }
        let index = plan.cells.len();
        for &(_, offset, _, inst) in group {
            plan.accesses[inst] = Some((index as u32, (offset - start) as u8));
        }
        let earlier = &plan.cells_of[slot];
        let first = if earlier.is_empty() { index } else { earlier.start };
        plan.cells_of[slot] = first..index + 1;
        let has_partial_stores = stores().any(|access| access.2.bytes() != ty.bytes());
        let has_whole_stores = stores().any(|access| access.2.bytes() == ty.bytes());
        let (stores, on_exit, on_entry) = Default::default();
        plan.cells.push(Cell {
            slot,
            offset: start,
            ty,
            has_partial_stores,
            has_whole_stores,
            last_merged: None,
            stores,
            on_exit,
            on_entry,
            current: None,
        });
    }
    for of_slot in accesses.chunk_by(|a, b| a.0 == b.0) {
        let slot = of_slot[0].0;
        if starts[slot].min(plan.cells_of[slot].len()) > MAX_RESET_FACTOR {
            plan.cells_of[slot] = 0..0;
            for &(_, _, _, inst) in of_slot {
                plan.accesses[inst] = None;
            }
        }
    }
    plan
}

/// Takes the cells that [`long_lived`] finds out of the plan.
fn leave_long_lived_cells(body: &Body, cfg: &KeptCfg, plan: &mut Plan) {
    let mut accesses = vec![long_lived::Accesses::default(); plan.cells.len()];
    let mut stores = vec![Vec::new(); plan.cells.len()];
    for (point, inst) in points(body, cfg) {
        if let Some((cell, _)) = plan.accesses[inst] {
            let is_store = matches!(body[inst].op, Op::Store(_));
            if is_store {
                stores[cell as usize].push((point.block, body[inst].args[0]));
            }
            accesses[cell as usize].add(point.block, is_store);
        } else if let Some(slot) = started_slot(body, inst) {
            for own in &mut accesses[plan.cells_of[slot].clone()] {
                own.add(point.block, true);
            }
        }
    }
    let mut stays = long_lived::find(cfg, &accesses);
    for ((stays, stores), cell) in stays.iter_mut().zip(&stores).zip(&plan.cells) {
        // Clang's copies of the parameters are always promoted, so that other passes see what becomes of those.
        let is_set_on_entry = stores.iter().all(|&(block, _)| block == body.entry());
        // A number needs neither a register nor block parameters, however long it lives.
        let is_number = !cell.has_partial_stores
            && matches!(stores[..], [(_, only)] if body.as_bits(only).is_some() && body.ty(only) == cell.ty);
        *stays &= !is_set_on_entry && !is_number;
    }
    for access in plan.accesses.values_mut() {
        access.take_if(|&mut (cell, _)| stays[cell as usize]);
    }
}

fn started_slot(body: &Body, inst: Inst) -> Option<Slot> {
    let start = Some(&body[inst]).filter(|data| data.is(Intrinsic::LifetimeStart))?;
    Some(body.as_slot(start.args[0])?.0)
}

impl Cell {
    fn read(&mut self, body: &mut Body, block: Block) -> Value {
        if let Some((_, value)) = self.current.filter(|(home, _)| *home == block) {
            return value;
        }
        let placeholder = body.values.push(ValueData { ty: self.ty, def: ValueDef::Param(block) });
        self.on_entry.push((block, placeholder));
        self.current = Some((block, placeholder));
        placeholder
    }

    fn write(&mut self, block: Block, value: Value) {
        self.on_exit.pop_if(|(home, _)| *home == block);
        self.on_exit.push((block, value));
        self.current = Some((block, value));
    }

    /// Makes the contents undefined. A cell that is written in parts starts as zero instead, since `or` with undef would
    /// lose the part that is written.
    fn reset(&mut self, body: &mut Body, block: Block) {
        self.write(
            block,
            body.constant(
                self.ty,
                if self.has_partial_stores { Const::ZERO } else { Const::Undef },
            ),
        );
    }

    fn load(&mut self, out: &mut Emitter, block: Block, start: u8, ty: Type) -> Value {
        let whole = self.read(out.body, block);
        if ty == self.ty {
            return whole;
        }
        let bits = out.bits_of(whole);
        let bits = if start == 0 { bits } else { out.binary(BinaryOp::LShr, bits, start * 8) };
        out.read_as(bits, ty)
    }

    fn store(&mut self, out: &mut Emitter, block: Block, start: u8, mut value: Value) {
        let ty = out.body.ty(value);
        if ty != self.ty {
            let is_partial = ty.bytes() != self.ty.bytes();
            // Poison in one part must not spread to the others. Freezing before the bitcast lets the casts fold.
            if is_partial {
                value = out.value(Op::Intrinsic(Intrinsic::Freeze), &[value], ty);
            }
            let mut bits = out.bits_of(value);
            if is_partial {
                let wide = bits_type(self.ty);
                let old = self.read(out.body, block);
                let mut whole = out.bits_of(old);
                if self.has_whole_stores && self.last_merged != Some(old) {
                    whole = out.value(Op::Intrinsic(Intrinsic::Freeze), &[whole], wide);
                }
                let kept = out.binary(
                    BinaryOp::And,
                    whole,
                    !(bits_type(ty).mask() << (start * 8)) as i128,
                );
                let part = out.cast(CastOp::ZExt, bits, wide);
                let part = out.binary(BinaryOp::Shl, part, start * 8);
                bits = out.value(Op::Binary(BinaryOp::Or), &[kept, part], wide);
            }
            value = out.read_as(bits, self.ty);
            self.last_merged = is_partial.then_some(value);
        }
        self.stores.push((block, value));
        self.write(block, value);
    }
}

fn rewrite(context: &Context, body: &mut Body, cfg: &KeptCfg, mut plan: Plan) {
    for cell in &mut plan.cells {
        cell.reset(body, body.entry());
    }
    for &block in cfg.order() {
        let old = std::mem::take(&mut body[block].insts);
        let mut out = Emitter::with_capacity(body, old.len());
        for inst in old {
            let data = &out.body[inst];
            out.loc = data.loc;
            match (plan.accesses[inst], &data.op) {
                (Some((cell, start)), Op::Load(_)) => {
                    let ty = out.body.ty(data.results[0]);
                    let value = plan.cells[cell as usize].load(&mut out, block, start, ty);
                    out.stand_for(inst, value);
                }
                (Some((cell, start)), _) => {
                    let value = data.args[0];
                    plan.cells[cell as usize].store(&mut out, block, start, value);
                }
                _ => {
                    if let Some(slot) = started_slot(out.body, inst) {
                        for cell in &mut plan.cells[plan.cells_of[slot].clone()] {
                            cell.reset(out.body, block);
                        }
                    }
                    out.keep(inst);
                }
            }
        }
        body[block].insts = out.finish();
    }

    for cell in &plan.cells {
        connect(context, body, cfg, cell);
    }
    for index in 0..body.annotations.len() {
        let Some((slot, _)) = body.as_slot(body.annotations[index].value) else { continue };
        for &(_, value) in
            plan.cells[plan.cells_of[slot].clone()].iter().flat_map(|cell| &cell.stores)
        {
            body.annotations.push(Annotation { value, ..body.annotations[index].clone() });
        }
    }
    body.resolve_aliases();
}

/// Gives a cell's placeholders their values, and its values their source names.
fn connect(context: &Context, body: &mut Body, cfg: &KeptCfg, cell: &Cell) {
    // The values of a child's frame go by the child's name, so that a layout still shows whose they are.
    let name = match (body[cell.slot].frame, &body[cell.slot].name) {
        (Some(frame), _) => {
            Some(format!("{}+{}", context.module[frame.coroutine].name, cell.offset).into())
        }
        (None, Some(name)) if cell.offset != 0 => Some(format!("{name}.{}", cell.offset).into()),
        (None, name) => name.clone(),
    };
    if let Some(name) = &name {
        for &(_, value) in &cell.stores {
            let value = body.resolve(value);
            if body.as_const(value).is_none() {
                body.names.entry(value).or_insert_with(|| name.clone());
            }
        }
    }
    let mut variable = None;
    for &(block, placeholder) in &cell.on_entry {
        // The commonest case needs no search, which would cost the whole distance from the store. On a path that
        // misses the only store the cell is undef, and a number will do for that.
        if let [(home, value)] = cell.stores[..]
            && !cell.has_partial_stores
            && (body.as_bits(value).is_some()
                || (home != block && cfg.dominators(body).dominates(home, block)))
        {
            body.replace(placeholder, value);
            continue;
        }
        let variable = variable.get_or_insert_with(|| {
            let mut variable = Variable::new(cell.ty, name.clone());
            for &(block, value) in &cell.on_exit {
                variable.assign(block, value);
            }
            variable
        });
        let value = variable.on_entry(body, cfg, block);
        body.replace(placeholder, value);
    }
}
