//! Tells of a frame's layout as plain data.

use coro_ir::{Body, Module, Symbol, header};

use super::crossing::{Content, Resident};
use super::layout::Layout;
use crate::analysis::coroutine::Shape;
use crate::remark::{Field, FieldKind, FrameLayout, Place};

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
