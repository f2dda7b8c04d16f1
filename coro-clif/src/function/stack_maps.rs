//! Reads the references out of the stack maps.
//!
//! cranelift-frontend keeps each reference in a slot of its own, and lists the slot at each call that it is live across.
//! Such a slot becomes a variable again, so that the builder can place the reference anew: a cleanup or an await adds
//! calls that the front end never saw. Any other entry stays where it is, with its call.

use coro_ir::builder::Root;
use coro_ir::{Const, Intrinsic, Op, Type, Variable};
use cranelift_codegen::ir::{self, InstructionData as Data, Opcode, UserStackMapEntry};
use rustc_hash::FxHashMap;

use super::Translator;
use crate::types::{Refusal, ir_type};
use crate::{marker, pointers};

#[derive(Clone, Copy)]
pub(super) struct Spill {
    variable: Variable,
    ty: Type,
}

impl<'i> Translator<'_, 'i> {
    fn entries(&self, inst: ir::Inst) -> &'i [UserStackMapEntry] {
        self.function.dfg.user_stack_map_entries(inst).unwrap_or_default()
    }

    /// Finds the listed slots that are only ever loaded and stored whole, as the type that is listed.
    pub(super) fn find_spills(&mut self) -> Refusal {
        let (function, dfg) = (self.function, &self.function.dfg);
        let mut listed = FxHashMap::<ir::StackSlot, Option<ir::Type>>::default();
        for entry in marker::insts(function).flat_map(|inst| self.entries(inst)) {
            let size = function.sized_stack_slots[entry.slot].size;
            let is_whole = entry.offset == 0 && size == entry.ty.bytes();
            listed
                .entry(entry.slot)
                .or_insert(Some(entry.ty))
                .take_if(|ty| !is_whole || *ty != entry.ty);
        }
        if listed.is_empty() {
            return Ok(());
        }
        for inst in marker::insts(function) {
            for (position, value) in dfg.inst_values(inst).enumerate() {
                let Some((slot, start)) = pointers::slot_address(function, value) else { continue };
                let accessed = match (dfg.insts[inst], position) {
                    (Data::Load { opcode: Opcode::Load, .. }, 0) => Some(dfg.first_result(inst)),
                    (Data::Store { opcode: Opcode::Store, args, .. }, 1) => Some(args[0]),
                    _ => None,
                };
                let is_at_start = start == 0 && dfg.insts[inst].load_store_offset() == Some(0);
                let accessed = accessed.filter(|_| is_at_start).map(|it| dfg.value_type(it));
                if let Some(ty) = listed.get_mut(&slot) {
                    ty.take_if(|ty| Some(*ty) != accessed);
                }
            }
        }
        for slot in function.sized_stack_slots.keys() {
            if let Some(&Some(ty)) = listed.get(&slot) {
                let is_address = self.importer.pointers.slot_holds_address(self.unit, slot);
                let ty = if is_address { Type::Ptr } else { ir_type(ty)? };
                let variable = self.builder.declare_variable(ty, &slot.to_string());
                self.spills.insert(slot, Spill { variable, ty });
            }
        }
        Ok(())
    }

    /// Translates a load or store of a slot that is a variable. Gives false for any other.
    pub(super) fn access_spill(
        &mut self,
        inst: ir::Inst,
        address: ir::Value,
        stored: Option<ir::Value>,
    ) -> bool {
        let slot = pointers::slot_address(self.function, address);
        let Some(&spill) = slot.and_then(|(slot, _)| self.spills.get(&slot)) else { return false };
        match stored {
            Some(value) => {
                let mut value = self.value_as(value, spill.ty);
                // The builder roots no constant, but Cranelift lists one like any value.
                if self.builder.body.as_const(value).is_some_and(|it| it != Const::ZERO) {
                    value = self.builder.compute(Op::Intrinsic(Intrinsic::Freeze), &[value], None);
                }
                self.builder.write(spill.variable, value);
            }
            None => {
                let value = self.builder.read(spill.variable);
                self.values[self.function.dfg.first_result(inst)] = Some(value);
            }
        }
        true
    }

    /// Comes after a call. What its stack map lists is a reference, and is live even if nothing else uses it.
    pub(super) fn keep_references_alive(&mut self, call: ir::Inst) {
        for entry in self.entries(call) {
            if let Some(spill) = self.spills.get(&entry.slot) {
                let reference = self.builder.read(spill.variable);
                self.builder.declare_reference(reference);
                self.builder.compute(Op::Intrinsic(Intrinsic::Freeze), &[reference], None);
            }
        }
    }

    /// The entries of a call's stack map whose slots stay in memory.
    pub(super) fn roots_in_memory(&mut self, call: ir::Inst) -> Refusal<Vec<Root>> {
        let mut roots = Vec::new();
        for entry in self.entries(call) {
            if self.spills.contains_key(&entry.slot) {
                continue;
            }
            if self.is_coroutine {
                return Err(
                    "in a coroutine, a stack map cannot name a slot that is more than one \
                    reference, or whose address is taken"
                        .into(),
                );
            }
            let place = Const::Slot(self.slot(entry.slot)?, entry.offset.into());
            let address = self.builder.body.constant(Type::Ptr, place);
            roots.push(Root { address, ty: ir_type(entry.ty)? });
        }
        Ok(roots)
    }
}
