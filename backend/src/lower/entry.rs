//! The callee's side of the C convention: parameters, `va_list` and results.

use coro_ir::{Abi, Convention, Param, Type};
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::packed_option::ReservedValue;

use super::slots::Area;
use super::{Lowered, Lowering, Values};
use crate::abi::{Assignment, Place};
use crate::program::Referent;
use crate::target::{Registers, Stub, VaField, X87};

/// On both targets the caller's arguments lie above the saved frame pointer and the return address.
const ARGUMENTS_FROM_FRAME_POINTER: i64 = 16;

#[derive(Default)]
pub(super) struct Entry {
    /// Whether Cranelift assigns the registers. The other fields are then unused.
    is_native: bool,
    assignment: Assignment,
    /// The memory for results, or the `sret` pointer that has to be returned.
    result_pointer: Option<ir::Value>,
    /// Of a variadic function: the registers of its named arguments, and where the others are saved.
    variadic: Option<(Registers, Area)>,
}

impl Lowering<'_> {
    pub(super) fn lower_entry(&mut self) -> Lowered {
        let (signature, body) = (self.signature, self.body);
        if !self.machine.has_x87 {
            self.refuse_x87(signature.params.iter().chain(&signature.results).map(|it| it.ty))?;
        }
        let block = self.block(body.entry());
        if let Some(native) = self.native_signature(signature) {
            let params: Values =
                native.params.iter().map(|param| self.add_param(block, param.value_type)).collect();
            self.cursor.func.signature = native;
            self.define_from_clif(&body[body.entry()].params, &params);
            self.entry.is_native = true;
            return Ok(());
        }
        let assignment = Assignment::new(self.machine, signature);
        let mut params = assignment.registers.clone();
        if signature.fixed.is_some() {
            let (all, named) = (self.machine.argument_registers, assignment.used);
            params.extend((named.int..all.int).map(|_| AbiParam::new(types::I64)));
            params.extend((named.float..all.float).map(|_| AbiParam::new(types::I64X2)));
        }
        let mut returns = assignment.result_registers.clone();
        returns.extend(assignment.returned_pointer.map(|_| AbiParam::new(types::I64)));
        // Both conventions preserve the same registers, so every caller can call a tail function as a C function.
        // That is cheaper: Cranelift assumes that an exception from a tail callee clobbers every register.
        let call_conv = match signature.convention {
            Convention::Tail => CallConv::Tail,
            _ => CallConv::SystemV,
        };
        let registers: Values =
            params.iter().map(|param| self.add_param(block, param.value_type)).collect();
        self.cursor.func.signature = ir::Signature { params, returns, call_conv };

        if signature.fixed.is_some() {
            self.save_unnamed_registers(assignment.used, &registers[assignment.registers.len()..])?;
        }
        let values = &body[body.entry()].params;
        for ((param, &place), &value) in
            signature.params.iter().zip(&assignment.arguments).zip(values)
        {
            self.values[value] = self.receive_param(param, place, &registers).into();
        }
        self.entry.result_pointer = match assignment.returned_pointer {
            Some(index) => self.values[values[index]].expand(),
            None => assignment.result_memory.map(|position| registers[position]),
        };
        self.entry.assignment = assignment;
        Ok(())
    }

    fn receive_param(&mut self, param: &Param, place: Place, registers: &[ir::Value]) -> ir::Value {
        let address = match place {
            Place::Register(position) => return self.receive(param, &registers[position..]),
            Place::Memory(offset) => self.stack_argument(offset),
            Place::Half(offset) => {
                let address = self.stack_argument(offset);
                let half = self.load(Type::I16, (address, 0));
                let bits = self.ins().uextend(types::I32, half);
                return self.float_from_bits(param.ty, bits);
            }
            Place::X87 => unreachable!("only results are on the x87 stack"),
        };
        if matches!(param.abi, Abi::ByValue { .. }) && self.machine.passes_bytes_on_stack {
            return address;
        }
        let value = self.load(param.ty, (address, 0));
        self.receive_bit(param, value)
    }

    fn stack_argument(&mut self, offset: u64) -> ir::Value {
        let frame_pointer = self.ins().get_frame_pointer(types::I64);
        self.add_offset(frame_pointer, ARGUMENTS_FROM_FRAME_POINTER + offset as i64)
    }

    fn save_unnamed_registers(&mut self, named: Registers, unnamed: &[ir::Value]) -> Lowered {
        let all = self.machine.argument_registers;
        let floats_start = all.int * 8;
        let area = self.new_area((floats_start + all.float * 16).into(), 16)?;
        let start = self.area_address(area, 0);
        let offsets = (named.int..all.int)
            .map(|index| index * 8)
            .chain((named.float..all.float).map(|index| floats_start + index * 16));
        for (offset, &register) in offsets.zip(unnamed) {
            self.store_raw(register, (start, offset as i32));
        }
        self.entry.variadic = Some((named, area));
        Ok(())
    }

    pub(super) fn start_va_list(&mut self, list: ir::Value) -> Lowered {
        let Some((named, saved)) = self.entry.variadic else {
            return Err(self.error("`va.start` is in a function that is not variadic"));
        };
        for (offset, field) in (self.machine.va_list)(named) {
            let value = match field {
                VaField::Int(number) => self.constant(Type::I32, number as u128),
                VaField::Stack => self.stack_argument(self.entry.assignment.stack_size),
                VaField::Saved(offset) => self.area_address(saved, offset.into()),
            };
            self.store_raw(value, (list, offset));
        }
        Ok(())
    }

    pub(super) fn lower_return(&mut self, values: &[coro_ir::Value]) -> Lowered {
        if self.entry.is_native {
            let values = self.clif_values(values);
            self.ins().return_(&values);
            return Ok(());
        }
        let values = &self.values(values);
        let assignment = &self.entry.assignment;
        let (places, returns_pointer) =
            (assignment.results.clone(), assignment.returned_pointer.is_some());
        let mut registers =
            Values::from_elem(ir::Value::reserved_value(), assignment.result_registers.len());
        // In reverse, so that the first `f80` ends up on top of the x87 stack.
        for ((result, place), &value) in self.signature.results.iter().zip(places).zip(values).rev()
        {
            match place {
                Place::Register(position) => self.send(result, value, &mut registers[position..]),
                Place::Memory(offset) => {
                    let memory = self.entry.result_pointer.expect("these results have memory");
                    self.store(result.ty, value, (memory, offset as i32));
                }
                Place::Half(_) => unreachable!("only arguments are packed"),
                Place::X87 => {
                    self.call_routine(
                        Referent::Stub(Stub::X87(X87::Push)),
                        &[(Type::I128, value)],
                        &[],
                    )?;
                }
            }
        }
        registers.extend(self.entry.result_pointer.filter(|_| returns_pointer));
        self.ins().return_(&registers);
        Ok(())
    }
}
