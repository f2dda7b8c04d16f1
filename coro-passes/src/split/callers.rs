//! Brings a function up to date with the coroutines that have been split: their frames have sizes now, and a call
//! that brings storage goes to the ramp that takes it.

use std::sync::Arc;

use coro_ir::{
    Body, CallHints, FrameFlags, Inst, Intrinsic, Module, Op, SecondaryMap, Symbol, Type,
};

use super::Parts;
use crate::analysis::operands::has_hint;
use crate::edit::{rewrite_insts, with_body};

#[derive(Default)]
pub(crate) struct Callers {
    /// The coroutines to which some call brings storage.
    bring_storage: SecondaryMap<Symbol, bool>,
    /// For those of them that are split, the ramp that takes it.
    ramps: SecondaryMap<Symbol, Option<Symbol>>,
}

fn calls_with_storage(body: &Body) -> impl Iterator<Item = (Inst, Symbol)> {
    let calls = body.live_insts().filter(|&inst| has_hint(&body[inst], CallHints::IN_STORAGE));
    calls.filter_map(|inst| Some((inst, body.direct_callee(inst)?)))
}

impl Callers {
    pub fn new(module: &Module) -> Self {
        let mut callers = Self::default();
        for (_, callee) in module.bodies().flat_map(|(_, body)| calls_with_storage(body)) {
            callers.bring_storage[callee] = true;
        }
        callers
    }

    pub fn bring_storage_to(&self, coroutine: Symbol) -> bool {
        self.bring_storage[coroutine]
    }

    pub fn learn(&mut self, parts: &Parts) {
        self.ramps[parts.ramp] = parts.in_storage;
    }

    /// Returns whether the function has changed.
    pub fn update(&self, module: &mut Module, symbol: Symbol) -> bool {
        with_body(module, symbol, |module, body| {
            size_slots(module, body) | answer_size_queries(module, body) | self.redirect_calls(body)
        }) == Some(true)
    }

    fn redirect_calls(&self, body: &mut Body) -> bool {
        let calls: Vec<(Inst, Symbol)> = calls_with_storage(body)
            .filter_map(|(inst, callee)| Some((inst, self.ramps[callee]?)))
            .collect();
        for &(inst, ramp) in &calls {
            body[inst].args[0] = body.symbol_address(ramp);
            if let Op::Call(call) = &mut body[inst].op {
                call.hints -= CallHints::IN_STORAGE | CallHints::UNLINKED;
                Arc::make_mut(&mut call.signature).params.push(Type::Ptr.into());
            }
        }
        !calls.is_empty()
    }
}

fn size_slots(module: &Module, body: &mut Body) -> bool {
    let mut changed = false;
    for slot in body.slots.values_mut() {
        if let Some(frame) = &mut slot.frame
            && let Some(info) = module.function(frame.coroutine).and_then(|function| function.frame)
            && info.size > slot.size
        {
            (slot.size, slot.align) = (info.size, info.align);
            frame.flags.set(FrameFlags::UNPLACED, frame.site.is_some());
            changed = true;
        }
    }
    changed
}

fn answer_size_queries(module: &Module, body: &mut Body) -> bool {
    let answer = |body: &Body, inst: Inst| {
        let Op::Intrinsic(query @ (Intrinsic::CoroSizeOf | Intrinsic::CoroAlignOf)) = body[inst].op
        else {
            return None;
        };
        let frame = module.function(body.as_symbol(body[inst].args[0])?)?.frame?;
        Some(if query == Intrinsic::CoroSizeOf { frame.size } else { frame.align })
    };
    if !body.live_insts().any(|inst| answer(body, inst).is_some()) {
        return false;
    }
    rewrite_insts(body, |out, inst| match answer(out.body, inst) {
        Some(bytes) => {
            let bytes = out.int(bytes);
            out.stand_for(inst, bytes);
        }
        None => out.keep(inst),
    });
    body.resolve_aliases();
    true
}
