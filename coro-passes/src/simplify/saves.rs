//! Moves a `coro.save` down to its suspend where nobody could tell.

use coro_ir::cfg::Cfg;
use coro_ir::{Body, Const, Effects, Inst, Module, Type, Value, header};

use crate::analysis::alias::{Address, Base};
use crate::analysis::coroutine::{Shape, Suspend};
use crate::edit::emit::Emitter;

/// Only code that synchronises or runs other code can have the coroutine resumed before its suspend. If the code after
/// a save is *quiet*, and does neither, the save is dropped. That code is then no longer exposed, and the slots that
/// it names can be promoted.
pub(super) fn run(module: &Module, body: &mut Body, cfg: &Cfg) -> bool {
    if !body.live_insts().any(|inst| body[inst].is(coro_ir::Intrinsic::CoroSave)) {
        return false;
    }
    let shape = Shape::new(body, cfg);
    let Some(handle) = shape.begin.map(|(_, begin)| body.result(begin)) else { return false };
    let mut changed = false;
    let mut done_at = Vec::new();
    for suspend in &shape.suspends {
        let last = body.terminator(suspend.block);
        let is_quiet =
            |inst| module.effects(body, inst).contains(Effects::NO_SYNC | Effects::NO_CALLBACK);
        if body.as_const(body[last].args[0]).is_some() || !after_save(body, suspend).all(is_quiet) {
            continue;
        }
        // A final save also nulls the resume function, which even quiet code can read. That store has to stay.
        let sees_done = |inst| may_read_resume_function(module, body, inst, handle);
        if suspend.is_final && after_save(body, suspend).any(sees_done) {
            done_at.push(suspend.fork);
        }
        body[last].args[0] = body.constant(Type::Token, Const::ZERO);
        changed = true;
    }
    done_at.sort_unstable_by_key(|fork| std::cmp::Reverse(fork.index));
    for fork in done_at {
        let (null, loc) = (body.null(), body[body[fork.block].insts[fork.index]].loc);
        let mut out = Emitter::new(body, loc);
        out.store(null, handle, header::RESUME.into());
        out.insert_at(fork.block, fork.index);
    }
    changed
}

/// The instructions between a save and its suspend.
fn after_save<'a>(body: &'a Body, suspend: &'a Suspend) -> impl Iterator<Item = Inst> + 'a {
    let insts = suspend.window.iter().flat_map(|&block| {
        let first = if block == suspend.fork.block { suspend.fork.index + 1 } else { 0 };
        body[block].insts[first..].iter().copied()
    });
    insts.filter(|&inst| inst != body.terminator(suspend.block))
}

fn may_read_resume_function(module: &Module, body: &Body, inst: Inst, handle: Value) -> bool {
    let is_elsewhere = |(address, _): (Address, Type)| match address.base {
        Base::Slot(_) => true,
        Base::Value(base) => base == handle && address.offset >= header::DESTROY.into(),
        Base::Symbol(_) => false,
    };
    module.effects(body, inst).may_read()
        && !Address::accessed_by(body, inst).is_some_and(is_elsewhere)
}
