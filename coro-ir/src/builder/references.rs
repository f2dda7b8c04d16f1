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
    declared: &FxHashSet<Value>,
    first_added: Value,
) -> Vec<Value> {
    let (mut found, mut worklist) =
        (FxHashSet::default(), Vec::from_iter(declared.iter().copied()));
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

/// A place in a block: the position of an instruction.
type Point = (Block, usize);

/// The safepoints of a body, and how far its values reach.
struct Safepoints<'a> {
    body: &'a Body,
    cfg: &'a Cfg,
    /// Each with its position.
    by_block: SecondaryMap<Block, Vec<(usize, Inst)>>,
    homes: SecondaryMap<Value, Option<Block>>,
    /// The position in its block from which a value exists.
    births: SecondaryMap<Value, usize>,
}

impl<'a> Safepoints<'a> {
    fn new(module: &Module, body: &'a Body, cfg: &'a Cfg) -> Self {
        let (mut by_block, mut births) = (SecondaryMap::<_, Vec<_>>::new(), SecondaryMap::new());
        for &block in cfg.order() {
            for (position, &inst) in body[block].insts.iter().enumerate() {
                if is_safepoint(module, body, inst) {
                    by_block[block].push((position, inst));
                }
                for &result in &body[inst].results {
                    births[result] = if body[inst].is_terminator() { 0 } else { position + 1 };
                }
            }
        }
        Self { body, cfg, by_block, homes: defining_blocks(body), births }
    }

    /// Those between a value's definition and these uses of it.
    fn before_uses(&self, value: Value, mut worklist: Vec<Point>) -> Vec<Inst> {
        let home = self.homes[value];
        // How far into each block the value is live.
        let mut ends = FxHashMap::<Block, usize>::default();
        while let Some((block, end)) = worklist.pop() {
            if !ends.contains_key(&block) && Some(block) != home {
                let sources = self.cfg.incoming(block).iter();
                worklist.extend(sources.map(|edge| (edge.from, usize::MAX)));
            }
            let known = ends.entry(block).or_default();
            *known = end.max(*known);
        }
        let mut found = Vec::new();
        for (block, end) in ends {
            let start = if Some(block) == home { self.births[value] } else { 0 };
            let first = self.by_block[block].partition_point(|&(at, _)| at < start);
            let live = self.by_block[block][first..].iter().take_while(|&&(at, _)| at < end);
            found.extend(live.map(|&(_, inst)| inst));
        }
        found
    }

    /// Those between the starts of these blocks and a destroy of the handle.
    fn until_destroyed(&self, handle: Value, starts: &[Block]) -> Vec<Inst> {
        let is_destroy = |inst: Inst| {
            self.body[inst].is(Intrinsic::CoroDestroy) && self.body[inst].args[0] == handle
        };
        let (mut found, mut seen, mut worklist) =
            (Vec::new(), FxHashSet::default(), starts.to_vec());
        while let Some(block) = worklist.pop() {
            if !seen.insert(block) {
                continue;
            }
            let safepoints = self.by_block[block].iter().map(|&(_, inst)| inst);
            found.extend(safepoints.clone().take_while(|&inst| !is_destroy(inst)));
            if !safepoints.clone().any(is_destroy) {
                worklist.extend(self.cfg.successors(block));
            }
        }
        found
    }
}

/// For each value, the safepoints that it is live across.
fn crossed_safepoints(module: &Module, body: &Body, cfg: &Cfg, values: &[Value]) -> Vec<Vec<Inst>> {
    let numbers: FxHashMap<Value, usize> = values.iter().copied().zip(0..).collect();
    let mut uses = vec![Vec::new(); values.len()];
    for &block in cfg.order() {
        for (position, &inst) in body[block].insts.iter().enumerate() {
            for number in body[inst].uses().filter_map(|value| numbers.get(&value)) {
                uses[*number].push((block, position));
            }
        }
    }
    let safepoints = Safepoints::new(module, body, cfg);
    values.iter().zip(uses).map(|(&value, uses)| safepoints.before_uses(value, uses)).collect()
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

/// A routine with references that the function owns.
pub(super) struct OwnedFrame {
    pub handle: Value,
    /// The blocks at whose start the function becomes its owner.
    pub starts: Vec<Block>,
    /// Whether it has to be listed on the way there too, because nothing else can lead a collector to it.
    pub has_no_other_owner: bool,
}

/// The same for the handles of frames, which are roots while they are owned and not while they are live: a handle may be
/// another's before, and may be used as a number after its destroy. A frame never moves, so its uses stay as they are, and
/// the proofs still see one value.
pub(super) fn spill_frames(
    module: &Module,
    body: &mut Body,
    cfg: &Cfg,
    frames: &[OwnedFrame],
    live: &mut LiveRoots,
) {
    if frames.is_empty() {
        return;
    }
    let safepoints = Safepoints::new(module, body, cfg);
    let while_owned = |frame: &OwnedFrame| {
        let mut found = safepoints.until_destroyed(frame.handle, &frame.starts);
        if frame.has_no_other_owner {
            let starts = frame.starts.iter().map(|&start| (start, 0)).collect();
            found.extend(safepoints.before_uses(frame.handle, starts));
        }
        found.sort_unstable();
        found.dedup();
        found
    };
    let crossed: Vec<Vec<Inst>> = frames.iter().map(while_owned).collect();
    let mut code = Insertions::default();
    for (&OwnedFrame { handle, .. }, crossed) in frames.iter().zip(crossed) {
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
