//! Prepares for SROA: turns a small `memcpy` or `memset` of a slot into loads and stores, of the types that the slot is
//! accessed with elsewhere. All the loads come before the stores, so a `memmove` is right too.

use std::collections::BTreeMap;

use coro_ir::{Body, Const, Inst, Intrinsic, Op, SecondaryMap, Slot, SlotData, Type, Value};

use crate::analysis::alias::{Address, Base};
use crate::edit::rewrite_insts;

/// Bounds the loads and stores that one copy becomes.
const MAX_BYTES: u128 = 96;
/// A slot that is only copied takes its fields from the other side. Each round carries them along the copies once in
/// each direction, and a fixed number keeps the time linear.
const SHAPE_ROUNDS: usize = 2;
/// A copy of this size is at best one load and one store anyway.
const REGISTER_BYTES: i64 = 8;

struct Copy {
    inst: Inst,
    size: i64,
    /// The operands that are slots.
    slots: smallvec::SmallVec<[(Slot, i64); 2]>,
}

/// The type that each offset of a slot is accessed with.
type Shapes = BTreeMap<(Slot, i64), Type>;

fn as_copy(body: &Body, inst: Inst) -> Option<Copy> {
    let data = &body[inst];
    match data.op {
        Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::Memmove) => {}
        Op::Intrinsic(Intrinsic::Memset) => _ = body.as_bits(data.args[1])?,
        _ => return None,
    }
    let size = body.as_bits(data.args[2]).filter(|&size| size <= MAX_BYTES)? as i64;
    let slots = data.args[..2].iter().filter_map(|&value| body.as_slot(value));
    let slots = slots
        .filter(|&(slot, offset)| {
            u64::try_from(offset).is_ok_and(|offset| offset <= body[slot].size)
        })
        .collect();
    Some(Copy { inst, size, slots })
}

pub(super) fn run(body: &mut Body) -> bool {
    let mut copies: Vec<Copy> = body.live_insts().filter_map(|inst| as_copy(body, inst)).collect();
    // A frame points into itself, so a copy through any pointer may be one of its fields.
    let is_frame = |slot: &SlotData| slot.frame.is_some() && slot.size > 0;
    let has_frames = body.slots.values().any(is_frame);
    copies.retain(|copy| !copy.slots.is_empty() || (has_frames && copy.size == REGISTER_BYTES));
    if copies.is_empty() {
        return false;
    }
    let mut shapes = Shapes::new();
    let mut is_passed_to_call = SecondaryMap::<Slot, bool>::new();
    for inst in body.live_insts() {
        if let Some((Address { base: Base::Slot(slot), offset }, ty)) =
            Address::accessed_by(body, inst)
        {
            shapes.entry((slot, offset)).or_insert(ty);
        } else if matches!(body[inst].op, Op::Call(_)) {
            for (slot, _) in body[inst].args.iter().filter_map(|&value| body.as_slot(value)) {
                is_passed_to_call[slot] = true;
            }
        }
    }
    // Unless one side can then leave memory, a single copy is the shorter form.
    // A frame may do so although it is passed to a resume, which devirtualisation can inline.
    let may_leave = |&(slot, _): &(Slot, i64)| !is_passed_to_call[slot] || is_frame(&body[slot]);
    copies.retain(|copy| copy.size <= REGISTER_BYTES || copy.slots.iter().any(may_leave));
    for _ in 0..SHAPE_ROUNDS {
        for copy in copies.iter().chain(copies.iter().rev()).filter(|copy| copy.slots.len() == 2) {
            for (start, ty) in known_pieces(&shapes, copy) {
                for &(slot, offset) in &copy.slots {
                    shapes.entry((slot, offset + start)).or_insert(ty);
                }
            }
        }
    }
    let plans: rustc_hash::FxHashMap<Inst, _> =
        copies.iter().map(|copy| (copy.inst, pieces(&shapes, copy))).collect();
    rewrite_insts(body, |out, inst| {
        let Some(pieces) = plans.get(&inst) else { return out.keep(inst) };
        let (to, from) = (out.body[inst].args[0], out.body[inst].args[1]);
        let fill = out.body[inst].is(Intrinsic::Memset).then(|| out.body.as_bits(from)).flatten();
        let piece = |&(start, ty): &(i64, Type)| match fill {
            Some(byte) => out.body.constant(ty, Const::Bits(u128::from_le_bytes([byte as u8; 16]))),
            None => out.load(ty, from, start),
        };
        let values: Vec<Value> = pieces.iter().map(piece).collect();
        for (&(start, _), value) in pieces.iter().zip(values) {
            out.store(value, to, start);
        }
    });
    !copies.is_empty()
}

/// The parts of a copy that either slot is accessed in, by their offsets in the copy. They do not overlap.
fn known_pieces(shapes: &Shapes, copy: &Copy) -> Vec<(i64, Type)> {
    let inside = |&(slot, offset): &(Slot, i64)| {
        shapes
            .range((slot, offset)..(slot, offset + copy.size))
            .map(move |(&(_, start), &ty)| (start - offset, ty))
    };
    // An `i1` is copied as an `i8`, since a copy keeps all eight bits of a byte.
    let mut found: Vec<_> = copy
        .slots
        .iter()
        .flat_map(inside)
        .map(|(start, ty)| (start, if ty == Type::I1 { Type::I8 } else { ty }))
        .collect();
    found.sort_by_key(|&(start, ty)| (start, ty != Type::Ptr));
    let mut free = 0;
    found.retain(|&(start, ty)| {
        let end = start + ty.bytes() as i64;
        let fits = start >= free && end <= copy.size && ty != Type::F80;
        free = if fits { end } else { free };
        fits
    });
    found
}

/// The known pieces, with the gaps between them filled.
fn pieces(shapes: &Shapes, copy: &Copy) -> Vec<(i64, Type)> {
    let mut all = Vec::new();
    let mut done = 0;
    for (start, ty) in known_pieces(shapes, copy).into_iter().chain([(copy.size, Type::Token)]) {
        while done < start {
            // Eight unknown bytes travel as a pointer, so that a handle among them stays one.
            let fits =
                |ty: &Type| done % ty.bytes() as i64 == 0 && done + ty.bytes() as i64 <= start;
            let filler =
                [Type::Ptr, Type::I32, Type::I16].into_iter().find(fits).unwrap_or(Type::I8);
            all.push((done, filler));
            done += filler.bytes() as i64;
        }
        all.extend((ty != Type::Token).then_some((start, ty)));
        done += ty.bytes() as i64;
    }
    all
}
