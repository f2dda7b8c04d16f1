//! Puts coroutines, and the operations on handles, into the form that the other passes expect.

use coro_ir::cfg::Cfg;
use coro_ir::dominators::Dominators;
use coro_ir::{Body, Const, Edge, Inst, Intrinsic, Module, Op, Signature, Symbol, header};
use rustc_hash::FxHashMap;

use crate::analysis::coroutine::{LateCode, Shape};
use crate::analysis::operands::is_lifetime_marker;
use crate::analysis::pointers::slots_behind;
use crate::analysis::walk::points;
use crate::edit::duplicate::Duplicates;
use crate::edit::emit::Emitter;
use crate::edit::handles::{lower_handle_operations, raise_call_through_header};
use crate::edit::{cut_block, defined_functions, remove_unreachable, rewrite_insts, with_body};
use crate::simplify;

pub(crate) fn run(module: &mut Module) {
    module.remove_unreachable_symbols();
    for symbol in defined_functions(module) {
        function(module, symbol);
    }
}

fn function(module: &mut Module, symbol: Symbol) {
    let Some((signature, is_coroutine)) =
        module.function(symbol).map(|function| (function.signature.clone(), function.is_coroutine))
    else {
        return;
    };
    with_body(module, symbol, |_, body| {
        body.remove_unreachable_blocks(&Cfg::new(body));
        lower_handle_operations(body);
        for inst in body.live_insts().collect::<Vec<_>>() {
            raise_call_through_header(body, inst);
        }
        if is_coroutine {
            copy_by_value_params(body, &signature);
            close_final_suspends(body);
            separate_suspended_path(body);
        }
    });
    if is_coroutine {
        simplify::apply(module, symbol, |context, body| {
            let mut cfg = remove_unreachable(body);
            simplify::control_flow::run(context.module, body, &mut cfg);
            keep_late_slots_outside(body, &cfg);
            simplify::tidy(context, body);
            address_promise_by_handle(body);
        });
    }
}

/// Copies each `byval` argument into a slot, since the caller's copy is gone by the first resume.
fn copy_by_value_params(body: &mut Body, signature: &Signature) {
    let entry = body.entry();
    for (position, param) in signature
        .params
        .iter()
        .enumerate()
        .filter(|(_, param)| matches!(param.abi, coro_ir::Abi::ByValue { .. }))
    {
        let old = body[entry].params[position];
        let fresh = body.values.push(body.values[old]);
        body[entry].params[position] = fresh;
        let mut out = Emitter::at_entry(body);
        let copy = out.own_copy(param.abi, fresh);
        out.insert_at_entry();
        body.replace(old, copy);
        body.resolve_aliases();
    }
}

/// A final suspend is never resumed, so its resume edge is made to lead to `unreachable`.
fn close_final_suspends(body: &mut Body) {
    for block in body.live_blocks().collect::<Vec<_>>() {
        if body[body.terminator(block)].op == (Op::Suspend { is_final: true }) {
            let never = body.add_block();
            body.terminate(
                never,
                Op::Unreachable,
                &[],
                Vec::new(),
                body[body.terminator(block)].loc,
            );
            body.edges_mut(block)[Edge::RESUME] = never.into();
        }
    }
}

/// Gives the suspended edges their own copy of the code that they lead to. Clang lets them join the path that
/// frees the frame, and tells the two apart again by a flag.
fn separate_suspended_path(body: &mut Body) {
    let shape = Shape::new(body, &Cfg::new(body));
    let mut duplicates = Duplicates::default();
    let path = shape.suspended_path(body);
    let copies: FxHashMap<_, _> =
        path.members().iter().map(|&block| (block, duplicates.duplicate(body, block))).collect();
    for &copy in copies.values() {
        // An activation that has suspended cannot suspend again.
        let suspends = |&inst: &Inst| {
            matches!(body[inst].op, Op::Suspend { .. } | Op::Intrinsic(Intrinsic::CoroSave))
        };
        if let Some(index) = body[copy].insts.iter().position(suspends) {
            cut_block(body, copy, index, Op::Unreachable);
        }
        for edge in body.edges_mut(copy) {
            edge.block = copies[&edge.block];
        }
    }
    for suspend in &shape.suspends {
        let edge = &mut body.edges_mut(suspend.block)[Edge::SUSPENDED];
        edge.block = copies[&edge.block];
    }
    duplicates.finish(body);
}

/// A slot that is used once the frame may be gone cannot be in the frame.
fn keep_late_slots_outside(body: &mut Body, cfg: &Cfg) {
    let late = LateCode::new(body, cfg);
    let operands = points(body, cfg)
        .filter(|&(point, inst)| late.contains(point) && !is_lifetime_marker(&body[inst]))
        .flat_map(|(_, inst)| touched_pointers(body, inst))
        .copied();
    let promise = Shape::new(body, cfg).promise(body);
    for slot in slots_behind(body, operands).into_iter().filter(|&slot| Some(slot) != promise) {
        body[slot].outside_frame |= body[slot].frame.is_none();
    }
}

/// The operands that an instruction may dereference. Returning or storing an address does not touch what it points to.
fn touched_pointers(body: &Body, inst: Inst) -> &[coro_ir::Value] {
    match body[inst].op {
        Op::Store(_) => &body[inst].args[1..],
        Op::Load(_) | Op::Call(_) | Op::Intrinsic(_) | Op::AtomicRmw(..) | Op::CmpXchg(_) => {
            &body[inst].args
        }
        _ => &[],
    }
}

/// Replaces the promise's slot with an offset from the handle. Other code reaches the promise that way, and alias
/// analysis would otherwise take the two for different objects.
fn address_promise_by_handle(body: &mut Body) {
    let cfg = Cfg::new(body);
    let shape = Shape::new(body, &cfg);
    let (Some((_, begin_inst)), Some(promise)) = (shape.begin, shape.promise(body)) else { return };
    let dominators = Dominators::new(body, &cfg);
    let is_promise =
        |body: &Body, value| body.as_slot(value).is_some_and(|(slot, _)| slot == promise);
    let is_use = |body: &Body, inst: Inst| {
        !body[inst].is(Intrinsic::CoroId)
            && !is_lifetime_marker(&body[inst])
            && body[inst].uses().any(|value| is_promise(body, value))
    };
    // A promise that is used before the frame exists stays a slot, which split copies into the frame.
    if points(body, &cfg)
        .any(|(point, inst)| !shape.has_begun(&dominators, point) && is_use(body, inst))
    {
        return;
    }
    let (handle, start) =
        (body.result(begin_inst), header::promise_offset(body[promise].align) as i64);
    rewrite_insts(body, |out, inst| {
        if is_use(out.body, inst) {
            let mut data = out.body[inst].clone();
            for value in data.uses_mut() {
                if let Some(Const::Slot(_, offset)) =
                    out.body.as_const(*value).filter(|_| is_promise(out.body, *value))
                {
                    *value = out.offset(handle, start.wrapping_add(offset));
                }
            }
            out.body[inst] = data;
        } else if is_lifetime_marker(&out.body[inst])
            && is_promise(out.body, out.body[inst].args[0])
        {
            return;
        }
        out.keep(inst);
    });
}
