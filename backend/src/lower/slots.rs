//! Gives each slot its bytes of the stack frame.

use coro_ir::{SecondaryMap, Slot};
use cranelift_codegen::ir::{self, InstBuilder, types};

use super::{Lowered, Lowering, sharing, stack_maps};
use crate::abi::STACK_ALIGN;

/// The most that one function's slots may take together.
const MAX_FRAME_SIZE: u64 = 1 << 30;

/// Memory in the frame.
#[derive(Clone, Copy)]
pub(super) struct Area {
    slot: ir::StackSlot,
    size: u64,
    align: u64,
}

#[derive(Default)]
pub(super) struct Slots {
    areas: SecondaryMap<Slot, Option<Area>>,
    total_size: u64,
}

impl Lowering<'_> {
    pub(super) fn place_slots(&mut self) -> Lowered {
        let body = self.body;
        if body.slots.is_empty() {
            return Ok(());
        }
        let is_root = stack_maps::root_slots(&self.program.module, body);
        let (mut groups, mut is_grouped) = (sharing::groups(body, self.cfg), SecondaryMap::new());
        for group in &mut groups {
            group.retain(|&slot| !is_root[slot]);
            for &slot in &*group {
                is_grouped[slot] = true;
            }
        }
        let mut uses = SecondaryMap::<Slot, u64>::new();
        for &inst in self.cfg.order().iter().flat_map(|&block| &body[block].insts) {
            for (slot, _) in body[inst].uses().filter_map(|value| body.as_slot(value)) {
                uses[slot] += 1;
                if !std::mem::replace(&mut is_grouped[slot], true) {
                    groups.push(vec![slot]);
                }
            }
        }
        groups.retain(|group| !group.is_empty());
        // The first bytes of the frame have the shortest addresses, so they go to the slots with the fewest bytes for each use.
        groups.sort_by_cached_key(|group| {
            body[group[0]].size / group.iter().map(|&slot| uses[slot]).sum::<u64>().max(1)
        });
        for group in groups {
            let align = group.iter().fold(1, |align, &slot| body[slot].align.max(align));
            let area = self.new_area(body[group[0]].size, align)?;
            for slot in group {
                self.slots.areas[slot] = Some(area);
            }
        }
        Ok(())
    }

    pub(super) fn new_area(&mut self, size: u64, align: u64) -> Lowered<Area> {
        let padded = size.max(1).saturating_add(align.saturating_sub(STACK_ALIGN));
        self.slots.total_size = self.slots.total_size.saturating_add(padded);
        if self.slots.total_size > MAX_FRAME_SIZE {
            let name = &self.program.module[self.symbol].name;
            return Err(self.error(format!("`{name}` needs over {MAX_FRAME_SIZE} bytes of stack")));
        }
        let shift = align.clamp(1, STACK_ALIGN).ilog2() as u8;
        let data = ir::StackSlotData::new(ir::StackSlotKind::ExplicitSlot, padded as u32, shift);
        Ok(Area { slot: self.cursor.func.create_sized_stack_slot(data), size, align })
    }

    pub(super) fn area_address(&mut self, area: Area, offset: i64) -> ir::Value {
        if area.align <= STACK_ALIGN && (0..area.size as i64).contains(&offset) {
            return self.ins().stack_addr(types::I64, area.slot, offset as i32);
        }
        let mut start = self.ins().stack_addr(types::I64, area.slot, 0);
        if area.align > STACK_ALIGN {
            start = self.align_up(start, area.align);
        }
        self.add_offset(start, offset)
    }

    pub(super) fn align_up(&mut self, address: ir::Value, align: u64) -> ir::Value {
        let past = self.add_offset(address, align as i64 - 1);
        self.ins().band_imm_s(past, -(align as i64))
    }

    /// The address of new memory in the frame.
    pub(super) fn scratch(&mut self, size: u64, align: u64) -> Lowered<ir::Value> {
        let area = self.new_area(size, align)?;
        Ok(self.area_address(area, 0))
    }

    /// A place in a slot, if its distance from the stack pointer is fixed.
    pub(super) fn place_in_frame(&self, slot: Slot, offset: i64) -> Option<(ir::StackSlot, u32)> {
        let area = self.slots.areas[slot].filter(|area| area.align <= STACK_ALIGN)?;
        (0..area.size as i64).contains(&offset).then_some((area.slot, offset as u32))
    }

    pub(super) fn slot_address(&mut self, slot: Slot, offset: i64) -> ir::Value {
        self.area_address(self.slots.areas[slot].expect("every used slot is placed"), offset)
    }
}
