//! What an instruction may do with the pointers that it is given.

use coro_ir::{
    Abi, Body, CallHints, Convention, Effects, FrameInfo, Guarantees, Inst, InstData, Intrinsic,
    Linkage, Module, Op, Slot, Symbol, Type, header,
};

use super::library;
use super::span::Span;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PointerUse {
    pub reads: bool,
    pub writes: bool,
    /// A copy may end up anywhere.
    pub captures: bool,
    /// The result points into the same object.
    pub forwards: bool,
}

impl PointerUse {
    const NONE: Self = Self { reads: false, writes: false, captures: false, forwards: false };
    const ANY: Self = Self { reads: true, writes: true, captures: true, forwards: false };
}

/// How the instruction uses its operand at `position`, if that is a pointer.
pub(crate) fn pointer_use(module: &Module, body: &Body, inst: Inst, position: usize) -> PointerUse {
    let data = &body[inst];
    let none = PointerUse::NONE;
    match (&data.op, position) {
        (Op::PtrAdd | Op::Select | Op::Annotate(..), _) => PointerUse { forwards: true, ..none },
        (Op::ICmp(_), _) => none,
        (Op::Load(access), _) => PointerUse { reads: true, captures: access.volatile, ..none },
        (Op::Store(access), 1) => PointerUse { writes: true, captures: access.volatile, ..none },
        (Op::AtomicRmw(..) | Op::CmpXchg(_), 0) => PointerUse { reads: true, writes: true, ..none },
        (Op::Intrinsic(intrinsic), _) => {
            let info = intrinsic.info();
            let operand = info.params[position];
            if info.effects.contains(Effects::PURE) {
                PointerUse {
                    forwards: data.results.iter().any(|&result| body.ty(result) == Type::Ptr),
                    ..none
                }
            } else if operand.is_nocapture() {
                PointerUse { reads: operand.is_read(), writes: operand.is_written(), ..none }
            } else {
                PointerUse::ANY
            }
        }
        (Op::Call(_), 0) => none,
        (Op::Call(call), _) => {
            let Some(param) = call.signature.params.get(position - 1) else {
                return PointerUse::ANY;
            };
            if matches!(param.abi, Abi::ByValue { .. }) {
                return PointerUse { reads: true, ..none };
            }
            let callee = body.direct_callee(inst).and_then(|callee| module.function(callee));
            let declared = callee.and_then(|callee| callee.signature.params.get(position - 1));
            let guarantees = declared
                .map_or(Guarantees::empty(), |param| param.attributes.guarantees)
                | param.attributes.guarantees;
            let effects = module.effects(body, inst);
            PointerUse {
                reads: effects.may_read(),
                writes: effects.may_write() && !guarantees.contains(Guarantees::READ_ONLY),
                captures: !guarantees.contains(Guarantees::NO_CAPTURE),
                forwards: false,
            }
        }
        _ => PointerUse::ANY,
    }
}

/// Whether some of the function's code is missing behind an `unsupported`, so that the rest proves nothing.
pub(crate) fn is_cut_short(body: &Body) -> bool {
    body.live_blocks().any(|block| matches!(body[body.terminator(block)].op, Op::Unsupported(_)))
}

pub(crate) fn is_lifetime_marker(data: &InstData) -> bool {
    matches!(data.op, Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd))
}

/// Whether this is a tail call that passes one handle. Any other is a call and a return to the proofs.
pub(crate) fn is_transfer(data: &InstData) -> bool {
    matches!(&data.op, Op::TailCall(signature) if signature.convention == Convention::Tail)
}

pub(crate) fn has_hint(data: &InstData, hint: CallHints) -> bool {
    matches!(&data.op, Op::Call(call) if call.hints.contains(hint))
}

/// The `coro.subfn.addr` that gives a call its callee, if the call passes just that handle.
pub(crate) fn header_lookup(body: &Body, call: Inst) -> Option<&InstData> {
    let [callee, handle] = body[call].args[..] else { return None };
    let lookup = body.defining_inst(callee)?;
    (lookup.is(Intrinsic::CoroSubfnAddr) && lookup.args[0] == handle).then_some(lookup)
}

/// Whether a `coro.subfn.addr` asks for the resume function, and not for the destroy function.
pub(crate) fn looks_up_resume(body: &Body, lookup: &InstData) -> bool {
    body.as_bits(lookup.args[1]) == Some(0)
}

