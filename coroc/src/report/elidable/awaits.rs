//! Finds, in clang's unoptimised output, the calls of coroutines that are themselves the operand of a `co_await`.
//!
//! Clang starts the lives of all the temporaries of a `co_await` before it evaluates the operand. So such a call is
//! followed by nothing but `await_transform` and `operator co_await`, and then by `await_ready`. Only their
//! default arguments, such as a `source_location`, are made in between.

use std::collections::HashMap;

use coro_ir::cfg::{Cfg, Point};
use coro_ir::{Abi, Body, CallHints, Inst, Intrinsic, Loc, Module, Name, Op, Slot};
use coro_passes::remark::Remark;

use crate::names;

/// How far `await_ready` may be from the call. Only copies and default arguments lie between them.
const MAX_DISTANCE: usize = 64;

/// The classes of the child's result and of the parent's, by the parent, the child and the place of the call. One
/// macro can put several calls in one place, and then all must be direct.
#[derive(Default)]
pub(super) struct DirectAwaits(HashMap<(Name, Name, Loc), Option<[Name; 2]>>);

impl DirectAwaits {
    pub fn new(ir: &Module) -> Self {
        let class_of = |symbol| ir.function(symbol)?.result_class.as_ref();
        let mut awaits = HashMap::new();
        for (parent, body) in ir.bodies() {
            let Some(parent_class) = class_of(parent) else { continue };
            let cfg = Cfg::new(body);
            for block in body.live_blocks() {
                for (index, &inst) in body[block].insts.iter().enumerate() {
                    let child = body.direct_callee(inst);
                    let Some((child, class)) = child.and_then(|it| Some((it, class_of(it)?)))
                    else {
                        continue;
                    };
                    let is_direct = !ir[child].is_replaceable()
                        && is_awaited(ir, body, &cfg, Point { block, index }, class);
                    let key = (ir[parent].name.clone(), ir[child].name.clone(), body[inst].loc);
                    let classes =
                        awaits.entry(key).or_insert(Some([class.clone(), parent_class.clone()]));
                    classes.take_if(|_| !is_direct);
                }
            }
        }
        awaits.retain(|_, classes| classes.is_some());
        Self(awaits)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Nothing for a frame that comes through a factory, since the promise is kept only for a coroutine's own call.
    pub fn classes_at(&self, remark: &Remark) -> Option<&[Name; 2]> {
        let [call] = &remark.calls[..] else { return None };
        let [(parent, loc)] = &call.frames[..] else { return None };
        self.0.get(&(parent.clone(), remark.coroutine.clone(), *loc))?.as_ref()
    }
}

fn is_awaited(ir: &Module, body: &Body, cfg: &Cfg, call: Point, class: &Name) -> bool {
    let inst = body[call.block].insts[call.index];
    let Op::Call(data) = &body[inst].op else { return false };
    if data.hints.contains(CallHints::ELIDE_SAFE) {
        return false;
    }
    let in_memory = data.signature.params.iter().position(|param| param.abi == Abi::StructReturn);
    // The callee is the first operand.
    let mut result = in_memory.and_then(|index| slot_of(body, *body[inst].args.get(1 + index)?));
    let mut is_taken = false;
    // The slots whose lives start after the call, and those of them that no call has been given yet.
    let (mut late, mut unused) = (Vec::new(), Vec::new());
    for next in following(body, cfg, call).take(MAX_DISTANCE) {
        let data = &body[next];
        let slots: Vec<Slot> = data.args.iter().filter_map(|&arg| slot_of(body, arg)).collect();
        let takes_result = result.is_some_and(|result| slots.contains(&result));
        is_taken |= takes_result && !matches!(data.op, Op::Store(_));
        match &data.op {
            Op::Store(_) if result.is_none() => result = slot_of(body, data.args[1]),
            Op::Load(_) | Op::Store(_) | Op::PtrAdd | Op::Cast(_) | Op::Jump => {}
            Op::Intrinsic(Intrinsic::LifetimeStart) => {
                late.extend(&slots);
                unused.extend(slots);
            }
            Op::Intrinsic(Intrinsic::LifetimeEnd) => return false,
            // Registers that hold more bytes than the class has are stored to a slot of no class first.
            Op::Intrinsic(Intrinsic::Memcpy)
                if takes_result && result.is_some_and(|it| body[it].class.is_none()) =>
            {
                (result, is_taken) = (slot_of(body, data.args[0]), false);
            }
            Op::Intrinsic(_) => {}
            Op::Call(_) => {
                let Some(callee) = body.direct_callee(next) else { return false };
                let name = names::unqualified(&ir[callee].name);
                let protocol = ["await_transform", "operator co_await", "await_ready"];
                let makes_default_argument = !unused.is_empty() && !takes_result;
                if !protocol.contains(&name.as_str()) && !makes_default_argument {
                    return false;
                }
                unused.retain(|slot| !slots.contains(slot));
                if name == "await_ready" {
                    let awaiter = data.args.get(1).and_then(|&this| slot_of(body, this));
                    let is_one_statement = unused.is_empty()
                        && awaiter.is_none_or(|awaiter| !late.contains(&awaiter))
                        && !is_before(ir, body[inst].loc, data.loc);
                    // A result that is built inside another object is that object's to hand on.
                    let is_whole = result.is_some_and(|it| body[it].class.as_ref() == Some(class));
                    return is_taken && is_whole && is_one_statement;
                }
            }
            _ => return false,
        }
    }
    false
}

fn slot_of(body: &Body, address: coro_ir::Value) -> Option<Slot> {
    Some(body.as_slot(address)?.0)
}

/// The instructions that run after this one if nothing throws, as far as the first branch or join.
fn following(body: &Body, cfg: &Cfg, start: Point) -> impl Iterator<Item = Inst> {
    let inst = |point: Point| body[point.block].insts[point.index];
    let next = move |&point: &Point| match &body[inst(point)] {
        data if !data.is_terminator() => Some(Point { index: point.index + 1, ..point }),
        data if data.has_handler() || data.op == Op::Jump => {
            let block = data.edges[0].block;
            (cfg.incoming(block).len() == 1).then_some(Point { block, index: 0 })
        }
        _ => None,
    };
    std::iter::successors(next(&start), next).map(inst)
}

/// A variable that the next statement awaits can give the same instructions, but the call then comes before the
/// `co_await` in the source. Lines of the IR, which stand in for missing debug information, cannot tell.
fn is_before(ir: &Module, call: Loc, keyword: Loc) -> bool {
    let in_source =
        call.file.expand().is_some_and(|file| !super::header::is_ir(ir.file_name(file)));
    in_source && (call.line, call.column) < (keyword.line, keyword.column)
}
