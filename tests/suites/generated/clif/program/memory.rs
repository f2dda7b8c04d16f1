//! Slots, loads and stores. The constants here lay out the driver's memory.

use cranelift_codegen::ir::instructions::InstructionFormat as Format;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    AliasRegionData, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind, Value,
};

use super::pointers::WINDOW;
use super::writer::Writer;
use crate::forms::{Immediates, trap_code};

/// The size of each area of the memory, and of the driver's two variables.
pub const AREA: u32 = 64;
/// The first area is in no alias region, and the next two have one each. Nothing writes to this one.
const READ_ONLY: i32 = 3 * AREA as i32;
pub const ITEM: i32 = READ_ONLY + AREA as i32;
/// Variables are stored here as they go out of scope, in cells of 16 bytes.
const OUTPUT: i32 = ITEM + 16;
const OUTPUT_CELLS: usize = 110;
/// An access this far beyond any area faults.
const FAULT_DISTANCE: i64 = 4096;

#[derive(Clone, Copy)]
pub struct Slot {
    pub slot: StackSlot,
    pub size: u32,
    align: u32,
    pub region: Option<u32>,
}

/// Bytes that may be accessed.
struct Object {
    base: Value,
    start: i32,
    size: u32,
    align: u32,
    flags: MemFlagsData,
}

