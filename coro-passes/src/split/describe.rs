//! Describes a frame's layout as plain data, for the user and for the optimiser.

use coro_ir::{Body, Module, Symbol, Type, header};

use super::crossing::{Content, Resident};
use super::layout::Layout;
use crate::analysis::coroutine::Shape;
use crate::analysis::spills::Spills;
use crate::remark::{Field, FieldKind, FrameLayout, Place};

/// Each spill is compared with each slot, so this keeps the time linear. A frame with more would stay in memory anyway.
const MAX_SLOTS: usize = 32;
/// SROA joins overlapping accesses into cells of up to this many bytes.
const WORD: i64 = 8;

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
        lasting(header::RESUME as u64, Type::Ptr.bytes(), Type::Ptr.align(), FieldKind::Resume),
        lasting(header::DESTROY as u64, Type::Ptr.bytes(), Type::Ptr.align(), FieldKind::Destroy),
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
            across: resident.across.iter().collect(),
        });
    }
    fields.sort_by_key(|field| (field.offset, std::cmp::Reverse(field.size)));
    let suspends = shape
        .suspends
        .iter()
        .map(|suspend| Place::new(name, body, body[body.terminator(suspend.block)].loc))
        .collect();
    FrameLayout {
        is_local_copy: false,
        coroutine: name.clone(),
        size: layout.size,
        align: layout.align,
        suspends,
        fields,
    }
}

/// The spilled values of a frame and of its children, in order, apart from those that share a word with a slot.
pub(super) fn spills(
    body: &Body,
    residents: &[Resident],
    layout: &Layout,
    known: &Spills,
) -> Vec<(i64, Type)> {
    let placed = || residents.iter().zip(layout.offsets.iter().map(|&offset| offset as i64));
    let slots: Vec<_> = placed()
        .filter(|(resident, _)| matches!(resident.content, Content::Slot(_)))
        .map(|(resident, offset)| offset..offset + resident.size as i64)
        .collect();
    if slots.len() > MAX_SLOTS {
        return Vec::new();
    }
    let (mut spills, mut shared_words) = (Vec::new(), rustc_hash::FxHashSet::default());
    for (resident, start) in placed() {
        // A child's spills lie in one slot, which is the child itself.
        let (own, own_slots) = match resident.content {
            Content::Value(value) => (&[(0, body.ty(value))][..], 0),
            Content::Slot(slot) => {
                (body[slot].frame.map_or(&[][..], |frame| &known.values[frame.coroutine]), 1)
            }
        };
        for &(inner, ty) in own {
            let (offset, size) = (start + inner, ty.bytes() as i64);
            let (first, last) = (offset / WORD, (offset + size - 1) / WORD);
            let overlapping = slots
                .iter()
                .filter(|slot| slot.start < (last + 1) * WORD && first * WORD < slot.end);
            if size <= WORD && overlapping.count() == own_slots {
                spills.push((offset, ty));
            } else {
                shared_words.extend([first, last]);
            }
        }
    }
    // Either all the values in a word are listed, or none is.
    spills.retain(|&(offset, _)| !shared_words.contains(&(offset / WORD)));
    spills.sort_unstable();
    spills.dedup();
    spills
}
