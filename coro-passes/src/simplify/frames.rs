//! Two rewrites that let SROA promote all of an elided frame, once the code that runs it has been inlined.

use coro_ir::{Body, Module, SlotData, Symbol, Type, Value, header};

use crate::analysis::library;
use crate::edit::emit::Emitter;
use crate::edit::rewrite_insts;

/// Where a resume or destroy of a frame in a slot is inlined, stores two values that the frame must hold already: the
/// resume function, if it is being resumed, and that it is not on the heap. Store-to-load forwarding then folds the
/// tests of whether it is done and whether it has to be freed.
pub(super) fn store_known_fields(
    context: &super::Context,
    out: &mut Emitter,
    callee: Symbol,
    frame: Value,
) {
    let known =
        out.body.as_slot(frame).and(super::fold::coroutine_of(context.module, out.body, frame));
    let Some((coroutine, info)) =
        known.filter(|(_, info)| [info.resume, info.destroy].contains(&callee))
    else {
        return;
    };
    if callee == info.resume {
        let resume = out.body.symbol_address(callee);
        out.store(resume, frame, header::RESUME.into());
    }
    if let Some(offset) = context.spills.on_heap[coroutine] {
        let no = out.body.int(Type::I1, 0);
        out.store(no, frame, offset);
    }
}

/// Where a library function touches one pointer in a frame and captures nothing, passes it a copy in a slot of its own,
/// and copies the result back. Otherwise the `exception_ptr` in a promise would stay in memory, and could not be seen
/// to be null.
pub(super) fn pass_copies_to_library(module: &Module, body: &mut Body) -> bool {
    let field_passed = |body: &Body, inst| {
        let callee = body
            .direct_callee(inst)
            .filter(|_| body[inst].args.len() == 2 && !body[inst].is_terminator())?;
        let pointer = body[inst].args[1];
        let is_in_frame = body[body.as_slot(pointer)?.0].frame.is_some();
        (is_in_frame && library::pointee_size(module, callee) == Some(Type::Ptr.bytes()))
            .then_some(pointer)
    };
    if body.slots.values().all(|slot| slot.frame.is_none())
        || !body.live_insts().any(|inst| field_passed(body, inst).is_some())
    {
        return false;
    }
    rewrite_insts(body, |out, inst| {
        let Some(pointer) = field_passed(out.body, inst) else { return out.keep(inst) };
        let slot = out.body.slots.push(SlotData {
            outside_frame: true,
            ..SlotData::new(Type::Ptr.bytes(), Type::Ptr.align())
        });
        let copy = out.body.slot_address(slot);
        let before = out.load(Type::Ptr, pointer, 0);
        out.store(before, copy, 0);
        out.body[inst].args[1] = copy;
        out.keep(inst);
        let after = out.load(Type::Ptr, copy, 0);
        out.store(after, pointer, 0);
    });
    true
}
