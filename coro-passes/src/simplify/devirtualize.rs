//! Guarded devirtualisation: inlines a resume whose handle may be one of a few frames in this function's slots.
//!
//! A resume through a handle that is loaded from memory lets the frame escape, and then nothing says what the handle is.
//! This circular dependence arises for a generator that stores its own handle, and for tasks that transfer to one another.
//!
//! **Algorithm.** The pointer analysis is run as if resumes touched nothing, which gives each resume its *candidates*: the
//! frames that it may be given and that do not otherwise escape. Each candidate's resume function is inlined once, behind
//! a test of the handle. A transfer at the end of that code gets the same tests, and so jumps to the next copy. A cycle of
//! transfers becomes a loop.
//!
//! ```text
//!                                  branch %h == $a, run_a, other
//! %f = coro.subfn.addr %h, 0  ─►   run_a: the code of @a.resume($a), whose transfers may jump to run_a
//! call %f(%h)                      other: %f = coro.subfn.addr %h, 0; call %f(%h)
//! ```
//!
//! The pointer analysis knows that no candidate reaches the call that is left, so SROA can then promote the frames, and
//! the tests mostly fold.
//!
//! **State.** The list of resumes with their candidates, all found before the first is rewritten.
//!
//! **Invariant and soundness.** The candidates are only a guess, and each test decides at run time. A candidate's slot is
//! kept alive wherever it is tested, so no other frame has its address, and the handle's resume function is the inlined one.
//!
//! **Bound.** One run takes at most [`MAX_RESUMES`] resumes, each with a linear search for each of at most
//! [`MAX_CANDIDATES`] frames. The inliner's budget pays for every copy.

