//! Slot liveness: where the contents of each slot matter. Split lays out frames by it, and the back end stacks.
//!
//! A slot is *born* at each `lifetime.start`, or if it has none, wherever it is used. It is live from there to a
//! `lifetime.end`. If all its uses are known, it is live only while one of them is still to come.
//!
//! **Algorithm.** Two bit-vector data-flow problems, solved for a batch of slots at once (see [`crate::block_masks`]).
//!
//! **State.** For the start of each block, the slots that are *born*: some path leads here from a birth without passing
//! a marker. And of those, the slots that are *needed*: some path leads on to a use without passing a marker.
//!
//! **Invariant.** If some run accesses a slot both before and after a point, with no marker of that slot between the two
//! accesses, then the slot is live at the point.
//!
//! **Soundness.** A marker leaves the contents undefined, so only such pairs of accesses can depend on one another. The
//! first access comes at or after a birth, so the slot is born at the point. The second is a known use, so the slot is
//! needed there, unless it has hidden uses, and then being born is enough. Two slots that are live together were both
//! live at the later one's birth, so a client finds every conflict by looking at the births alone.
//!
//! **Bound.** A batch takes time in its events and in the blocks where any of its slots is born.

use crate::block_masks::{BATCH, BlockMasks, Mask};
use crate::cfg::{Cfg, Point};
use crate::{Block, InstData, Intrinsic, Op};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Start,
    Use,
    End,
}

impl Event {
    /// What an instruction is to a slot whose address it takes.
    pub fn of(data: &InstData) -> Self {
        match data.op {
            Op::Intrinsic(Intrinsic::LifetimeStart) => Self::Start,
            Op::Intrinsic(Intrinsic::LifetimeEnd) => Self::End,
            _ => Self::Use,
        }
    }
}

/// All that is known to happen to one slot.
#[derive(Clone, Default)]
pub struct History {
    /// In reachable blocks only. They are grouped by block, and in order within each.
    pub events: Vec<(Point, Event)>,
    /// The slot may be accessed where `events` does not say so.
    pub has_hidden_uses: bool,
}

impl History {
    fn has(&self, kind: Event) -> bool {
        self.events.iter().any(|&(_, event)| event == kind)
    }

    fn birth(&self) -> Event {
        if self.has(Event::Start) { Event::Start } else { Event::Use }
    }

    /// The events of each block. A slot that is never used has none that matter.
    fn by_block(&self) -> impl Iterator<Item = (Block, &[(Point, Event)])> {
        let events = if self.has(Event::Use) { &self.events[..] } else { &[] };
        events.chunk_by(|a, b| a.0.block == b.0.block).map(|run| (run[0].0.block, run))
    }
}

/// The liveness of one batch of slots. Solving the next batch reuses its memory.
pub struct SlotLiveness<'a> {
    cfg: &'a Cfg,
    /// The slots that have an event in a block, and those that have a marker there.
    mentioned: BlockMasks,
    marked: BlockMasks,
    born: BlockMasks,
    /// At the start of each block.
    live: BlockMasks,
    /// In order, each point where the live slots change within a block, with those that are live from there on.
    changes: Vec<(Point, Mask)>,
    births: Vec<(Point, usize)>,
}

impl<'a> SlotLiveness<'a> {
    pub fn new(cfg: &'a Cfg) -> Self {
        let (mentioned, marked, born, live, changes, births) = Default::default();
        Self { cfg, mentioned, marked, born, live, changes, births }
    }

    /// From now on a slot goes by its position in `batch`, which holds at most [`BATCH`] of them.
    pub fn solve(&mut self, batch: &[&History]) {
        assert!(batch.len() <= BATCH);
        self.find_born(batch);
        self.find_live(batch);
        self.changes.clear();
        self.births.clear();
        for (position, history) in batch.iter().enumerate() {
            let birth = history.birth();
            for (_, events) in history.by_block() {
                self.walk_block(position, history.has_hidden_uses, birth, events);
            }
        }
        // So far each change holds only the bit that it flips.
        self.changes.sort_unstable_by_key(|&(point, _)| point);
        for in_block in self.changes.chunk_by_mut(|a, b| a.0.block == b.0.block) {
            let mut live = self.live.get(in_block[0].0.block);
            for (_, mask) in in_block {
                live ^= *mask;
                *mask = live;
            }
        }
    }

