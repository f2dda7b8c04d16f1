//! Tells of a frame's layout as plain data, for the user and for the optimiser.

use coro_ir::{Body, Module, Symbol, header};

use super::crossing::{Content, Resident};
use super::layout::Layout;
use crate::analysis::coroutine::Shape;
use crate::analysis::spills::Spills;
use crate::remark::{Field, FieldKind, FrameLayout, Place};

/// A frame with more slots than this would stay in memory anyway.
const MAX_SLOTS: usize = 32;

pub(super) fn frame(
    module: &Module,
    coroutine: Symbol,
    body: &Body,
    shape: &Shape,
    residents: &[Resident],
    layout: &Layout,
) -> FrameLayout {
    let name = &module[coroutine].name;
    let lasting = |offset, size, align, kind| Field {
        offset,
        size,
        align,
        kind,
        name: None,
        across: (0..shape.suspends.len() as u32).collect(),
    };
    let mut fields = vec![
        lasting(header::RESUME as u64, 8, 8, FieldKind::Resume),
        lasting(header::DESTROY as u64, 8, 8, FieldKind::Destroy),
    ];
    fields.extend(shape.promise(body).map(|slot| {
        lasting(layout.promise, body[slot].size, body[slot].align, FieldKind::Promise)
    }));
    fields.extend(
        layout.state.map(|(offset, ty)| lasting(offset, ty.bytes(), ty.align(), FieldKind::State)),
    );
    for (resident, &offset) in residents.iter().zip(&layout.offsets) {
        let (kind, name) = match resident.content {
            Content::Value(value) => {
                (FieldKind::Value(body.ty(value)), body.names.get(&value).cloned())
            }
            Content::Slot(slot) => {
                let child = body[slot]
                    .frame
                    .map(|frame| FieldKind::Child(module[frame.coroutine].name.clone()));
                (child.unwrap_or(FieldKind::Slot), body[slot].name.clone())
            }
        };
        fields.push(Field {
            offset,
            size: resident.size,
            align: resident.align,
            kind,
            name,
            across: resident.across.clone(),
        });
    }
    fields.sort_by_key(|field| (field.offset, std::cmp::Reverse(field.size)));
    let suspends = shape
        .suspends
        .iter()
        .map(|suspend| Place::new(name, body, body[body.terminator(suspend.block)].loc))
        .collect();
    FrameLayout {
        coroutine: name.clone(),
        size: layout.size,
        align: layout.align,
        suspends,
        fields,
    }
}

/// The values in a frame, in order, apart from those that share bytes with a slot.
pub(super) fn spills(
    body: &Body,
    residents: &[Resident],
    layout: &Layout,
    known: &Spills,
) -> Vec<(i64, coro_ir::Type)> {
    let placed = || residents.iter().zip(layout.offsets.iter().map(|&offset| offset as i64));
    let slots: Vec<_> = placed()
        .filter(|(resident, _)| matches!(resident.content, Content::Slot(_)))
        .map(|(resident, offset)| offset..offset + resident.size as i64)
        .collect();
    if slots.len() > MAX_SLOTS {
        return Vec::new();
    }
    let (mut spills, mut shared) = (Vec::new(), Vec::new());
    for (resident, start) in placed() {
        let (own, inside) = match resident.content {
            Content::Value(value) => (vec![(0, body.ty(value))], 0),
            Content::Slot(slot) => (
                body[slot].frame.map_or(Vec::new(), |frame| known.values[frame.coroutine].clone()),
                1,
            ),
        };
        let is_clear = |&(offset, ty): &(i64, coro_ir::Type)| {
            slots
                .iter()
                .filter(|slot| {
                    slot.start < (offset + ty.bytes() as i64 + 7) / 8 * 8
                        && offset / 8 * 8 < slot.end
                })
                .count()
                == inside
        };
        own.into_iter().map(|(offset, ty)| (start + offset, ty)).for_each(|spill| {
            if is_clear(&spill) && spill.1.bytes() <= 8 {
                spills.push(spill)
            } else {
                shared.push(spill)
            }
        });
    }
    // A word is all variables or none, and a value that fills two words is none.
    let words: rustc_hash::FxHashSet<i64> = shared
        .iter()
        .flat_map(|&(offset, ty)| [offset / 8, (offset + ty.bytes() as i64 - 1) / 8])
        .collect();
    spills.retain(|&(offset, _)| !words.contains(&(offset / 8)));
    spills.sort_unstable();
    spills.dedup();
    spills
}