/// How many bytes an instruction touches behind its operand at `position`, if that is fixed.
pub(crate) fn touched_size(
    module: &Module,
    body: &Body,
    inst: Inst,
    position: usize,
) -> Option<u64> {
    let data = &body[inst];
    match &data.op {
        Op::Load(_) | Op::AtomicRmw(..) | Op::CmpXchg(_) => Some(body.ty(data.results[0]).bytes()),
        Op::Store(_) => Some(body.ty(data.args[0]).bytes()),
        Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset) => {
            body.as_bits(data.args[2]).map(|size| size as u64)
        }
        Op::Intrinsic(Intrinsic::CoroSubfnAddr) => Some(header::SIZE),
        Op::Call(call) => match call.signature.params.get(position.checked_sub(1)?)?.abi {
            Abi::ByValue { size, .. } => Some(size),
            _ if library::compares_bytes(module, body.direct_callee(inst)?) => {
                body.as_bits(*data.args.get(3)?).map(|size| size as u64)
            }
            _ => library::pointee_size(module, body.direct_callee(inst)?),
        },
        _ => None,
    }
}

/// The same bytes, counted from the operand.
pub(crate) fn touched_bytes(module: &Module, body: &Body, inst: Inst, position: usize) -> Span {
    let start = match body[inst].op {
        Op::Load(access) | Op::Store(access) => access.offset,
        _ => 0,
    };
    let size = touched_size(module, body, inst, position);
    size.map_or(Span::ANY, |size| Span::at(start.into()).bytes(size))
}

/// The function that a call names, if it has a body that can be trusted and takes what the call passes.
pub(crate) fn known_callee(module: &Module, body: &Body, inst: Inst) -> Option<Symbol> {
    body.direct_callee(inst).filter(|&callee| can_enter(module, callee, &body[inst]))
}

/// Whether an internal copy of the function would behave as it does.
pub(crate) fn can_copy(module: &Module, symbol: Symbol) -> bool {
    // An internal member of a COMDAT group may be discarded with the group, and the copy is not in it.
    let mut names_group_member = false;
    module.for_each_reference(symbol, |to| {
        names_group_member |=
            module[to].linkage == Linkage::Internal && module[to].comdat.is_some();
    });
    let signature = module.function(symbol).map(|function| &function.signature);
    signature.is_some_and(|signature| {
        signature.fixed.is_none() && signature.convention != Convention::Tail
    }) && module.trusted_body(symbol).is_some()
        && module[symbol].linkage != Linkage::AvailableExternally
        && !names_group_member
}

/// Whether the function's frame ends here, once each exception has a landing pad.
pub(crate) fn ends_every_slot(op: &Op, is_coroutine: bool) -> bool {
    match op {
        Op::Intrinsic(Intrinsic::CoroFree) => true,
        Op::Return | Op::Rethrow | Op::TailCall(_) => !is_coroutine,
        _ => false,
    }
}

pub(crate) fn can_enter(module: &Module, callee: Symbol, call: &InstData) -> bool {
    let Some(function) = module.function(callee).filter(|_| module.trusted_body(callee).is_some())
    else {
        return false;
    };
    match &call.op {
        Op::Call(call) => {
            // A call that passes nothing for a `...` is like any other, and libstdc++ visits variants
            // through one. But no frame's storage can be passed after it.
            let makes_frame = function.is_coroutine || function.frame.is_some();
            (function.signature.fixed.is_none() || !makes_frame)
                && call.signature.passes_like(&function.signature)
        }
        _ => is_transfer(call) && function.signature.convention == Convention::Tail,
    }
}

/// Whether an exception from this instruction can leave the function without running any of its code.
pub(crate) fn can_bypass_handler(body: &Body, data: &InstData) -> bool {
    let pad = data
        .has_handler()
        .then(|| &body[body[data.edges[coro_ir::Edge::UNWIND].block].insts[0]].op);
    !matches!(pad, Some(Op::LandingPad(pad)) if pad.cleanup || catches_all(pad))
}

pub(crate) fn catches_all(pad: &coro_ir::LandingPad) -> bool {
    pad.clauses.iter().any(|clause| match clause {
        coro_ir::Clause::Catch(caught) => caught.is_none(),
        coro_ir::Clause::Filter(allowed) => allowed.is_empty(),
    })
}

/// The frame that fills a slot, once its coroutine is split.
pub(crate) fn frame_in(module: &Module, body: &Body, slot: Slot) -> Option<FrameInfo> {
    module.function(body[slot].frame?.coroutine)?.frame
}
