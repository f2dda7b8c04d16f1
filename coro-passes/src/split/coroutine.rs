//! Splits one coroutine. `@f` becomes the ramp, and `@f.resume` and `@f.destroy` are added. If any call
//! brings storage, the ramp is `@f.in`, which takes it as a last parameter, and `@f` calls that with null.

use coro_ir::cfg::Cfg;
use coro_ir::dominators::Dominators;
use coro_ir::{
    Body, Definition, Edge, FrameInfo, Function, Inst, Intrinsic, Linkage, Module, Op,
    SecondaryMap, Signature, Slot, SourceError, Symbol, Type, Value, limits,
};

use super::crossing::{self, Content, Crossing};
use super::parts::Plan;
use super::{checker, describe, layout, protocol};
use crate::Options;
use crate::analysis::coroutine::{Shape, Suspend, transfer_target};
use crate::analysis::pointers::slots_behind;
use crate::analysis::spills::{Spills, StateField};
use crate::analysis::walk::points;
use crate::edit::copy::compact;
use crate::edit::handles::call_through_headers;
use crate::edit::variant;
use crate::plan::EntryId;
use crate::remark::FrameLayout;

/// What a coroutine was split into.
pub(crate) struct Parts {
    /// In the order in which to optimise them.
    pub functions: Vec<Symbol>,
    pub ramp: Symbol,
    /// The ramp that takes storage.
    pub in_storage: Option<Symbol>,
    pub frame: FrameInfo,
    /// It is described only if the options ask for explanations.
    pub layout: Option<FrameLayout>,
    /// The elided frames that live across no suspend, and so did not move into this one.
    pub children_on_stack: Vec<EntryId>,
    /// For [`Spills`].
    pub spills: Vec<(i64, Type)>,
    pub on_heap: Option<i64>,
    pub state: Option<StateField>,
}

pub(crate) fn split(
    module: &mut Module,
    symbol: Symbol,
    takes_storage: bool,
    known: &Spills,
    options: &Options,
) -> Result<Parts, SourceError> {
    let function = module.function_mut(symbol).expect("only a function is a coroutine");
    let (signature, hints, align) = (function.signature.clone(), function.hints, function.align);
    let mut whole = *function.body.take().unwrap_or_default();
    let storage = takes_storage.then(|| whole.add_param(whole.entry(), Type::Ptr));
    let (on_heap, slack) = protocol::lower_allocation(&mut whole, storage);
    protocol::isolate_continuations(&mut whole);

    let cfg = Cfg::new(&whole);
    whole.remove_unreachable_blocks(&cfg);
    let shape = Shape::new(&whole, &cfg);
    let is_early = early_insts(&whole, &cfg, &shape);
    let suspends: Vec<_> = shape.suspends.iter().map(|suspend| suspend.block).collect();
    let resumed = protocol::resumed_part(module, &whole, &suspends);
    let crossing = crossing::find(module, &whole, &cfg, &shape, &resumed, &is_early);
    refuse_unsupported(module, &whole, &shape, &crossing, &is_early)?;
    let layout = layout::arrange(
        &crossing.residents,
        shape.promise(&whole).map(|slot| &whole[slot]),
        suspends.len(),
    );
    if layout.size > limits::SLOT_SIZE {
        let (data, size, limit) = (&module[symbol], layout.size, limits::SLOT_SIZE);
        let message =
            format!("the frame of `{}` takes {size} bytes, over the limit of {limit}", data.name);
        let help = "allocate the largest variables that live across a suspend on the heap";
        return Err(module.error_at(data.loc, message).with_help(help));
    }
    if options.verify {
        checker::check(module, &whole, &shape, &crossing.residents, &layout).map_err(|fault| {
            module.error_at(
                module[symbol].loc,
                format!("the frame of `{}` is laid out wrongly: {fault}", module[symbol].name),
            )
        })?;
    }
    let describe = || describe::frame(module, symbol, &whole, &shape, &crossing.residents, &layout);
    let description = options.explain.then(describe);

    let resume = add_part(module, symbol, "resume", Function::declared(Signature::tail()));
    let destroy = add_part(module, symbol, "destroy", Function::declared(Signature::tail()));
    let frame = FrameInfo { size: layout.size, align: layout.align, resume, destroy };
    let plan = Plan {
        coroutine: symbol,
        frame,
        allocated_size: layout.size + slack,
        whole: &whole,
        shape: &shape,
        crossing: &crossing,
        layout: &layout,
        is_early: &is_early,
        hints,
    };
    define(module, resume, plan.continuation(&resumed, Edge::RESUME));
    define(module, destroy, plan.continuation(&resumed, Edge::DESTROY));

    let ramp = Function { signature, hints, align, frame: Some(frame), ..Function::default() };
    module[symbol].definition = Definition::Function(ramp);
    define(module, symbol, plan.ramp());
    let in_storage = takes_storage.then(|| variant::with_storage(module, symbol, 1));
    Ok(Parts {
        functions: [destroy, resume].into_iter().chain(in_storage).chain([symbol]).collect(),
        ramp: symbol,
        in_storage,
        frame,
        layout: description,
        children_on_stack: children_on_stack(&whole, &crossing),
        on_heap: crossing
            .residents
            .iter()
            .zip(&layout.offsets)
            .find(|(resident, _)| {
                Some(resident.content) == on_heap.map(Content::Value)
                    && resident.across.len() == suspends.len()
            })
            .map(|(_, &offset)| offset as i64),
        state: layout.state.map(|(offset, ty)| StateField {
            offset: offset as i64,
            ty,
            finished: finished_state(&whole, &shape),
        }),
        spills: describe::spills(&whole, &crossing.residents, &layout, known),
    })
}