impl Writer<'_> {
    fn flags_in(&mut self, region: Option<u32>) -> MemFlagsData {
        let data = region.map(|user_id| AliasRegionData { user_id, description: "".into() });
        let region = data.map(|data| self.b.func.dfg.alias_regions.insert(data));
        MemFlagsData::new().with_notrap().with_alias_region(region)
    }

    /// Gives the function its slots and its first pointer.
    pub fn declare_memory(&mut self) {
        for number in 0..self.random.one_of(&[0, 0, 1, 2, 3]) {
            let size = self.random.one_of(&[8, 16, WINDOW, WINDOW + 8]);
            let shift = self.random.one_of(&[0, 3, 4]);
            let data = StackSlotData::new(StackSlotKind::ExplicitSlot, size, shift);
            let slot = self.b.create_sized_stack_slot(data);
            let region = self.random.percent(20).then_some(10 + number);
            // Cranelift aligns every slot to a word.
            self.slots.push(Slot { slot, size, align: 8.max(1 << shift), region });
            let (flags, value) = (self.flags_in(region), self.value(I64));
            let address = self.b.ins().stack_addr(I64, slot, 0);
            for offset in (0..size as i32).step_by(8) {
                self.b.ins().store(flags, value, address, offset);
            }
        }
        let pointer = self.pointer();
        self.declare_pointer(pointer);
    }

    /// A value that no compiler can know.
    pub fn input(&mut self, ty: Type) -> Value {
        let area = self.random.one_of(&[0, READ_ONLY]);
        let offset = area + 8 * self.random.below(7) as i32;
        self.b.ins().load(ty, MemFlagsData::new().with_notrap(), self.memory, offset)
    }

    fn observe(&mut self, value: Value) {
        let offset = OUTPUT + 16 * self.random.below(OUTPUT_CELLS) as i32;
        self.b.ins().store(MemFlagsData::new().with_notrap(), value, self.memory, offset);
    }

    /// Ends the scope of the variables from this position on.
    pub fn observe_from(&mut self, first: usize) {
        for (variable, _) in self.variables.split_off(first) {
            let value = self.b.use_var(variable);
            self.observe(value);
        }
    }

    pub fn observe_slots(&mut self) {
        for Slot { slot, size, region, .. } in self.slots.clone() {
            let (flags, mut sum) = (self.flags_in(region), self.b.ins().iconst(I64, 0));
            let address = self.b.ins().stack_addr(I64, slot, 0);
            for offset in (0..size as i32).step_by(8) {
                let word = self.b.ins().load(I64, flags, address, offset);
                sum = self.b.ins().isub(word, sum);
            }
            self.observe(sum);
        }
    }

    /// An object of at least this size and alignment.
    fn object(&mut self, bytes: u32, align: u32, writes: bool) -> Object {
        let is_fit = |slot: &&Slot| slot.size >= bytes && slot.align >= align;
        let slots: Vec<Slot> = self.slots.iter().filter(is_fit).copied().collect();
        let flags = self.flags_in(None);
        let area = Object { base: self.memory, start: 0, size: AREA, align: 16, flags };
        match self.random.below(100) {
            0..40 if !slots.is_empty() => {
                let Slot { slot, size, align, region } = self.random.one_of(&slots);
                let skipped = self.random.one_of(&[0, size / 2]) as i32;
                let base = self.b.ins().stack_addr(I64, slot, skipped);
                Object { base, start: -skipped, size, align, flags: self.flags_in(region) }
            }
            40..60 if align <= 8 => Object { base: self.pointer(), size: WINDOW, align: 8, ..area },
            60..66 => Object { base: self.symbol(0), ..area },
            66..74 if !writes => {
                let flags = self.random.one_of(&[flags, flags.with_can_move()]).with_readonly();
                Object { start: READ_ONLY, flags, ..area }
            }
            _ => {
                let number = self.random.below(3) as u32;
                let flags = self.flags_in((number > 0).then_some(number));
                Object { start: (number * AREA) as i32, flags, ..area }
            }
        }
    }

    fn bad_address(&mut self) -> Value {
        match self.random.percent(50) {
            true => self.b.ins().iconst(I64, 0),
            false => self.b.ins().iadd_imm_u(self.memory, FAULT_DISTANCE),
        }
    }

    /// An access that always traps, with a store before it that has to be seen and one after it that must not.
    pub fn fault(&mut self) {
        let (before, after, address) = (self.value(I64), self.value(I64), self.bad_address());
        let flags = self.flags_in(None);
        let traps = flags.with_trap_code(Some(trap_code(self.random.next().into())));
        self.b.ins().store(flags, before, self.memory, OUTPUT);
        match self.random.percent(50) {
            true => _ = self.b.ins().load(I32, traps, address, 8),
            false => _ = self.b.ins().store(traps, after, address, 0),
        }
        self.b.ins().store(flags, after, self.memory, OUTPUT);
    }

    /// Reads a word of which only one byte was written, and keeps that byte. The slot's alignment is checked too.
    pub fn use_fresh_slot(&mut self) {
        let (size, shift) = (8 + self.random.below(9) as u32, self.random.below(5) as u8);
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, size, shift);
        let (slot, byte) = (self.b.create_sized_stack_slot(data), self.value(I8));
        let position = self.random.below(8) as i32;
        self.b.ins().stack_store(I64, byte, slot, position);
        self.maybe_suspend();
        let word = self.b.ins().stack_load(I64, I64, slot, 0);
        let kept = self.b.ins().band_imm_u(word, 0xff << (8 * position));
        self.assign(kept);
        if self.random.percent(40) {
            let address = self.b.ins().stack_addr(I64, slot, 0);
            let misalignment = self.b.ins().band_imm_u(address, (1 << shift) - 1);
            self.assign(misalignment);
        }
    }

    /// An address and what goes with it, for an access of so many bytes.
    fn place(&mut self, bytes: u32, is_atomic: bool, writes: bool) -> (Value, Immediates) {
        let Object { mut base, start, size, align, mut flags } =
            self.object(bytes, if is_atomic { bytes } else { 1 }, writes);
        let is_aligned = is_atomic || (align >= bytes && self.random.percent(70));
        let step = if is_aligned { bytes } else { 1 };
        let mut places = (size - bytes) / step + 1;
        if is_aligned && self.random.percent(50) {
            flags.set_aligned();
        }
        let can_fault = base == self.memory && !flags.can_move();
        if !flags.can_move() && self.random.percent(50) {
            flags = flags.with_trap_code(Some(trap_code(self.random.next().into())));
            if can_fault && self.random.percent(25) {
                let faults = self.rare_condition();
                let beyond = self.bad_address();
                base = self.b.ins().select(faults, beyond, base);
            }
        }
        if self.random.percent(20) {
            let limit = 1 << places.ilog2();
            let index = self.index(limit);
            let distance = self.b.ins().imul_imm_u(index, i64::from(step));
            let (a, b) = self.random.one_of(&[(base, distance), (distance, base)]);
            base = self.b.ins().iadd(a, b);
            places -= limit - 1;
        }
        if self.random.percent(10) {
            base = self.disguise(base);
        }
        let wanted = start + (self.random.below(places as usize) as u32 * step) as i32;
        let offset = match self.random.below(10) {
            _ if is_atomic => 0,
            0 => self.random.one_of(&[0, -8, 1 << 20, -1 << 30]),
            _ => wanted,
        };
        if offset != wanted {
            base = self.b.ins().iadd_imm_s(base, i64::from(wanted - offset));
        }
        (base, Immediates { flags, offset, bits: 0 })
    }

    pub fn access(&mut self) {
        let accesses = &self.catalogue.accesses;
        // The plain load and store come first, and have the most types.
        let groups = if self.random.percent(50) { &accesses[..2] } else { accesses };
        let form = self.pick(groups);
        let (position, bytes) = form.access().expect("it is an access");
        let is_atomic = !matches!(form.opcode.format(), Format::Load | Format::Store);
        let (address, immediates) = self.place(bytes, is_atomic, form.opcode.can_store());
        let operand = |(n, &ty)| match ty {
            _ if n == position => address,
            // On x86-64 Cranelift stores a stale register if both halves are one value.
            I128 if is_atomic => {
                let low = self.value(I64);
                self.b.ins().sextend(I128, low)
            }
            _ => self.value(ty),
        };
        let args: Vec<Value> = form.args.iter().enumerate().map(operand).collect();
        self.maybe_suspend();
        for result in self.emit(form, &args, immediates) {
            self.assign(result);
        }
    }
}
