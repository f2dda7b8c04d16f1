//! Recognises resumes, and the tests of their handles that guarded devirtualisation leaves in front of them.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Inst, IntCond, Intrinsic, Module, Op, Slot, Value};
use smallvec::SmallVec;

use super::operands::{frame_in, header_lookup, looks_up_resume};

/// How many tests may stand before one resume. Each has a copy of a resume function behind it.
pub(crate) const MAX_GUARDS: usize = 4;

pub(crate) type Guards = SmallVec<[Slot; MAX_GUARDS]>;

/// The handle, if the instruction looks up or calls a resume function: through the frame's header, or by name for a
/// frame in a slot.
pub(crate) fn resumed_handle(module: &Module, body: &Body, inst: Inst) -> Option<Value> {
    let data = &body[inst];
    let lookup = match data.op {
        Op::Intrinsic(Intrinsic::CoroSubfnAddr) => data,
        Op::Call(_) | Op::TailCall(_) => match (body.direct_callee(inst), &data.args[..]) {
            (Some(callee), &[_, handle]) => {
                let frame = frame_in(module, body, body.as_slot(handle)?.0)?;
                return (frame.resume == callee).then_some(handle);
            }
            _ => header_lookup(body, inst)?,
        },
        _ => return None,
    };
    looks_up_resume(body, lookup).then_some(lookup.args[0])
}

/// The slots whose address the handle is not, as the branches on the only way into the block have shown.
pub(crate) fn guards(body: &Body, cfg: &Cfg, mut block: Block, handle: Value) -> Guards {
    let mut slots = Guards::new();
    while slots.len() < MAX_GUARDS
        && let &[edge] = cfg.incoming(block)
        && let branch = &body[body.terminator(edge.from)]
        && (&branch.op, edge.index) == (&Op::Branch, 1)
        && let Some(test) = body.defining_inst(branch.args[0])
        && test.op == Op::ICmp(IntCond::Eq)
        && test.args[0] == handle
        && let Some((slot, 0)) = body.as_slot(test.args[1])
    {
        slots.push(slot);
        block = edge.from;
    }
    slots
}
