//! Pointers, and the ways in which a program hides them from the importer.
//!
//! A *pointer* is the address of [`WINDOW`] initialised bytes, aligned to a word and in no alias region. It may be passed
//! around and disguised, but never becomes data.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32X2, I64};
use cranelift_codegen::ir::{GlobalValueData, InstBuilder, StackSlotData, StackSlotKind, Value};

use super::memory::{AREA, Slot};
use super::writer::Writer;

pub const WINDOW: u32 = 32;

impl Writer<'_> {
    pub fn declare_pointer(&mut self, pointer: Value) {
        let variable = self.b.declare_var(I64);
        self.b.def_var(variable, pointer);
        self.pointers.push(variable);
    }

    /// The address of one of the driver's variables, this many bytes in.
    pub fn symbol(&mut self, offset: u32) -> Value {
        let (host, is_thread_local) = (self.context.host, self.random.percent(40));
        let id = if is_thread_local { host.thread_local } else { host.global };
        let global = self.module.declare_data_in_func(id, self.b.func);
        if is_thread_local {
            let start = self.b.ins().tls_value(I64, global);
            return self.b.ins().iadd_imm_u(start, i64::from(offset));
        }
        if let GlobalValueData::Symbol { offset: own, .. } = &mut self.b.func.global_values[global]
        {
            *own = i64::from(offset).into();
        }
        self.b.ins().symbol_value(I64, global)
    }

    /// A pointer that outlives the function.
    pub fn lasting_pointer(&mut self) -> Value {
        let offset = self.random.one_of(&[0, 8, AREA - WINDOW]);
        match self.random.percent(40) {
            true => self.symbol(offset),
            false => self.b.ins().iadd_imm_u(self.memory, i64::from(offset)),
        }
    }

    pub fn pointer(&mut self) -> Value {
        let is_fit = |slot: &&Slot| slot.size >= WINDOW && slot.region.is_none();
        let slots: Vec<Slot> = self.slots.iter().filter(is_fit).copied().collect();
        if !slots.is_empty() && self.random.percent(50) {
            let Slot { slot, size, .. } = self.random.one_of(&slots);
            return self.b.ins().stack_addr(
                I64,
                slot,
                self.random.one_of(&[0, size - WINDOW]) as i32,
            );
        }
        if !self.pointers.is_empty() && self.random.percent(60) {
            return self.b.use_var(self.random.one_of(&self.pointers));
        }
        self.lasting_pointer()
    }

    pub fn move_pointer(&mut self) {
        let (mut pointer, other) = (self.pointer(), self.pointer());
        match self.random.below(4) {
            0 => {
                let condition = self.condition();
                pointer = self.b.ins().select(condition, pointer, other);
            }
            1 => {
                let is_same = self.b.ins().icmp(IntCC::Equal, pointer, other);
                self.assign(is_same);
            }
            _ => pointer = self.disguise(pointer),
        }
        self.b.def_var(self.random.one_of(&self.pointers), pointer);
    }

    /// The same address, by way of integers or of memory.
    pub fn disguise(&mut self, address: Value) -> Value {
        match self.random.below(6) {
            0 => {
                let key = self.value(I64);
                let hidden = self.b.ins().bxor(address, key);
                self.maybe_suspend();
                self.b.ins().bxor(hidden, key)
            }
            1 => {
                // The sum lies in another object than its base.
                let other = self.pointer();
                let distance = self.b.ins().isub(address, other);
                self.maybe_suspend();
                self.b.ins().iadd(other, distance)
            }
            2 => {
                let data = StackSlotData::new(StackSlotKind::ExplicitSlot, 16, 3);
                let (cell, offset) =
                    (self.b.create_sized_stack_slot(data), self.random.one_of(&[0, 8]));
                self.b.ins().stack_store(I64, address, cell, offset);
                self.maybe_suspend();
                let ty = self.random.one_of(&[I64, I64, F64, I32X2]);
                match self.b.ins().stack_load(I64, ty, cell, offset) {
                    loaded if ty == I64 => loaded,
                    loaded => {
                        self.b.ins().stack_store(I64, loaded, cell, 8 - offset);
                        self.b.ins().stack_load(I64, I64, cell, 8 - offset)
                    }
                }
            }
            3 => {
                // On the way it is out of its object's bounds, like a tagged pointer.
                let tag = self.random.one_of(&[1, -1, -64, 4000, 1 << 40]);
                let tagged = self.b.ins().iadd_imm_s(address, tag);
                self.maybe_suspend();
                let tag = self.b.ins().iconst(I64, tag);
                self.b.ins().isub(tagged, tag)
            }
            4 => self.call(self.context.host.launder, &[address])[0],
            _ => {
                let number = self.value(I64);
                self.mix_with_number(address, number)
            }
        }
    }

    /// Gives the address, out of a `select` that makes the number look like one too, as a union would.
    pub fn mix_with_number(&mut self, address: Value, number: Value) -> Value {
        let one = self.b.ins().iconst(I64, 1);
        let always = self.call(self.context.host.launder, &[one])[0];
        self.b.ins().select(always, address, number)
    }
}
