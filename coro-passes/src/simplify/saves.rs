//! Moves a `coro.save` down to its suspend where nobody could tell.

use coro_ir::cfg::Cfg;
use coro_ir::{Body, Const, Effects, Module, Type};

use crate::analysis::coroutine::Shape;
use crate::analysis::walk::Point;

/// Only code that synchronises or runs other code can have the coroutine resumed before its suspend. Without
/// any, the code after the save is no longer exposed, and the slots that it names can be promoted.
pub(super) fn run(module: &Module, body: &mut Body) -> bool {
    let shape = Shape::new(body, &Cfg::new(body));
    let mut changed = false;
    for suspend in &shape.suspends {
        let last = body.terminator(suspend.block);
        let is_quiet = |&block: &coro_ir::Block| {
            let after_save = body[block].insts.iter().enumerate().filter(|&(index, _)| {
                block != suspend.fork.block || Point { block, index } > suspend.fork
            });
            after_save.map(|(_, &inst)| inst).all(|inst| {
                inst == last
                    || module.effects(body, inst).contains(Effects::NO_SYNC | Effects::NO_CALLBACK)
            })
        };
        if body.as_const(body[last].args[0]).is_none() && suspend.window.iter().all(is_quiet) {
            body[last].args[0] = body.constant(Type::Token, Const::ZERO);
            changed = true;
        }
    }
    changed
}
