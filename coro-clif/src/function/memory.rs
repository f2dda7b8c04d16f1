//! Addresses, loads and stores.

use coro_ir::{Access, BinaryOp, CastOp, Const, Intrinsic, Op, Symbol, Type, Value};
use cranelift_codegen::ir::{
    self, Endianness, Function, GlobalValueData, InstructionData as Data, Opcode,
};

use super::Translator;
use crate::import::Use;
use crate::marker;
use crate::pointers::{self, LEAST_ADDRESS};
use crate::types::{Refusal, ir_access, ir_type};

/// How a load or store that the IR has differs from a plain one: the type in memory, and the cast from or to it.
fn narrowing(function: &Function, inst: ir::Inst) -> Option<Option<(Type, CastOp)>> {
    let data = &function.dfg.insts[inst];
    if data.memflags_data(&function.dfg)?.explicit_endianness() == Some(Endianness::Big) {
        return None;
    }
    Some(match data.opcode() {
        Opcode::Load | Opcode::Store => None,
        Opcode::Uload8 => Some((Type::I8, CastOp::ZExt)),
        Opcode::Uload16 => Some((Type::I16, CastOp::ZExt)),
        Opcode::Uload32 => Some((Type::I32, CastOp::ZExt)),
        Opcode::Sload8 => Some((Type::I8, CastOp::SExt)),
        Opcode::Sload16 => Some((Type::I16, CastOp::SExt)),
        Opcode::Sload32 => Some((Type::I32, CastOp::SExt)),
        Opcode::Istore8 => Some((Type::I8, CastOp::Trunc)),
        Opcode::Istore16 => Some((Type::I16, CastOp::Trunc)),
        Opcode::Istore32 => Some((Type::I32, CastOp::Trunc)),
        _ => return None,
    })
}

/// Cranelift takes it that no bytes are touched both in an alias region and outside it, so a function keeps all its
/// regions or none. An [`Operation`](crate::Operation) has none, and a slot may share its bytes of a frame.
pub(super) fn can_keep_regions(function: &Function, is_coroutine: bool) -> bool {
    let loses_region = |inst: ir::Inst| {
        let data = &function.dfg.insts[inst];
        matches!(data, Data::Load { .. } | Data::Store { .. })
            && data.alias_region(&function.dfg).is_some()
            && narrowing(function, inst).is_none()
    };
    (!is_coroutine || function.sized_stack_slots.is_empty())
        && !marker::insts(function).any(loses_region)
}

impl Translator<'_, '_> {
    /// Gives false, and emits nothing, if the instruction is no address or access that the IR has.
    pub(super) fn memory(&mut self, inst: ir::Inst) -> Refusal<bool> {
        let dfg = &self.function.dfg;
        let address = match dfg.insts[inst] {
            Data::StackAddr { stack_slot, .. } if self.spills.contains_key(&stack_slot) => {
                return Ok(true);
            }
            Data::StackAddr { stack_slot, offset, .. } => {
                let constant = Const::Slot(self.slot(stack_slot)?, offset.into());
                self.builder.body.constant(Type::Ptr, constant)
            }
            Data::FuncAddr { func_ref, .. } => {
                let symbol = self.function_symbol(func_ref, Use::Function)?;
                self.builder.body.symbol_address(symbol)
            }
            Data::UnaryGlobalValue { global_value, .. } => self.global(global_value)?,
            Data::Load { .. } | Data::Store { .. } => return self.load_or_store(inst),
            _ => return Ok(false),
        };
        let result = dfg.first_result(inst);
        self.refuse_narrow_address(result)?;
        self.values[result] = Some(address);
        Ok(true)
    }

    pub(super) fn refuse_narrow_address(&self, address: ir::Value) -> Refusal {
        match self.function.dfg.value_type(address) {
            ir::types::I64 => Ok(()),
            ty => Err(format!("an address of type `{ty}` is not supported")),
        }
    }

    pub(super) fn function_symbol(&mut self, callee: ir::FuncRef, usage: Use) -> Refusal<Symbol> {
        let callee = &self.function.dfg.ext_funcs[callee];
        self.importer.symbol(self.function, &callee.name, callee.colocated, usage)
    }

    fn global(&mut self, global: ir::GlobalValue) -> Refusal<Value> {
        let GlobalValueData::Symbol { name, offset, colocated, tls } =
            &self.function.global_values[global]
        else {
            return Err("a global value that is no symbol is not supported".into());
        };
        let usage = Use::Data { thread_local: *tls };
        let symbol = self.importer.symbol(self.function, name, *colocated, usage)?;
        let body = &mut self.builder.body;
        if !tls {
            return Ok(body.constant(Type::Ptr, Const::Symbol(symbol, offset.bits())));
        }
        let (variable, offset) = (body.symbol_address(symbol), body.int(Type::I64, offset.bits()));
        let start = self.builder.compute(Op::Intrinsic(Intrinsic::TlsAddr), &[variable], None);
        Ok(self.builder.compute(Op::PtrAdd, &[start, offset], None))
    }

    fn load_or_store(&mut self, inst: ir::Inst) -> Refusal<bool> {
        let (function, dfg) = (self.function, &self.function.dfg);
        let (&address, stored) = dfg.inst_args(inst).split_last().expect("it has an address");
        self.refuse_narrow_address(address)?;
        if self.access_spill(inst, address, stored.first().copied()) {
            return Ok(true);
        }
        let Some(narrowing) = narrowing(function, inst) else { return Ok(false) };
        let (address, access) = self.access(inst, address);
        if let &[value] = stored {
            let mut value = self.value(value);
            if let Some((ty, op)) = narrowing {
                value = self.plain(value);
                value = self.builder.cast(op, value, ty);
            }
            self.builder.emit(Op::Store(access), &[value, address], None, Vec::new());
            return Ok(true);
        }
        let result = dfg.first_result(inst);
        let ty = narrowing.map_or(self.type_of(result)?, |(ty, _)| ty);
        let mut value = self.builder.compute(Op::Load(access), &[address], Some(ty));
        if let Some((_, op)) = narrowing {
            value = self.builder.cast(op, value, ir_type(dfg.value_type(result))?);
        }
        self.values[result] = Some(value);
        Ok(true)
    }

    fn access(&mut self, inst: ir::Inst, base: ir::Value) -> (Value, Access) {
        let (function, data) = (self.function, &self.function.dfg.insts[inst]);
        let flags = data.memflags_data(&function.dfg).expect("it is a load or store");
        let mut access = ir_access(flags, data.load_store_offset().unwrap_or(0));
        let region = flags.alias_region().filter(|_| self.keeps_regions);
        access.region = region.map(|region| function.dfg.alias_regions[region].user_id);
        let is_in_slot = pointers::slot_address(function, base).is_some();
        if is_in_slot || u64::from(access.offset.unsigned_abs()) < LEAST_ADDRESS {
            return (self.value_as(base, Type::Ptr), access);
        }
        // The offset may be the address, and the operand an index.
        let offset = self.builder.body.int(Type::I64, std::mem::take(&mut access.offset));
        let operands = [self.value_as(base, Type::I64), offset];
        let sum = self.builder.compute(Op::Binary(BinaryOp::Add), &operands, None);
        (self.convert(sum, Type::Ptr), access)
    }
}
