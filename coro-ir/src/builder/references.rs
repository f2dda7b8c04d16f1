//! Keeps a garbage collector's references where it can find and update them.
//!
//! **Algorithm.** A *safepoint* is an instruction during which the collector may run: a call, a resume, a destroy or a
//! suspend. Each reference that is live across one gets a slot. It is stored there where it is defined, and loaded again
//! at each use. Around each safepoint, `root` and `unroot` name the slots that are live across it, and the back end lists
//! those in the stack map of every call between the two.
//!
//! ```text
//! %r = call @new()        %r = call @new();  store %r, $r
//! call @f()          ─►   root $r;  call @f();  unroot $r
//! %x = load i64 %r+8      %now = load ptr $r;  %x = load i64 %now+8
//! ```
//!
//! **Invariant and soundness.** No reference is in an SSA value across a safepoint. `root` makes its slot escape, so no
//! later pass promotes the slot, or carries what was loaded from it past a call that could collect. That is all that
//! the passes need to know. Inlining puts a callee's safepoints between its caller's `root` and `unroot`.
//!
//! **Bound.** Each reference costs the length of its live range.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Const;
use crate::cfg::Cfg;
use crate::clif::StackMapEdit;
use crate::routine::FRAME_ROOT;
use crate::runtime::RuntimeFunction;
use crate::ssa::defining_blocks;
use crate::{
    Access, Block, Body, Call, Edge, Inst, Intrinsic, Loc, Module, Op, Signature, SlotData, Type,
    Value, ValueDef,
};

/// A place in a slot that holds a reference of this type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Root {
    pub address: Value,
    pub ty: Type,
}

/// The roots that are live across each safepoint.
pub(super) type LiveRoots = FxHashMap<Inst, Vec<Root>>;

fn is_safepoint(module: &Module, body: &Body, inst: Inst) -> bool {
    match body[inst].op {
        Op::Call(_) => body.direct_callee(inst).is_none_or(|callee| {
            let data = &module[callee];
            data.clif_construct().is_none() && RuntimeFunction::from_word(&data.name).is_none()
        }),
        Op::Intrinsic(Intrinsic::CoroResume | Intrinsic::CoroDestroy) | Op::Suspend { .. } => true,
        _ => false,
    }
}

/// The declared references, with the block parameters that the builder has added to pass one on, and all that is passed
/// to those. They are the values from `first_added` on.
pub(super) fn closure(
    body: &Body,
    cfg: &Cfg,
    declared: &[Value],
    first_added: Value,
) -> Vec<Value> {
    let (mut found, mut worklist) = (FxHashSet::default(), declared.to_vec());
    while let Some(value) = worklist.pop() {
        if body.as_const(value).is_some() || !found.insert(value) {
            continue;
        }
        if let ValueDef::Param(block) = body.values[value].def
            && let Some(position) = body[block].params.iter().position(|&param| param == value)
        {
            let passed = cfg.incoming(block).iter().map(|&edge| body.edge(edge).args[position]);
            worklist.extend(passed.filter(|&it| it.max(value) >= first_added));
        }
    }
    let mut found: Vec<Value> = found.into_iter().collect();
    found.sort_unstable();
    found
}

/// For each value, the safepoints that it is live across.
fn crossed_safepoints(module: &Module, body: &Body, cfg: &Cfg, values: &[Value]) -> Vec<Vec<Inst>> {
    let numbers: FxHashMap<Value, usize> = values.iter().copied().zip(0..).collect();
    let mut safepoints = SecondaryMap::<Block, Vec<(usize, Inst)>>::new();
    // Each use of a value, as its block and the position before which the value is live there.
    let mut uses = vec![Vec::new(); values.len()];
    // The position in its block from which a value exists.
    let mut births = vec![0; values.len()];
    for &block in cfg.order() {
        for (position, &inst) in body[block].insts.iter().enumerate() {
            if is_safepoint(module, body, inst) {
                safepoints[block].push((position, inst));
            }
            for number in body[inst].uses().filter_map(|value| numbers.get(&value)) {
                uses[*number].push((block, position));
            }
            for number in body[inst].results.iter().filter_map(|value| numbers.get(value)) {
                births[*number] = if body[inst].is_terminator() { 0 } else { position + 1 };
            }
        }
    }
    let homes = defining_blocks(body);
    let crossed = |number: usize, mut worklist: Vec<(Block, usize)>| {
        let home = homes[values[number]];
        // How far into each block the value is live.
        let mut ends = FxHashMap::<Block, usize>::default();
        while let Some((block, end)) = worklist.pop() {
            if !ends.contains_key(&block) && Some(block) != home {
                worklist.extend(cfg.incoming(block).iter().map(|edge| (edge.from, usize::MAX)));
            }
            let known = ends.entry(block).or_default();
            *known = end.max(*known);
        }
        let mut found = Vec::new();
        for (block, end) in ends {
            let start = if Some(block) == home { births[number] } else { 0 };
            let first = safepoints[block].partition_point(|&(at, _)| at < start);
            let live = safepoints[block][first..].iter().take_while(|&&(at, _)| at < end);
            found.extend(live.map(|&(_, inst)| inst));
        }
        found
    };
    uses.into_iter().enumerate().map(|(number, uses)| crossed(number, uses)).collect()
}

