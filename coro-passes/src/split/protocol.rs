//! Turns the allocation protocol into plain code, and cuts out the part that resumes and destroys run.

use coro_ir::{BinaryOp, Block, Body, CastOp, Const, Edge, Intrinsic, Module, Op, Type, Value};

use crate::edit::emit::Emitter;
use crate::edit::{cut_block, make_jump, remove_unreachable, rewrite_insts};
use crate::simplify::dead_code;

/// What `operator new` and `malloc` are sure to give.
const HEAP_ALIGN: u64 = 16;

/// Answers `coro.alloc` and `coro.free` from the storage, which is null for a frame on the heap.
///
/// Gives the value that says whether the frame is on the heap, and the bytes that `coro.size` has to add. Those leave
/// room to align an over-aligned frame whose allocator was never told its alignment.
pub(super) fn lower_allocation(body: &mut Body, storage: Option<Value>) -> (Option<Value>, u64) {
    let asks_alignment = body.live_insts().any(|inst| body[inst].is(Intrinsic::CoroAlign));
    let align = body
        .slots
        .values()
        .filter(|slot| !slot.outside_frame)
        .map(|slot| slot.align)
        .fold(1, u64::max);
    let slack = if asks_alignment || align <= HEAP_ALIGN { 0 } else { align - 1 };
    let memory = body
        .live_insts()
        .find(|&inst| body[inst].is(Intrinsic::CoroBegin))
        .map(|begin| body[begin].args[1]);

    let null = body.null();
    let mut out = Emitter::at_entry(body);
    let on_heap = storage.map(|storage| out.is_null(storage));
    out.insert_at_entry();
    let either = |out: &mut Emitter, heap: Value, elided: Value| {
        on_heap.map_or(heap, |on_heap| out.select(on_heap, heap, elided))
    };
    rewrite_insts(body, |out, inst| match out.body[inst].op {
        Op::Intrinsic(Intrinsic::CoroAlloc) => {
            let answer = on_heap.unwrap_or_else(|| out.body.int(Type::I1, 1));
            out.stand_for(inst, answer);
        }
        Op::Intrinsic(Intrinsic::CoroStorage) => out.stand_for(inst, storage.unwrap_or(null)),
        Op::Intrinsic(Intrinsic::CoroFree) => {
            let owned = memory.filter(|_| slack != 0).unwrap_or(out.body[inst].args[1]);
            let answer = either(out, owned, null);
            out.stand_for(inst, answer);
        }
        Op::Intrinsic(Intrinsic::CoroBegin) => {
            let mut frame = out.body[inst].args[1];
            if slack != 0 {
                let (zero, address) = (out.int(0), out.cast(CastOp::PtrToInt, frame, Type::I64));
                let negated = out.value(Op::Binary(BinaryOp::Sub), &[zero, address], Type::I64);
                let padding = out.binary(BinaryOp::And, negated, slack);
                frame = out.value(Op::PtrAdd, &[frame, padding], Type::Ptr);
            }
            out.body[inst].args[1] = either(out, frame, storage.unwrap_or(null));
            out.keep(inst);
        }
        _ => out.keep(inst),
    });
    body.resolve_aliases();
    (on_heap, slack.next_multiple_of(HEAP_ALIGN))
}

/// Gives each resume and destroy edge a block of its own, where the frame can be read.
pub(super) fn isolate_continuations(body: &mut Body) {
    for from in body.live_blocks().collect::<Vec<_>>() {
        if matches!(body[body.terminator(from)].op, Op::Suspend { .. }) {
            for index in [Edge::RESUME, Edge::DESTROY] {
                body.split_edge(coro_ir::cfg::EdgeId { from, index });
            }
        }
    }
}

/// A copy of the coroutine whose entry leads straight to every continuation, without the code that only the ramp runs.
pub(super) fn resumed_part(module: &Module, whole: &Body, suspends: &[Block]) -> Body {
    let mut body = whole.clone();
    for block in whole.live_blocks() {
        let last = body.terminator(block);
        let end = body[block]
            .insts
            .iter()
            .position(|&inst| body[inst].is(Intrinsic::CoroEnd) || body[inst].op == Op::Return);
        if let Some(index) = end {
            cut_block(&mut body, block, index, Op::Return);
        } else if let Some(taken) = crate::analysis::coroutine::branch_outside_ramp(&body, block) {
            let edge = body[last].edges[taken].clone();
            make_jump(&mut body, last, edge);
        }
    }
    let edges: Vec<Edge> =
        suspends.iter().flat_map(|&block| whole.edges(block)[..Edge::SUSPENDED].to_vec()).collect();
    let (entry, any) = (body.entry(), body.constant(Type::I32, Const::Undef));
    let loc = body[body[entry].insts[0]].loc;
    body[entry] = Default::default();
    match edges.len() as u128 {
        0 => body.terminate(entry, Op::Unreachable, &[], edges, loc),
        count => body.terminate(entry, Op::Switch((1..count).collect()), &[any], edges, loc),
    };
    let cfg = remove_unreachable(&mut body);
    dead_code::run(module, &mut body, &cfg);
    body
}
