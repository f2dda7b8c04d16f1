//! Finds what has to survive a suspend, and at which points it needs its bytes.
//!
//! A *point* is a suspend's fork or the birth of a slot. Two fields can share bytes unless a point needs both.

use coro_ir::cfg::Cfg;
use coro_ir::ssa::defining_blocks;
use coro_ir::{Block, Body, Edge, Inst, Intrinsic, Module, Op, SecondaryMap, Slot, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::coroutine::{LateCode, Shape, Suspend, slots_behind};
use crate::analysis::slot_lives::SlotLives;
use crate::analysis::walk::{BlockSet, Point, predecessors};

/// A recomputed value may rest on others that are recomputed, this many deep.
const MAX_RECOMPUTED_DEPTH: u32 = 3;

/// A value that is carried through more blocks than this is *wide*. Registers run out long before this many wide
/// values, and each would need a parameter at every join on its way, so further ones stay in the frame.
const WIDE_BLOCKS: usize = 256;
const MAX_WIDE_VALUES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Value(Value),
    Slot(Slot),
}

pub(super) struct Resident {
    pub content: Content,
    pub size: u64,
    pub align: u64,
    /// The suspends that it lives across, in order.
    pub across: Vec<u32>,
    /// None if it can share with nothing.
    pub points: Option<Vec<u32>>,
    /// For a value, the blocks from whose end it goes on to cross a suspend.
    pub blocks: Vec<Block>,
    /// The value is stored where it is defined and loaded where it is used, like a slot.
    pub stays_in_frame: bool,
}

pub(super) struct Crossing {
    pub residents: Vec<Resident>,
    /// Values that a resume computes again from others that it has anyway.
    pub recomputed: FxHashSet<Value>,
}

pub(super) fn is_known_everywhere(body: &Body, value: Value) -> bool {
    let is_known = |op: &Op| {
        matches!(
            op,
            Op::Intrinsic(Intrinsic::CoroBegin | Intrinsic::CoroSize | Intrinsic::CoroAlign)
        )
    };
    body.as_const(value).is_some()
        || body.ty(value) == Type::Token
        || body.defining_inst(value).is_some_and(|data| is_known(&data.op))
}

/// `whole` is the coroutine, and `resumed` the part of it that resumes and destroys run, with the same numbering.
pub(super) fn find(
    module: &Module,
    whole: &Body,
    cfg: &Cfg,
    shape: &Shape,
    resumed: &Body,
    is_early: &SecondaryMap<Inst, bool>,
) -> Crossing {
    let mut continues = SecondaryMap::<Block, Option<u32>>::new();
    for (suspend, index) in shape.suspends.iter().zip(0..) {
        whole.edges(suspend.block)[..Edge::SUSPENDED]
            .iter()
            .for_each(|edge| continues[edge.block] = Some(index));
    }
    let values = live_values(resumed, &continues);
    let recomputed = choose_recomputed(resumed, &values);
    let spilled = || values.iter().filter(|(value, _)| !recomputed.contains(value));

    let mut points = Points::default();
    shape.suspends.iter().for_each(|suspend| points.add(suspend.fork));
    let kept_addresses = slots_behind(whole, spilled().map(|(value, _)| *value));
    let mut lives = SlotLives::new(module, whole, cfg, &shape.pinned_slots(whole));
    let promise = shape.promise(whole);
    let windows = shape.windows();
    let mut slots = Vec::new();
    for slot in
        whole.slots.keys().filter(|&slot| !whole[slot].outside_frame && Some(slot) != promise)
    {
        let life = lives.life(slot);
        let across = in_order(
            life.stretches
                .iter()
                .filter(|stretch| stretch.enters)
                .filter_map(|stretch| continues[stretch.block]),
        );
        if !across.is_empty() || kept_addresses.binary_search(&slot).is_ok() {
            life.births.iter().for_each(|&birth| points.add(birth));
            let is_used_early =
                lives.uses(slot).any(|point| is_early[whole[point.block].insts[point.index]]);
            // Exposed code runs while the frame holds what a resume needs, though no edge shows that.
            let is_born_exposed = life.births.iter().any(|&birth| shape.is_exposed(birth));
            let is_marked_in_window = lives
                .markers(slot)
                .any(|point| shape.is_exposed(point) && windows.contains(point.block));
            let stands_alone = is_used_early || is_born_exposed || is_marked_in_window;
            slots.push((slot, across, (!stands_alone).then_some(life.stretches)));
        }
    }

    let mut residents = Vec::new();
    for (slot, across, stretches) in slots {
        let points = stretches.map(|stretches| {
            stretches.iter().flat_map(|s| points.within(s.block, s.first, s.last)).collect()
        });
        residents.push(Resident {
            content: Content::Slot(slot),
            size: whole[slot].size,
            align: whole[slot].align,
            across,
            points,
            blocks: Vec::new(),
            stays_in_frame: false,
        });
    }
    let homes = defining_blocks(whole);
    let mut reached = BlockSet::default();
    let unguarded = std::cell::LazyCell::new(|| needed_without_frame(whole, cfg, shape, is_early));
    let mut wide_values = 0..MAX_WIDE_VALUES;
    for (value, across) in spilled().cloned() {
        let home = homes[value];
        let suspends = || across.iter().map(|&index| &shape.suspends[index as usize]);
        reached.fill(suspends().map(|suspend| suspend.block), |block| {
            predecessors(cfg, block).filter(move |_| Some(block) != home)
        });
        // In its own block a value needs no bytes until it is stored, which is at the block's fork if at all.
        let in_block = |&block: &Block| {
            points.within(block, 0, usize::MAX).filter(move |&point| {
                Some(block) != home || (point as usize) < shape.suspends.len()
            })
        };
        let is_late = suspends().any(|suspend| is_defined_after_fork(whole, suspend, home, value));
        let is_wide = reached.members().len() > WIDE_BLOCKS && !unguarded[value];
        let stays_in_frame = is_wide && wide_values.next().is_none();
        let blocks = if stays_in_frame { Vec::new() } else { reached.members().to_vec() };
        let points = (!is_late && !stays_in_frame)
            .then(|| reached.members().iter().flat_map(in_block).collect());
        let ty = whole.ty(value);
        residents.push(Resident {
            content: Content::Value(value),
            size: ty.bytes(),
            align: ty.align().min(8),
            across,
            points,
            blocks,
            stays_in_frame,
        });
    }
    Crossing { residents, recomputed }
}

