//! Lists in each call's stack map the places that a `root` has named and no `unroot` since.

use std::collections::BTreeMap;

use coro_clif::clif_type;
use coro_ir::clif::StackMapEdit;
use coro_ir::{Block, Body, Module, SecondaryMap, Slot, Value};
use cranelift_codegen::ir::{self, UserStackMapEntry};

use super::{Lowered, Lowering};

#[derive(Default)]
pub(super) struct Roots {
    open: Places,
    on_exit: SecondaryMap<Block, Places>,
}

/// The type of the entry for each slot and offset.
type Places = BTreeMap<(ir::StackSlot, u32), ir::Type>;

/// The slots that a `root` names. An exception can skip the `unroot`, so they never share their bytes.
pub(super) fn root_slots(module: &Module, body: &Body) -> SecondaryMap<Slot, bool> {
    let mut is_root = SecondaryMap::new();
    for inst in body.live_insts() {
        let construct = body.direct_callee(inst).and_then(|callee| module[callee].clif_construct());
        if construct.and_then(StackMapEdit::of).is_some()
            && let Some((slot, _)) = body[inst].args.get(1).and_then(|&it| body.as_slot(it))
        {
            is_root[slot] = true;
        }
    }
    is_root
}

impl Lowering<'_> {
    /// A place is listed only if it is on every way here. A loop leaves the list as it found it, so the edges that
    /// close one add nothing.
    pub(super) fn inherit_roots(&mut self, block: Block) {
        let (cfg, roots) = (self.cfg, &mut self.roots);
        let sources = cfg.incoming(block).iter().map(|edge| edge.from);
        let mut earlier = sources.filter(|&from| cfg.position(from) < cfg.position(block));
        roots.open = earlier.next().map(|first| roots.on_exit[first].clone()).unwrap_or_default();
        for other in earlier {
            roots.open.retain(|place, ty| roots.on_exit[other].get(place) == Some(ty));
        }
    }

    pub(super) fn hand_on_roots(&mut self, block: Block) {
        if !self.roots.open.is_empty() {
            self.roots.on_exit[block] = std::mem::take(&mut self.roots.open);
        }
    }

    pub(super) fn edit_stack_map(&mut self, edit: StackMapEdit, args: &[Value]) -> Lowered {
        let place = args.first().and_then(|&address| self.body.as_slot(address));
        let Some((slot, offset)) =
            place.and_then(|(slot, offset)| self.place_in_frame(slot, offset))
        else {
            return Err(self.error(
                "a stack map can name only a place in a slot that is aligned to 16 or less",
            ));
        };
        match edit {
            StackMapEdit::Root(ty) => self.roots.open.insert((slot, offset), clif_type(ty)),
            StackMapEdit::Unroot => self.roots.open.remove(&(slot, offset)),
        };
        Ok(())
    }

    pub(super) fn attach_stack_map(&mut self, call: ir::Inst) {
        if !self.roots.open.is_empty() {
            let entry = |(&(slot, offset), &ty)| UserStackMapEntry { ty, slot, offset };
            self.cursor
                .func
                .dfg
                .append_user_stack_map_entries(call, self.roots.open.iter().map(entry));
        }
    }
}
