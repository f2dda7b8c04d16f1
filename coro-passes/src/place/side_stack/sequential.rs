//! Tells whether a coroutine has only one child at a time, so that its children can take turns in one block.

use coro_ir::block_masks::BATCH;
use coro_ir::cfg::Cfg;
use coro_ir::slot_liveness::Event;
use coro_ir::{Body, Module, Slot};

use crate::analysis::coroutine::Shape;
use crate::analysis::slot_lives::SlotLives;

/// Whether none of these slots starts while another is alive. No edge shows when exposed code runs, so a marker there
/// makes the answer no. So do more slots than one batch of the liveness analysis holds.
pub(super) fn take_turns(module: &Module, body: &Body, children: &[Slot]) -> bool {
    if children.len() > BATCH {
        return false;
    }
    let cfg = Cfg::new(body);
    let shape = Shape::new(body, &cfg);
    let mut lives = SlotLives::new(module, body, &cfg, children);
    let mut starts = Vec::new();
    for (position, &child) in children.iter().enumerate() {
        for &(point, event) in lives.events(child) {
            if shape.is_exposed(point) {
                return false;
            }
            if event == Event::Start {
                starts.push((point, position));
            }
        }
    }
    let liveness = lives.solve(children);
    starts.into_iter().all(|(point, position)| liveness.at(point) & !(1 << position) == 0)
}
