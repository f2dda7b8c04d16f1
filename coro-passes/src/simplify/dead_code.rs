//! Dead code elimination by mark and sweep.
//!
//! The instructions that have an effect are the roots. A worklist marks their operands, and from there the instructions
//! and edge arguments that define those, each value once. What stays unmarked has no effect and feeds none, so it goes,
//! even if it forms a cycle. A lifetime marker is no root: it stays only if its slot is used.

use coro_ir::{Body, Inst, Intrinsic, Module, Op, SecondaryMap, Slot, Value, ValueDef, dense_map};

use super::block_params;
use crate::analysis::kept_cfg::KeptCfg;
use crate::analysis::operands::is_lifetime_marker;

pub(crate) fn run(module: &Module, body: &mut Body, cfg: &KeptCfg) -> bool {
    debug_assert!(cfg.describes(body));
    let mut needed = dense_map::<Inst, bool>(body.insts.len());
    let mut position = dense_map::<Value, Option<u32>>(body.values.len());
    let mut worklist: Vec<Value> = Vec::new();
    for &block in cfg.order() {
        for (&param, index) in body[block].params.iter().zip(0..) {
            position[param] = Some(index);
        }
        for &inst in body[block].insts.iter().filter(|&&inst| has_effect(module, body, inst)) {
            needed[inst] = true;
            worklist.extend(&body[inst].args);
        }
    }

    let mut used = dense_map::<Value, bool>(body.values.len());
    let mut used_slots = SecondaryMap::<Slot, bool>::new();
    while let Some(value) = worklist.pop() {
        if std::mem::replace(&mut used[value], true) {
            continue;
        }
        match (body.values[value].def, position[value]) {
            (ValueDef::Result(inst), _) if !std::mem::replace(&mut needed[inst], true) => {
                worklist.extend(&body[inst].args)
            }
            (ValueDef::Param(block), Some(index)) => {
                worklist.extend(
                    cfg.incoming(block).iter().map(|&edge| body.edge(edge).args[index as usize]),
                );
            }
            _ if let Some((slot, _)) = body.as_slot(value) => used_slots[slot] = true,
            _ => {}
        }
    }

    let mut changed = false;
    for &block in cfg.order() {
        let mut insts = std::mem::take(&mut body[block].insts);
        let before = insts.len();
        let marks_used_slot =
            |inst: Inst| body.as_slot(body[inst].args[0]).is_some_and(|(slot, _)| used_slots[slot]);
        insts.retain(|&inst| {
            needed[inst] || (is_lifetime_marker(&body[inst]) && marks_used_slot(inst))
        });
        changed |= insts.len() != before;
        body[block].insts = insts;
    }
    for &block in &cfg.order()[1..] {
        changed |= block_params::retain(body, cfg, block, |_, param| used[param]);
    }
    prune_annotations(body, &used, &used_slots);
    changed
}

fn has_effect(module: &Module, body: &Body, inst: Inst) -> bool {
    let data = &body[inst];
    match data.op {
        Op::LandingPad(_) => true,
        // A save matters only through the suspend that takes its token.
        Op::Intrinsic(Intrinsic::CoroSave) => false,
        _ if is_lifetime_marker(data) => false,
        _ => data.is_terminator() || !module.effects(body, inst).is_removable(),
    }
}

fn prune_annotations(
    body: &mut Body,
    used: &SecondaryMap<Value, bool>,
    used_slots: &SecondaryMap<Slot, bool>,
) {
    let mut annotations = std::mem::take(&mut body.annotations);
    annotations.retain_mut(|annotation| {
        // When a `ptradd` was folded into the offsets of its loads and stores, its tags move to its base.
        while let Some(data) = body
            .defining_inst(annotation.value)
            .filter(|data| !used[annotation.value] && data.op == Op::PtrAdd)
        {
            annotation.value = body.resolve(data.args[0]);
        }
        match body.as_const(annotation.value) {
            Some(coro_ir::Const::Slot(slot, _)) => used_slots[slot],
            _ => used[annotation.value],
        }
    });
    let mut seen = rustc_hash::FxHashSet::default();
    annotations.retain(|annotation| {
        seen.insert((annotation.value, annotation.kind, annotation.tag.clone()))
    });
    body.annotations = annotations;
}