    /// The slots that are live before the block starts.
    pub fn entering(&self, block: Block) -> Mask {
        self.live.get(block)
    }

    /// The slots that are live at an instruction, with those that are born or die there.
    pub fn at(&self, point: Point) -> Mask {
        let earlier = &self.changes[..self.changes.partition_point(|&(at, _)| at <= point)];
        match earlier.last() {
            Some(&(at, live)) if at.block == point.block => live,
            _ => self.entering(point.block),
        }
    }

    /// Each block in which some slot may be live, once.
    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        let others = self.mentioned.members().iter().filter(|&&block| self.entering(block) == 0);
        self.live.members().iter().chain(others).copied()
    }

    /// Each birth with its slot, in the order of the slots.
    pub fn births(&self) -> &[(Point, usize)] {
        &self.births
    }

    fn find_born(&mut self, batch: &[&History]) {
        self.mentioned.clear();
        self.marked.clear();
        self.born.clear();
        for (position, history) in batch.iter().enumerate() {
            let (bit, birth) = (1 << position, history.birth());
            for (block, events) in history.by_block() {
                let kinds = || events.iter().map(|&(_, event)| event);
                self.mentioned.add(block, bit);
                if kinds().any(|event| event != Event::Use) {
                    self.marked.add(block, bit);
                }
                if kinds().rfind(|&event| event == birth || event == Event::End) == Some(birth) {
                    for &next in self.cfg.successors(block) {
                        self.born.add(next, bit);
                    }
                }
            }
        }
        self.born.spread_forward(self.cfg, |block| !self.marked.get(block));
    }

    fn find_live(&mut self, batch: &[&History]) {
        self.live.clear();
        let mut with_hidden_uses = 0;
        for (position, history) in batch.iter().enumerate() {
            let bit = 1 << position;
            if history.has_hidden_uses {
                with_hidden_uses |= bit;
                continue;
            }
            for (block, _) in history.by_block().filter(|(_, events)| events[0].1 == Event::Use) {
                self.live.add(block, bit & self.born.get(block));
            }
        }
        let (born, mentioned) = (&self.born, &self.mentioned);
        self.live.spread_backward(self.cfg, |block| born.get(block) & !mentioned.get(block));
        for &block in born.members() {
            self.live.add(block, born.get(block) & with_hidden_uses);
        }
    }

    /// Records one slot's births within one block, and the points where its bit flips.
    fn walk_block(
        &mut self,
        position: usize,
        has_hidden_uses: bool,
        birth: Event,
        events: &[(Point, Event)],
    ) {
        let (block, bit) = (events[0].0.block, 1 << position);
        let mut flip = |index| self.changes.push((Point { block, index }, bit));
        // While the slot is live, the first instruction that is not yet known to need it.
        let mut needed_until = (self.live.get(block) & bit != 0).then_some(0);
        // Another path may lead here on which the slot is not live, so each block's first use is a birth.
        let mut awaits_first_use = birth == Event::Use;
        for &(point, event) in events {
            if event != Event::Use
                && let Some(end) = needed_until.take()
            {
                flip(match event {
                    _ if !has_hidden_uses => end,
                    Event::Start => point.index,
                    _ => point.index + 1,
                });
            }
            if event == Event::End {
                continue;
            }
            if needed_until.is_none() {
                flip(point.index);
            }
            if needed_until.is_none() || awaits_first_use {
                self.births.push((point, position));
            }
            (needed_until, awaits_first_use) = (Some(point.index + 1), false);
        }
        let is_needed_later = has_hidden_uses
            || self.cfg.successors(block).iter().any(|&next| self.live.get(next) & bit != 0);
        if let Some(end) = needed_until.filter(|_| !is_needed_later) {
            flip(end);
        }
    }
}
