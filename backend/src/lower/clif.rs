//! Writes back what came from Cranelift's IR: its instructions, its signatures and its memory flags.

use coro_clif::{Operation, clif_flags, clif_signature, clif_type};
use coro_ir::clif::COLD;
use coro_ir::clif::StackMapEdit;
use coro_ir::{Access, AccessHints, Convention, Inst, InstData, Signature, Type, Value};
use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{self, AliasRegionData, Endianness, InstBuilder, MemFlagsData};
use cranelift_codegen::isa::CallConv;

use super::{Lowered, Lowering, Values};
use crate::abi::machine_type;

impl Lowering<'_> {
    /// Lowers a call of a declaration that stands for a part of Cranelift's IR.
    pub(super) fn lower_construct(&mut self, construct: &str, data: &InstData) -> Lowered {
        match StackMapEdit::of(construct) {
            Some(edit) => self.edit_stack_map(edit, &data.args[1..])?,
            None if construct == COLD => {}
            None => self.lower_operation(construct, data)?,
        }
        if let Some(normal) = data.edges.first() {
            self.jump(normal);
        }
        Ok(())
    }

    fn lower_operation(&mut self, name: &str, data: &InstData) -> Lowered {
        let mut args = self.clif_values(&data.args[1..]);
        if Operation(name).is_atomic_write() {
            for arg in &mut args {
                *arg = self.with_separate_halves(*arg)?;
            }
        }
        let types: Vec<_> = data.results.iter().map(|&it| clif_type(self.body.ty(it))).collect();
        let dfg = &mut self.cursor.func.dfg;
        let Some((instruction, control)) = Operation(name).instruction(dfg, &args, &types) else {
            return Err(self.error(format!("Cranelift has no instruction `{name}` of these types")));
        };
        let inst = dfg.make_inst(instruction);
        dfg.make_inst_results(inst, control);
        let (results, place) = (Values::from(dfg.inst_results(inst)), self.cursor.srcloc());
        self.cursor.insert_inst(inst);
        self.cursor.func.set_srcloc(inst, place);
        self.define_from_clif(&data.results, &results);
        self.has_operations = true;
        // The IR's call does not end its block.
        if instruction.opcode().is_terminator() {
            let rest = self.new_block();
            self.switch_to(rest);
            self.after_trap = Some(rest);
        }
        Ok(())
    }

    /// On x86-64, Cranelift's atomic store or exchange of an `i128` writes a stale register if both halves are one value.
    /// The passes and Cranelift's own optimiser can make them so, but neither sees through memory behind a barrier.
    fn with_separate_halves(&mut self, value: ir::Value) -> Lowered<ir::Value> {
        if self.cursor.func.dfg.value_type(value) != ir::types::I128 {
            return Ok(value);
        }
        let area = self.new_area(Type::I128.bytes(), Type::I128.align())?;
        let address = (self.area_address(area, 0), 0);
        self.store_raw(value, address);
        self.barrier();
        Ok(self.load(Type::I128, address))
    }

    /// A `.coro` file can give an instruction operands that it does not take.
    pub(super) fn verify(&mut self) -> Lowered {
        let function = &*self.cursor.func;
        let errors = cranelift_codegen::verify_function(function, &*self.program.isa).err();
        let Some(error) = errors.and_then(|errors| errors.0.into_iter().next()) else {
            return Ok(());
        };
        if let AnyEntity::Inst(inst) = error.location
            && !function.srcloc(inst).is_default()
        {
            self.loc = self.body[Inst::from_u32(function.srcloc(inst).bits())].loc;
        }
        Err(self.error(format!("Cranelift's verifier refuses this: {}", error.message)))
    }

    /// The signature for Cranelift, if the registers are its to assign.
    pub(super) fn native_signature(&self, signature: &Signature) -> Option<ir::Signature> {
        let guest = self.program.guest.as_ref().map(|guest| guest.call_conv);
        let is_native = matches!(signature.convention, Convention::Cranelift(_)) || guest.is_some();
        is_native.then(|| clif_signature(signature, guest.unwrap_or(CallConv::SystemV)))
    }

    /// The values, in the types that Cranelift's own signatures and instructions give them.
    pub(super) fn clif_values(&mut self, values: &[Value]) -> Values {
        let convert = |&value: &Value| {
            let lowered = self.value(value);
            self.reinterpret(lowered, clif_type(self.body.ty(value)))
        };
        values.iter().map(convert).collect()
    }

    pub(super) fn define_from_clif(&mut self, values: &[Value], lowered: &[ir::Value]) {
        for (&value, &lowered) in values.iter().zip(lowered) {
            self.values[value] =
                self.reinterpret(lowered, machine_type(self.body.ty(value))).into();
        }
    }

    /// The same bits as another type of that size.
    pub(super) fn reinterpret(&mut self, value: ir::Value, to: ir::Type) -> ir::Value {
        if self.cursor.func.dfg.value_type(value) == to {
            return value;
        }
        self.ins().bitcast(to, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    pub(super) fn opaque_constant(&mut self, ty: Type, bits: u128) -> ir::Value {
        if ty == Type::F16 {
            return self.ins().f16const(ir::immediates::Ieee16::with_bits(bits as u16));
        }
        // On AArch64 Cranelift has no `vconst` of less than 64 bits.
        if let Some(integer) = ir::Type::int_with_byte_size(ty.bytes() as u16)
            && integer.bits() < 64
        {
            let bits = self.ins().iconst(integer, bits as i64);
            return self.reinterpret(bits, clif_type(ty));
        }
        let bytes = &bits.to_le_bytes()[..ty.bytes() as usize];
        let bytes = self.cursor.func.dfg.constants.insert(bytes.into());
        self.ins().vconst(clif_type(ty), bytes)
    }

    /// `readonly` and the alias regions speak of one function, so inlining ends them.
    pub(super) fn flags(&mut self, mut access: Access) -> MemFlagsData {
        if self.loc.inlined_at.is_some() {
            access.hints &= AccessHints::ALIGNED;
        }
        let region = access.region.filter(|_| self.body.inlined_calls.is_empty()).map(|user_id| {
            let guest = self.program.guest.as_ref();
            let stated = guest.and_then(|guest| guest.regions.get(&user_id)).cloned();
            let data = stated.unwrap_or(AliasRegionData { user_id, description: "".into() });
            self.cursor.func.dfg.alias_regions.insert(data)
        });
        clif_flags(access).with_alias_region(region)
    }
}
