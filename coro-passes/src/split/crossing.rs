//! Finds the *residents* of a frame: the values and slots that have to survive a suspend, and where each needs its bytes.
//!
//! **Algorithm.** A value crosses a suspend if it is live into that suspend's resume or destroy edge, in the part of the
//! coroutine that resumes and destroys run. A cheap value whose operands cross anyway is rematerialised instead. A slot
//! crosses by slot liveness, or if a value that crosses may hold its address. Both kinds of liveness are solved for a
//! batch at a time (`coro_ir::block_masks`).
//!
//! **State.** A numbered list of *points*: the fork of each suspend, and each birth of a resident slot. Each resident
//! has the points at which it needs its bytes.
//!
//! **Invariant.** If two residents ever need their bytes at the same time, they have a point in common, or one of them
//! has no list of points and shares with nothing.
//!
//! **Soundness.** A resident starts to need its bytes only at a point: a value is stored at a fork, and a slot is born.
//! Of two that overlap in time, one starts while the other is live. A resident that can start anywhere else gets no
//! list: a value that is stored where it is defined, and a slot that is used before `coro.begin` or born in exposed code.
//!
//! **Bound.** Liveness takes at most one pass over the function for each batch, loops apart. The constants below bound
//! the lists of blocks and points.

mod suspend_set;

use coro_ir::block_masks::{BATCH, BlockMasks, Mask, bits};
use coro_ir::cfg::Cfg;
use coro_ir::slot_liveness::Event;
use coro_ir::ssa::defining_blocks;
use coro_ir::{Block, Body, Edge, Inst, Intrinsic, Module, Op, SecondaryMap, Slot, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use self::suspend_set::SuspendSet;
use crate::analysis::coroutine::{LateCode, Shape, Suspend};
use crate::analysis::pointers::slots_behind;
use crate::analysis::slot_lives::SlotLives;
use crate::analysis::walk::{BlockSet, Point, predecessors};

/// A recomputed value may rest on others that are recomputed, this many deep. It bounds the code that a resume runs to
/// save one field.
const MAX_RECOMPUTED_DEPTH: u32 = 3;

/// Plain loads and stores need no alignment, so a wider value does not raise that of the frame.
const MAX_VALUE_ALIGN: u64 = 8;

/// A value that is carried through more blocks than this is *wide*. Registers run out long before this many wide
/// values, and each would need a parameter at every join on its way, so further ones stay in the frame.
const WIDE_BLOCKS: usize = 256;
const MAX_WIDE_VALUES: usize = 32;

/// Layout takes time in the pairs of a field and a point that needs it. Beyond this many pairs, a field that is needed
/// at more than `WIDE_POINTS` points shares its bytes with no other, so it needs no list of them.
const MAX_FIELD_POINT_PAIRS: usize = 1 << 20;
const WIDE_POINTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Value(Value),
    Slot(Slot),
}

pub(super) struct Resident {
    pub content: Content,
    pub size: u64,
    pub align: u64,
    /// The suspends that it lives across.
    pub across: SuspendSet,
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

/// Whether each part of the coroutine has this value without loading it: a constant, a token, or the handle.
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
    let mut points = Points::default();
    for (suspend, index) in shape.suspends.iter().zip(0..) {
        points.add(suspend.fork);
        for edge in &whole.edges(suspend.block)[..Edge::SUSPENDED] {
            continues[edge.block] = Some(index);
        }
    }
    let mut spilled = live_values(resumed, &continues);
    let recomputed = choose_recomputed(resumed, &spilled);
    spilled.retain(|(value, _)| !recomputed.contains(value));

    let mut finder = Finder { body: whole, cfg, shape, is_early, continues, points, pairs: 0 };
    let mut lives = SlotLives::new(module, whole, cfg, &shape.pinned_slots(whole));
    let kept_addresses = slots_behind(whole, spilled.iter().map(|(value, _)| *value));
    let mut residents = finder.slots(&mut lives, &kept_addresses);
    finder.find_points_of_slots(&mut lives, &mut residents);
    residents.extend(finder.values(spilled));
    Crossing { residents, recomputed }
}