use coro_ir::cfg::Cfg;
use coro_ir::{
    Block, Body, CallHints, EntityRef, Inst, IntCond, Intrinsic, Op, Slot, Symbol, Type, Value,
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::inline_policy::{GrowthBudget, Inliner, is_inside_copy_of};
use super::{Context, inline};
use crate::analysis::coroutine::{LateCode, Shape};
use crate::analysis::guards::{MAX_GUARDS as MAX_CANDIDATES, resumed_handle};
use crate::analysis::operands::{
    frame_in, has_hint, header_lookup, is_lifetime_marker, looks_up_resume,
};
use crate::analysis::pointers::Pointers;
use crate::analysis::walk::{BlockSet, Point, points, predecessors};
use crate::edit::emit::Emitter;

/// Each resume costs a search of the function, so this keeps the time linear.
const MAX_RESUMES: usize = 16;

#[derive(Clone, Copy)]
struct Candidate {
    slot: Slot,
    resume: Symbol,
}

type Candidates = SmallVec<[Candidate; MAX_CANDIDATES]>;

pub(super) fn run(
    context: &Context,
    body: &mut Body,
    cfg: &Cfg,
    inliner: &Inliner,
    budget: &mut GrowthBudget,
) -> bool {
    let frames = frames_in_slots(context, body, inliner);
    if frames.is_empty() {
        return false;
    }
    let is_resume = |&(_, inst): &(Point, Inst)| {
        resumed_handle(context.module, body, inst).is_some()
            && matches!(body[inst].op, Op::Call(_))
            && body[inst].results.is_empty()
            && !has_hint(&body[inst], CallHints::NO_INLINE)
    };
    let resumes: Vec<(Point, Inst)> = points(body, cfg).filter(is_resume).collect();
    if resumes.is_empty() || resumes.len() > MAX_RESUMES {
        return false;
    }
    let shape = Shape::of(body, cfg, context.is_coroutine);
    let pointers = Pointers::ignoring_resumes(context.module, body, cfg, &shape, context.spills);
    // A coroutine's slots are in its frame, so they keep their addresses only for as long as that lasts.
    let late = context.is_coroutine.then(|| LateCode::new(body, cfg));
    let may_lack_frame = |point: Point| {
        shape.has_exposed_code(point.block) || late.as_ref().is_some_and(|it| it.contains(point))
    };
    let (mut chosen, mut dropped_ends) = (Vec::new(), FxHashSet::default());
    for (point, call) in resumes {
        let is_candidate = |frame: &Candidate| {
            !pointers.escapes(frame.slot)
                && !pointers.is_guarded(call, frame.slot)
                && may_run(context, body, &pointers, call, frame)
        };
        let mut candidates: Candidates = frames.iter().copied().filter(is_candidate).collect();
        if candidates.len() > MAX_CANDIDATES || may_lack_frame(point) {
            continue;
        }
        let mut ends = Vec::new();
        candidates.retain(|frame| {
            early_ends(body, cfg, frame.slot, point).map(|own| ends.extend(own)).is_some()
        });
        let is_worth_it = start_of_resume(body, point).is_some()
            && candidates.iter().any(|frame| is_given(body, &pointers, call, frame.slot));
        if is_worth_it && candidates.iter().all(|frame| inliner.pay_for(frame.resume, budget)) {
            chosen.push((point, candidates));
            dropped_ends.extend(ends);
        }
    }
    if chosen.is_empty() {
        return false;
    }
    // The last goes first, so that the points of the others stay right.
    for (point, candidates) in chosen.iter().rev() {
        dispatch(context, body, *point, candidates);
    }
    for block in body.blocks.values_mut() {
        block.insts.retain(|inst| !dropped_ends.contains(inst));
    }
    body.resolve_aliases();
    true
}

/// The slots that hold a frame whose resume function can be inlined.
fn frames_in_slots(context: &Context, body: &Body, inliner: &Inliner) -> Vec<Candidate> {
    let candidate = |slot: Slot| {
        let resume = frame_in(context.module, body, slot)?.resume;
        (!context.is_on_stack(body, slot)
            && inliner.inlines_with_frame(resume)
            && !names_other_frames(context.module.body(resume)?))
        .then_some(Candidate { slot, resume })
    };
    body.slots.keys().filter_map(candidate).collect()
}

/// Whether a resume function works with frames besides its own. It is then likely to put their handles where its own was.
fn names_other_frames(resume: &Body) -> bool {
    let own = resume[resume.entry()].params[0];
    resume
        .live_insts()
        .any(|inst| resume[inst].is(Intrinsic::CoroFrame) && resume[inst].args[0] != own)
}

fn is_given(body: &Body, pointers: &Pointers, call: Inst, slot: Slot) -> bool {
    pointers.may_be_start_of(body, body[call].args[1], slot)
}

/// Whether the call may resume the frame, or is likely to get there by transfers since it came from there.
fn may_run(
    context: &Context,
    body: &Body,
    pointers: &Pointers,
    call: Inst,
    frame: &Candidate,
) -> bool {
    let is_inside = |resume| is_inside_copy_of(context.module, body, call, resume);
    match body.direct_callee(call) {
        // The inliner has declined this direct call. That is overridden only if the call closes a cycle of transfers.
        Some(callee) => is_inside(callee) && is_inside(frame.resume),
        None => is_given(body, pointers, call, frame.slot),
    }
}

/// The `lifetime.end`s that must go for the slot to be alive at the point. None if some path has not even started it.
/// Elision also ends a slot on the edges that it has shown never to be taken, and those may lead here.
fn early_ends(body: &Body, cfg: &Cfg, slot: Slot, point: Point) -> Option<Vec<Inst>> {
    let mut ends = Vec::new();
    let mut finds_start = |insts: &[Inst]| {
        for &inst in insts.iter().rev().filter(|&&inst| is_lifetime_marker(&body[inst])) {
            match body.as_slot(body[inst].args[0]) {
                Some((own, _)) if own == slot && body[inst].is(Intrinsic::LifetimeStart) => {
                    return true;
                }
                Some((own, _)) if own == slot => ends.push(inst),
                _ => {}
            }
        }
        false
    };
    let mut misses_start = false;
    if !finds_start(&body[point.block].insts[..point.index]) {
        misses_start = point.block == body.entry();
        BlockSet::reached(predecessors(cfg, point.block), |block| {
            let is_started = finds_start(&body[block].insts);
            misses_start |= !is_started && block == body.entry();
            predecessors(cfg, block).filter(move |_| !is_started)
        });
    }
    (!misses_start).then_some(ends)
}

/// Where the tests go: before a direct call, or before the lookup that stands right in front of an indirect one.
fn start_of_resume(body: &Body, call: Point) -> Option<usize> {
    let insts = &body[call.block].insts;
    if body.direct_callee(insts[call.index]).is_some() {
        return Some(call.index);
    }
    let (lookup, start) = (header_lookup(body, insts[call.index])?, call.index.checked_sub(1)?);
    (*lookup == body[insts[start]] && looks_up_resume(body, lookup)).then_some(start)
}

/// Inlines each candidate's resume function beside the call, and sends the call and their transfers there.
fn dispatch(context: &Context, body: &mut Body, point: Point, candidates: &[Candidate]) {
    let call = body[point.block].insts[point.index];
    let after = inline::continuation(body, point);
    let original = body[call].clone();
    let first_new_block = body.blocks.len();
    let (mut copies, mut transfers) = (Vec::new(), Vec::new());
    for &candidate in candidates {
        let (block, target) =
            (body.add_block(), (candidate.resume, body.slot_address(candidate.slot)));
        transfers.extend(inline::in_place_of(context, body, block, &original, target, after));
        copies.push((candidate, block));
    }
    for block in (first_new_block..body.blocks.len()).map(Block::new) {
        if let Some(index) = body[block].insts.iter().position(|inst| transfers.contains(inst)) {
            guard(body, Point { block, index }, &copies);
        }
    }
    guard(body, point, &copies);
}

/// Puts a test for each candidate in front of a resume, which leads to that candidate's copy.
fn guard(body: &mut Body, point: Point, copies: &[(Candidate, Block)]) {
    let Some(start) = start_of_resume(body, point) else { return };
    let call = body[point.block].insts[point.index];
    let (handle, callee, loc): (Value, _, _) =
        (body[call].args[1], body.direct_callee(call), body[call].loc);
    let (mut block, fallback) = (point.block, body.split_block(point.block, start));
    for &(candidate, copy) in copies {
        if callee.is_some_and(|callee| callee != candidate.resume) {
            continue;
        }
        let (frame, next) = (body.slot_address(candidate.slot), body.add_block());
        let mut out = Emitter::new(body, loc);
        let is_frame = out.value(Op::ICmp(IntCond::Eq), &[handle, frame], Type::I1);
        let test = out.finish();
        body[block].insts.extend(test);
        body.terminate(block, Op::Branch, &[is_frame], vec![copy.into(), next.into()], loc);
        block = next;
    }
    body.terminate(block, Op::Jump, &[], vec![fallback.into()], loc);
}
