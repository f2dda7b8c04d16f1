//! Where each slot's contents matter.
//!
//! A slot is born at a `lifetime.start`, or if it has none, wherever it is used. It lives until a
//! `lifetime.end`. If its address does not escape, it lives only while a use is still to come.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Intrinsic, Module, SecondaryMap, Slot, Value};
use rustc_hash::FxHashMap;

use super::operands::pointer_use;
use super::walk::{BlockSet, Point, points, predecessors, successors};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Event {
    Start,
    Use,
    End,
}

#[derive(Clone, Default)]
struct History {
    /// Grouped by block, and in order within each.
    events: Vec<(Point, Event)>,
    escapes: bool,
}

/// The instructions `first..=last` of a block. `enters` says that the slot is alive before the block starts.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    pub block: Block,
    pub first: usize,
    pub last: usize,
    pub enters: bool,
}

#[derive(Default)]
pub(crate) struct Life {
    pub births: Vec<Point>,
    pub stretches: Vec<Stretch>,
}

pub(crate) struct SlotLives<'a> {
    body: &'a Body,
    cfg: &'a Cfg,
    histories: SecondaryMap<Slot, History>,
    born: BlockSet,
    needed: BlockSet,
}

impl<'a> SlotLives<'a> {
    pub fn new(module: &Module, body: &'a Body, cfg: &'a Cfg, pinned: &[Slot]) -> Self {
        let mut histories = SecondaryMap::<Slot, History>::new();
        pinned.iter().for_each(|&slot| histories[slot].escapes = true);
        let mut derived = SecondaryMap::<Value, Option<Slot>>::new();
        for (point, inst) in points(body, cfg) {
            let data = &body[inst];
            for (position, value) in data.uses().enumerate() {
                let Some(slot) = body.as_slot(value).map(|(slot, _)| slot).or(derived[value])
                else {
                    continue;
                };
                let history = &mut histories[slot];
                let event = match data.op {
                    coro_ir::Op::Intrinsic(Intrinsic::LifetimeStart) => Event::Start,
                    coro_ir::Op::Intrinsic(Intrinsic::LifetimeEnd) => Event::End,
                    _ => Event::Use,
                };
                history.events.push((point, event));
                match (position < data.args.len())
                    .then(|| pointer_use(module, body, inst, position))
                {
                    Some(usage) if usage.forwards && data.op != coro_ir::Op::Select => {
                        derived[data.results[0]] = Some(slot)
                    }
                    Some(usage) => history.escapes |= usage.captures || usage.forwards,
                    None => history.escapes = true,
                }
            }
        }
        Self { body, cfg, histories, born: BlockSet::default(), needed: BlockSet::default() }
    }

    pub fn uses(&self, slot: Slot) -> impl Iterator<Item = Point> + '_ {
        self.histories[slot]
            .events
            .iter()
            .filter(|(_, event)| *event == Event::Use)
            .map(|(point, _)| *point)
    }

    pub fn markers(&self, slot: Slot) -> impl Iterator<Item = Point> + '_ {
        self.histories[slot]
            .events
            .iter()
            .filter(|(_, event)| *event != Event::Use)
            .map(|(point, _)| *point)
    }

    pub fn life(&mut self, slot: Slot) -> Life {
        let (body, cfg) = (self.body, self.cfg);
        let History { events, escapes } = &self.histories[slot];
        if events.iter().all(|(_, event)| *event != Event::Use) {
            return Life::default();
        }
        let birth = if events.iter().any(|(_, event)| *event == Event::Start) {
            Event::Start
        } else {
            Event::Use
        };
        let runs: Vec<&[(Point, Event)]> = events.chunk_by(|a, b| a.0.block == b.0.block).collect();
        let by_block: FxHashMap<Block, &[(Point, Event)]> =
            runs.iter().map(|&run| (run[0].0.block, run)).collect();
        let events_in = |block| by_block.get(&block).copied().unwrap_or(&[]);
        let has_marker = |block| events_in(block).iter().any(|(_, event)| *event != Event::Use);

        // Both sets hold the blocks at whose start the property holds.
        let leaves_alive = |run: &[(Point, Event)]| {
            run.iter()
                .rfind(|(_, event)| *event == birth || *event == Event::End)
                .is_some_and(|(_, event)| *event == birth)
        };
        let starts = runs
            .iter()
            .filter(|run| leaves_alive(run))
            .flat_map(|run| successors(body, run[0].0.block));
        self.born.fill(starts, |block| {
            successors(body, block).take(if has_marker(block) { 0 } else { usize::MAX })
        });
        let born = &self.born;
        let uses =
            runs.iter().filter(|run| !escapes && run[0].1 == Event::Use).map(|run| run[0].0.block);
        self.needed.fill(uses.filter(|&block| born.contains(block)), |block| {
            predecessors(cfg, block)
                .filter(|&from| born.contains(from) && events_in(from).is_empty())
        });
        let needed = &self.needed;

        let mut life = Life::default();
        let entered = if *escapes { born } else { needed };
        let others =
            runs.iter().map(|run| run[0].0.block).filter(|&block| !entered.contains(block));
        for block in entered.members().iter().copied().chain(others) {
            let is_needed_after =
                *escapes || successors(body, block).any(|next| needed.contains(next));
            let mut open = entered.contains(block).then_some(Stretch {
                block,
                first: 0,
                last: 0,
                enters: true,
            });
            let mut is_first_use = birth == Event::Use;
            for &(point, event) in events_in(block) {
                if event != Event::Use {
                    life.stretches.extend(open.take().map(|open| Stretch {
                        last: if *escapes { point.index } else { open.last },
                        ..open
                    }));
                }
                if event == Event::Start
                    || (event == Event::Use && (is_first_use || open.is_none()))
                {
                    life.births.push(point);
                    is_first_use = false;
                }
                if event != Event::End {
                    open.get_or_insert(Stretch {
                        block,
                        first: point.index,
                        last: 0,
                        enters: false,
                    })
                    .last = point.index;
                }
            }
            life.stretches.extend(open.map(|open| Stretch {
                last: if is_needed_after { usize::MAX } else { open.last },
                ..open
            }));
        }
        life
    }
}