struct Finder<'a> {
    body: &'a Body,
    cfg: &'a Cfg,
    shape: &'a Shape,
    is_early: &'a SecondaryMap<Inst, bool>,
    /// For the first block of a resume or destroy, the suspend that it continues.
    continues: SecondaryMap<Block, Option<u32>>,
    /// The forks come first.
    points: Points,
    /// How many points the residents have listed so far.
    pairs: usize,
}

impl Finder<'_> {
    /// The most points that a further resident may list.
    fn max_points(&self) -> usize {
        if self.pairs < MAX_FIELD_POINT_PAIRS { usize::MAX } else { WIDE_POINTS }
    }

    /// The slots that are live across a suspend, or whose address is. Their births become points. Those that may
    /// share their bytes have an empty list of points for now.
    fn slots(&mut self, lives: &mut SlotLives, kept_addresses: &[Slot]) -> Vec<Resident> {
        let (body, shape) = (self.body, self.shape);
        let (promise, windows) = (shape.promise(body), shape.windows());
        let may_move = |&slot: &Slot| !body[slot].outside_frame && Some(slot) != promise;
        let candidates: Vec<Slot> = body.slots.keys().filter(may_move).collect();
        let mut residents = Vec::new();
        for batch in candidates.chunks(BATCH) {
            let liveness = lives.solve(batch);
            let entered = liveness.blocks().map(|block| (block, liveness.entering(block)));
            let crossed = suspends_crossed(batch.len(), entered, &self.continues);
            let mut births = vec![Vec::new(); batch.len()];
            for &(point, position) in liveness.births() {
                births[position].push(point);
            }
            for ((&slot, across), births) in batch.iter().zip(crossed).zip(births) {
                let must_be_in_frame = body[slot].in_frame && !births.is_empty();
                if across.is_empty()
                    && !must_be_in_frame
                    && kept_addresses.binary_search(&slot).is_err()
                {
                    continue;
                }
                // A slot that is used before the frame exists is copied there at `coro.begin`, which is no point.
                // Exposed code runs while the frame holds what a resume needs, though no edge shows that.
                let rules_out_sharing = |&(point, event): &(Point, Event)| match event {
                    Event::Use => self.is_early[body[point.block].insts[point.index]],
                    _ => shape.is_exposed(point) && windows.contains(point.block),
                };
                let stands_alone = births.iter().any(|&birth| shape.is_exposed(birth))
                    || lives.events(slot).iter().any(rules_out_sharing);
                for birth in births {
                    self.points.add(birth);
                }
                residents.push(Resident {
                    content: Content::Slot(slot),
                    size: body[slot].size,
                    align: body[slot].align,
                    across,
                    points: (!stands_alone).then(Vec::new),
                    blocks: Vec::new(),
                    stays_in_frame: false,
                });
            }
        }
        residents
    }

    /// Fills in the points at which each slot is live, once all the points are known.
    fn find_points_of_slots(&mut self, lives: &mut SlotLives, residents: &mut [Resident]) {
        let (slots, mut lists): (Vec<Slot>, Vec<&mut Option<Vec<u32>>>) = residents
            .iter_mut()
            .filter_map(|resident| match (resident.content, &mut resident.points) {
                (Content::Slot(slot), list @ Some(_)) => Some((slot, list)),
                _ => None,
            })
            .unzip();
        for (batch, lists) in slots.chunks(BATCH).zip(lists.chunks_mut(BATCH)) {
            let (liveness, max_points) = (lives.solve(batch), self.max_points());
            let mut given_up: Mask = 0;
            for block in liveness.blocks() {
                for &(index, point) in &self.points.by_block[block] {
                    for position in bits(liveness.at(Point { block, index }) & !given_up) {
                        self.pairs += 1;
                        match &mut lists[position] {
                            Some(list) if list.len() < max_points => list.push(point),
                            list => {
                                **list = None;
                                given_up |= 1 << position;
                            }
                        }
                    }
                }
            }
        }
    }

    fn values(&mut self, spilled: Vec<(Value, SuspendSet)>) -> Vec<Resident> {
        let (body, cfg, shape, is_early) = (self.body, self.cfg, self.shape, self.is_early);
        let homes = defining_blocks(body);
        let must_be_carried =
            std::cell::LazyCell::new(|| needed_without_frame(body, cfg, shape, is_early));
        let (mut reached, mut wide_values) = (BlockSet::default(), 0);
        let mut residents = Vec::new();
        for (value, across) in spilled {
            let home = homes[value];
            let suspends = || across.iter().map(|index| &shape.suspends[index as usize]);
            // The search can stop as soon as it shows that the value stays in the frame.
            let stays_if_wide = wide_values >= MAX_WIDE_VALUES && !must_be_carried[value];
            let mut visited = 0;
            let starts = suspends().take(if stays_if_wide { WIDE_BLOCKS + 1 } else { usize::MAX });
            reached.fill(starts.map(|suspend| suspend.block), |block| {
                visited += 1;
                let goes_on = Some(block) != home && !(stays_if_wide && visited > WIDE_BLOCKS);
                goes_on.then(|| predecessors(cfg, block)).into_iter().flatten()
            });
            let is_wide = reached.members().len() > WIDE_BLOCKS && !must_be_carried[value];
            wide_values += usize::from(is_wide);
            let stays_in_frame = is_wide && stays_if_wide;
            let blocks = if stays_in_frame { Vec::new() } else { reached.members().to_vec() };
            let can_share = !stays_in_frame
                && !suspends().any(|suspend| is_defined_after_fork(body, suspend, home, value));
            let points = can_share.then(|| self.points_of_value(home, &blocks)).flatten();
            let ty = body.ty(value);
            residents.push(Resident {
                content: Content::Value(value),
                size: ty.bytes(),
                align: ty.align().min(MAX_VALUE_ALIGN),
                across,
                points,
                blocks,
                stays_in_frame,
            });
        }
        residents
    }

    /// The points in the blocks that carry a value to a suspend. None if they are too many.
    fn points_of_value(&mut self, home: Option<Block>, blocks: &[Block]) -> Option<Vec<u32>> {
        let max_points = self.max_points();
        let mut list = Vec::new();
        for &block in blocks {
            for &(_, point) in &self.points.by_block[block] {
                // In its own block a value needs no bytes until it is stored, which is at the block's fork if at all.
                let is_fork = (point as usize) < self.shape.suspends.len();
                if is_fork || Some(block) != home {
                    list.push(point);
                }
                if list.len() > max_points {
                    return None;
                }
            }
        }
        self.pairs += list.len();
        Some(list)
    }
}

