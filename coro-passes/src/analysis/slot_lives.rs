//! Gives [`coro_ir::slot_liveness`] the uses of each slot, as the local pointer analysis finds them.
//!
//! Only the uses of a slot whose pointers are all derived from its address by arithmetic are certain. Any other slot
//! has hidden uses, and lives by its markers alone.

use coro_ir::cfg::Cfg;
use coro_ir::slot_liveness::{Event, History, SlotLiveness};
use coro_ir::{Body, Module, SecondaryMap, Slot};

use super::coroutine::Shape;
use super::pointers::Pointers;
use super::spills::Spills;
use super::walk::{Point, points};

pub(crate) struct SlotLives<'a> {
    histories: SecondaryMap<Slot, History>,
    liveness: SlotLiveness<'a>,
}

impl<'a> SlotLives<'a> {
    /// The `pinned` slots have hidden uses, whatever the code shows.
    pub fn new(module: &Module, body: &Body, cfg: &'a Cfg, pinned: &[Slot]) -> Self {
        let pointers = Pointers::of_slots(module, body, cfg, &Shape::default(), &Spills::default());
        let mut histories = SecondaryMap::<Slot, History>::new();
        for (point, inst) in points(body, cfg) {
            for slot in body[inst].uses().filter_map(|value| pointers.base(body, value)) {
                histories[slot].events.push((point, Event::of(&body[inst])));
            }
        }
        let indirect = body.slots.keys().filter(|&slot| !pointers.is_direct(slot));
        for slot in indirect.chain(pinned.iter().copied()) {
            histories[slot].has_hidden_uses = true;
        }
        Self { histories, liveness: SlotLiveness::new(cfg) }
    }

    pub fn events(&self, slot: Slot) -> &[(Point, Event)] {
        &self.histories[slot].events
    }

    /// The liveness of a batch of slots, which go by their positions in it.
    pub fn solve(&mut self, batch: &[Slot]) -> &SlotLiveness<'a> {
        let histories: Vec<&History> = batch.iter().map(|&slot| &self.histories[slot]).collect();
        self.liveness.solve(&histories);
        &self.liveness
    }
}