fn add_part(module: &mut Module, coroutine: Symbol, suffix: &str, function: Function) -> Symbol {
    let part = module.add(
        &format!("{}.{suffix}", module[coroutine].name),
        Linkage::Internal,
        Definition::Function(function),
    );
    module[part].loc = module[coroutine].loc;
    part
}

fn define(module: &mut Module, symbol: Symbol, mut body: Body) {
    call_through_headers(&mut body);
    let cfg = Cfg::new(&body);
    compact(&mut body, &cfg);
    if let Some(function) = module.function_mut(symbol) {
        function.body = Some(body.into());
    }
}

/// A guess at the state in which a task's awaiter finds it: the first final suspend that transfers.
fn finished_state(body: &Body, shape: &Shape) -> Option<u128> {
    let ends_task = |it: &Suspend| it.is_final && transfer_target(body, it.block).is_some();
    shape.suspends.iter().position(ends_task).map(|state| state as u128)
}

fn children_on_stack(body: &Body, crossing: &Crossing) -> Vec<EntryId> {
    let mut is_in_frame = SecondaryMap::<Slot, bool>::new();
    for resident in &crossing.residents {
        if let Content::Slot(slot) = resident.content {
            is_in_frame[slot] = true;
        }
    }
    let on_stack = body.slots.iter().filter(|&(slot, _)| !is_in_frame[slot]);
    on_stack.filter_map(|(_, data)| data.frame?.site).collect()
}

/// The instructions that can run before the frame exists.
pub(super) fn early_insts(body: &Body, cfg: &Cfg, shape: &Shape) -> SecondaryMap<Inst, bool> {
    let dominators = Dominators::new(body, cfg);
    let mut is_early = SecondaryMap::new();
    for (point, inst) in points(body, cfg) {
        is_early[inst] = !shape.has_begun(&dominators, point);
    }
    is_early
}

fn refuse_unsupported(
    module: &Module,
    body: &Body,
    shape: &Shape,
    crossing: &Crossing,
    is_early: &SecondaryMap<Inst, bool>,
) -> Result<(), SourceError> {
    let refuse = |inst: Inst, what: &str| {
        Err(module.error_at(body[inst].loc, format!("unsupported: {what}")))
    };
    if let Some(inst) = body
        .live_insts()
        .find(|&inst| body[inst].is(Intrinsic::StackAlloc))
        .filter(|_| !shape.suspends.is_empty())
    {
        return refuse(inst, "a stack allocation of dynamic size in a coroutine");
    }
    for suspend in &shape.suspends {
        let mut others = suspend
            .window
            .iter()
            .filter(|&&block| block != suspend.block)
            .map(|&block| body.terminator(block));
        if let Some(inst) = others.find(|&inst| matches!(body[inst].op, Op::Suspend { .. })) {
            return refuse(
                inst,
                "a suspend between a `coro.save` and the suspend that takes its token",
            );
        }
    }
    // Until `coro.begin` a slot is on the stack, so such a pointer would point to the old copy.
    let mut is_used_later = SecondaryMap::<Value, bool>::new();
    for value in
        body.live_insts().filter(|&inst| !is_early[inst]).flat_map(|inst| body[inst].uses())
    {
        is_used_later[value] = true;
    }
    let carried: Vec<Inst> = body
        .live_insts()
        .filter(|&inst| is_early[inst] && body[inst].op == Op::PtrAdd)
        .filter(|&inst| is_used_later[body.result(inst)])
        .collect();
    let point_into_frame = |insts: &[Inst]| {
        let slots = slots_behind(body, insts.iter().map(|&inst| body.result(inst)));
        crossing.residents.iter().any(|resident| {
            matches!(resident.content, Content::Slot(slot) if slots.binary_search(&slot).is_ok())
        })
    };
    // One search answers for them all. Only an error needs to know which it was.
    if point_into_frame(&carried)
        && let Some(&inst) = carried.iter().find(|&&inst| point_into_frame(&[inst]))
    {
        return refuse(
            inst,
            "a pointer into a slot of the frame that is computed before `coro.begin` and used after it",
        );
    }
    Ok(())
}