/// The values that are defined or used where the frame may not exist, or not be this activation's.
fn needed_without_frame(
    body: &Body,
    cfg: &Cfg,
    shape: &Shape,
    is_early: &SecondaryMap<Inst, bool>,
) -> SecondaryMap<Value, bool> {
    let late = LateCode::new(body, cfg);
    let mut needed = SecondaryMap::new();
    for &block in cfg.order() {
        let may_lose_frame = late.reaches_into(block) || shape.has_exposed_code(block);
        if may_lose_frame || is_early[body[block].insts[0]] {
            for &param in &body[block].params {
                needed[param] = true;
            }
        }
        for &inst in body[block].insts.iter().filter(|&&inst| may_lose_frame || is_early[inst]) {
            for value in body[inst].uses().chain(body[inst].results.iter().copied()) {
                needed[value] = true;
            }
        }
    }
    needed
}

/// For each variable of a batch, the suspends that it is live across. `entered` gives the variables that are
/// live into each block.
fn suspends_crossed(
    count: usize,
    entered: impl Iterator<Item = (Block, Mask)>,
    continues: &SecondaryMap<Block, Option<u32>>,
) -> Vec<SuspendSet> {
    let mut continuations: Vec<(u32, Mask)> =
        entered.filter_map(|(block, live)| Some((continues[block]?, live))).collect();
    continuations.sort_unstable();
    let mut crossed = vec![SuspendSet::default(); count];
    // Only the ends of runs cost time. `open` has the variables whose current run goes on up to `end`.
    let (mut open, mut end, mut starts): (Mask, u32, _) = (0, 0, [0; BATCH]);
    for of_suspend in continuations.chunk_by(|a, b| a.0 == b.0) {
        let suspend = of_suspend[0].0;
        let live = of_suspend.iter().fold(0, |all, (_, live)| all | live);
        let continuing = if suspend == end { open & live } else { 0 };
        for position in bits(open & !continuing) {
            crossed[position].push(starts[position]..end);
        }
        for position in bits(live & !continuing) {
            starts[position] = suspend;
        }
        (open, end) = (live, suspend + 1);
    }
    for position in bits(open) {
        crossed[position].push(starts[position]..end);
    }
    crossed
}