/// Gives a slot to each of these references that is live across a safepoint, and notes it in `live`.
pub(super) fn spill(
    module: &Module,
    body: &mut Body,
    cfg: &Cfg,
    references: &[Value],
    live: &mut LiveRoots,
) {
    let mut homes = FxHashMap::<Value, Value>::default();
    for (&value, crossed) in
        references.iter().zip(crossed_safepoints(module, body, cfg, references))
    {
        if !crossed.is_empty() {
            let root = Root { address: root_slot(body, value), ty: body.ty(value) };
            homes.insert(value, root.address);
            for inst in crossed {
                live.entry(inst).or_default().push(root);
            }
        }
    }
    let mut code = Insertions::default();
    for inst in body.live_insts().collect::<Vec<_>>() {
        let mut data = body[inst].clone();
        for value in data.uses_mut() {
            if let Some(&home) = homes.get(value) {
                let load = Op::Load(Access::default());
                let load = body.make_inst(load, &[home], &[body.ty(*value)], body[inst].loc);
                code.before[inst].push(load);
                *value = body.result(load);
            }
        }
        body[inst] = data;
    }
    for &value in references {
        if let Some(&home) = homes.get(&value) {
            code.store_at_definition(body, value, home);
        }
    }
    code.apply(body, cfg);
}

/// The same for the handles of frames that have references. A frame never moves, so its uses stay as they are, and the
/// proofs still see one value.
pub(super) fn spill_frames(
    module: &Module,
    body: &mut Body,
    cfg: &Cfg,
    handles: &[Value],
    live: &mut LiveRoots,
) {
    let mut code = Insertions::default();
    for (&handle, crossed) in handles.iter().zip(crossed_safepoints(module, body, cfg, handles)) {
        if !crossed.is_empty() && body.as_const(handle).is_none() {
            let root = Root { address: root_slot(body, handle), ty: FRAME_ROOT };
            code.store_at_definition(body, handle, root.address);
            for inst in crossed {
                live.entry(inst).or_default().push(root);
            }
        }
    }
    code.apply(body, cfg);
}

/// Zeroes these places on entry, and makes them live across every safepoint after which code can still run.
pub(super) fn keep_throughout(
    module: &Module,
    body: &mut Body,
    cfg: &Cfg,
    roots: &[Root],
    live: &mut LiveRoots,
) {
    if roots.is_empty() {
        return;
    }
    for inst in body.live_insts() {
        if is_safepoint(module, body, inst) && body[inst].op != (Op::Suspend { is_final: true }) {
            live.entry(inst).or_default().extend(roots);
        }
    }
    let mut code = Insertions::default();
    for root in roots {
        let zero = body.constant(root.ty, Const::ZERO);
        code.store_at_definition(body, zero, root.address);
    }
    code.apply(body, cfg);
}

/// The address of a new slot for a root. It is on the stack, where the stack maps can name it.
fn root_slot(body: &mut Body, value: Value) -> Value {
    let (ty, name) = (body.ty(value), body.names.get(&value).cloned());
    let data = SlotData { name, outside_frame: true, ..SlotData::new(ty.bytes(), ty.align()) };
    let slot = body.slots.push(data);
    body.slot_address(slot)
}

/// Puts `root` before each safepoint, and `unroot` wherever control goes on after it.
pub(super) fn bracket(module: &mut Module, body: &mut Body, cfg: &Cfg, live: &LiveRoots) {
    let signature = Arc::new(Signature::new(&[Type::Ptr], &[]));
    let mut code = Insertions::default();
    let mut ended = FxHashSet::default();
    let mut safepoints: Vec<_> = live.iter().collect();
    safepoints.sort_unstable_by_key(|&(&inst, _)| inst);
    for (&inst, roots) in safepoints {
        let successors: Vec<Block> = body[inst].edges.iter().map(|edge| edge.block).collect();
        for root in roots {
            let mut call = |body: &mut Body, edit: StackMapEdit| {
                let callee = body.symbol_address(edit.declare_in(module));
                let op = Op::Call(Call::new(signature.clone()));
                body.make_inst(op, &[callee, root.address], &[], body[inst].loc)
            };
            code.before[inst].push(call(body, StackMapEdit::Root(root.ty)));
            if successors.is_empty() {
                code.after[inst].push(call(body, StackMapEdit::Unroot));
            }
            for &block in successors.iter().filter(|&&block| ended.insert((block, root.address))) {
                code.at_start[block].push(call(body, StackMapEdit::Unroot));
            }
        }
    }
    code.apply(body, cfg);
}

/// New instructions, each with the place where it is to go.
#[derive(Default)]
pub(super) struct Insertions {
    pub at_start: SecondaryMap<Block, Vec<Inst>>,
    pub before: SecondaryMap<Inst, Vec<Inst>>,
    pub after: SecondaryMap<Inst, Vec<Inst>>,
}

impl Insertions {
    pub fn store_at_definition(&mut self, body: &mut Body, value: Value, address: Value) {
        let place = match body.values[value].def {
            ValueDef::Result(inst) => match body[inst].edges.get(Edge::NORMAL) {
                Some(normal) => &mut self.at_start[normal.block],
                None => &mut self.after[inst],
            },
            ValueDef::Param(block) => &mut self.at_start[block],
            ValueDef::Const(_) | ValueDef::Alias(_) => &mut self.at_start[body.entry()],
        };
        let store = Op::Store(Access::default());
        place.push(body.make_inst(store, &[value, address], &[], Loc::default()));
    }

    pub fn apply(self, body: &mut Body, cfg: &Cfg) {
        for &block in cfg.order() {
            let first = usize::from(body.is_landing_pad(block));
            let mut insts = Vec::new();
            for (position, &inst) in body[block].insts.iter().enumerate() {
                if position == first {
                    insts.extend(&self.at_start[block]);
                }
                insts.extend(self.before[inst].iter().chain([&inst]).chain(&self.after[inst]));
            }
            body[block].insts = insts;
        }
    }
}