/// The values that are defined or used in a block where the frame may not exist, or not be this activation's.
fn needed_without_frame(
    body: &Body,
    cfg: &Cfg,
    shape: &Shape,
    is_early: &SecondaryMap<Inst, bool>,
) -> SecondaryMap<Value, bool> {
    let late = LateCode::new(body, cfg);
    let mut needed = SecondaryMap::new();
    for &block in cfg.order().iter().filter(|&&block| {
        late.reaches_into(block) || shape.has_exposed_code(block) || is_early[body[block].insts[0]]
    }) {
        let in_insts = body[block]
            .insts
            .iter()
            .flat_map(|&inst| body[inst].uses().chain(body[inst].results.iter().copied()));
        in_insts.chain(body[block].params.iter().copied()).for_each(|value| needed[value] = true);
    }
    needed
}

fn in_order(suspends: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut suspends: Vec<u32> = suspends.collect();
    suspends.sort_unstable();
    suspends.dedup();
    suspends
}

/// Such a value cannot be stored at the fork, so it is stored where it is defined.
pub(super) fn is_defined_after_fork(
    body: &Body,
    suspend: &Suspend,
    home: Option<Block>,
    value: Value,
) -> bool {
    let Some(home) = home.filter(|home| suspend.window.contains(home)) else { return false };
    home != suspend.fork.block
        || body[home].insts[suspend.fork.index..]
            .iter()
            .any(|&inst| body[inst].results.contains(&value))
}

#[derive(Default)]
struct Points {
    count: u32,
    by_block: SecondaryMap<Block, Vec<(usize, u32)>>,
}

impl Points {
    fn add(&mut self, point: Point) {
        self.by_block[point.block].push((point.index, self.count));
        self.count += 1;
    }

    fn within(&self, block: Block, first: usize, last: usize) -> impl Iterator<Item = u32> + '_ {
        self.by_block[block]
            .iter()
            .filter(move |(index, _)| (first..=last).contains(index))
            .map(|&(_, point)| point)
    }
}

/// Each value that a resume or destroy needs, with the suspends that it crosses.
fn live_values(
    body: &Body,
    continues: &SecondaryMap<Block, Option<u32>>,
) -> Vec<(Value, Vec<u32>)> {
    let cfg = Cfg::new(body);
    let homes = defining_blocks(body);
    let mut uses: Vec<(Value, Block)> = Vec::new();
    for &block in &cfg.order()[1..] {
        let used = body[block].insts.iter().flat_map(|&inst| body[inst].uses());
        uses.extend(
            used.filter(|&value| homes[value] != Some(block) && !is_known_everywhere(body, value))
                .map(|value| (value, block)),
        );
    }
    uses.sort_unstable();
    let mut live_in = BlockSet::default();
    let crossing = uses.chunk_by(|a, b| a.0 == b.0).filter_map(|uses| {
        let value = uses[0].0;
        let home = homes[value];
        live_in.fill(uses.iter().map(|&(_, block)| block), |block| {
            predecessors(&cfg, block).filter(move |&from| Some(from) != home)
        });
        let across = in_order(live_in.members().iter().filter_map(|&block| continues[block]));
        (!across.is_empty()).then_some((value, across))
    });
    crossing.collect()
}

fn choose_recomputed(body: &Body, values: &[(Value, Vec<u32>)]) -> FxHashSet<Value> {
    let across: FxHashMap<Value, &[u32]> =
        values.iter().map(|(value, across)| (*value, &across[..])).collect();
    let mut depths = FxHashMap::<Value, u32>::default();
    let mut is_relied_on = FxHashSet::default();
    for (value, own) in values {
        let Some(data) = body.defining_inst(*value) else { continue };
        let is_cheap = match data.op {
            Op::Binary(op) => !op.is_division() && !op.is_float(),
            Op::Intrinsic(intrinsic) => {
                matches!(intrinsic, Intrinsic::CoroFrame | Intrinsic::CoroNoop)
            }
            _ => matches!(data.op, Op::PtrAdd | Op::Cast(_) | Op::ICmp(_) | Op::Select),
        };
        let is_at_hand = |operand: &Value| match across.get(operand) {
            Some(theirs) => own.iter().all(|suspend| theirs.binary_search(suspend).is_ok()),
            None => is_known_everywhere(body, *operand) && body.as_slot(*operand).is_none(),
        };
        let depth =
            1 + data.args.iter().filter_map(|operand| depths.get(operand)).max().unwrap_or(&0);
        if is_cheap
            && depth <= MAX_RECOMPUTED_DEPTH
            && !is_relied_on.contains(value)
            && data.args.iter().all(is_at_hand)
        {
            depths.insert(*value, depth);
            is_relied_on.extend(data.args.iter().copied());
        }
    }
    depths.into_keys().collect()
}