/// Whether the value is defined between a save and its suspend. It cannot be stored at the fork, so it is stored where
/// it is defined.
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
    /// Each point's position in its block, and its number.
    by_block: SecondaryMap<Block, Vec<(usize, u32)>>,
}

impl Points {
    fn add(&mut self, point: Point) {
        self.by_block[point.block].push((point.index, self.count));
        self.count += 1;
    }
}

/// Each value that a resume or destroy needs, with the suspends that it crosses.
fn live_values(
    body: &Body,
    continues: &SecondaryMap<Block, Option<u32>>,
) -> Vec<(Value, SuspendSet)> {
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
    let by_value: Vec<&[(Value, Block)]> = uses.chunk_by(|a, b| a.0 == b.0).collect();
    let (mut defined, mut live_in) = (BlockMasks::default(), BlockMasks::default());
    let mut crossing = Vec::new();
    for batch in by_value.chunks(BATCH) {
        defined.clear();
        live_in.clear();
        for (position, uses) in batch.iter().enumerate() {
            if let Some(home) = homes[uses[0].0] {
                defined.add(home, 1 << position);
            }
            for &(_, block) in *uses {
                live_in.add(block, 1 << position);
            }
        }
        live_in.spread_backward(&cfg, |block| !defined.get(block));
        let entered = live_in.members().iter().map(|&block| (block, live_in.get(block)));
        let crossed = suspends_crossed(batch.len(), entered, continues);
        let values = batch.iter().map(|uses| uses[0].0);
        crossing.extend(values.zip(crossed).filter(|(_, across)| !across.is_empty()));
    }
    crossing
}

/// Rematerialisation: the cheap values whose operands are available after every suspend that they cross.
fn choose_recomputed(body: &Body, values: &[(Value, SuspendSet)]) -> FxHashSet<Value> {
    let across: FxHashMap<Value, &SuspendSet> =
        values.iter().map(|(value, across)| (*value, across)).collect();
    let mut depths = FxHashMap::<Value, u32>::default();
    let mut is_operand_of_recomputed = FxHashSet::default();
    for (value, own) in values {
        let Some(data) = body.defining_inst(*value) else { continue };
        let is_cheap = match data.op {
            Op::Binary(op) => !op.is_division() && !op.is_float(),
            Op::Intrinsic(intrinsic) => {
                matches!(intrinsic, Intrinsic::CoroFrame | Intrinsic::CoroNoop)
            }
            _ => matches!(data.op, Op::PtrAdd | Op::Cast(_) | Op::ICmp(_) | Op::Select),
        };
        let is_available = |operand: &Value| match across.get(operand) {
            Some(theirs) => own.is_subset(theirs),
            None => is_known_everywhere(body, *operand) && body.as_slot(*operand).is_none(),
        };
        let depth =
            1 + data.args.iter().filter_map(|operand| depths.get(operand)).max().unwrap_or(&0);
        if is_cheap
            && depth <= MAX_RECOMPUTED_DEPTH
            && !is_operand_of_recomputed.contains(value)
            && data.args.iter().all(is_available)
        {
            depths.insert(*value, depth);
            is_operand_of_recomputed.extend(data.args.iter().copied());
        }
    }
    depths.into_keys().collect()
}
