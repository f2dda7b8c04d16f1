//! The intrinsics that outlive cleanup.

use coro_ir::{BinaryOp, Edge, InstData, IntCond, Intrinsic, Symbol, Type};
use cranelift_codegen::ir::{self, InstBuilder, types};

use super::{Lowered, Lowering, TRAP};
use crate::abi::machine_type;
use crate::program::{Referent, Role};
use crate::target::Stub;

impl Lowering<'_> {
    pub(super) fn lower_intrinsic(&mut self, data: &InstData, intrinsic: Intrinsic) -> Lowered {
        if intrinsic.is_coroutine_operation() {
            return Err(self.error(format!("`{intrinsic}` has to be lowered by the passes first")));
        }
        match data.results[..] {
            _ if intrinsic.is_processor_query() => self.lower_query(data, intrinsic)?,
            [] => self.lower_statement(data, intrinsic)?,
            [result] => {
                let value = self.lower_expression(data, intrinsic, self.body.ty(result))?;
                self.define(&data.results, &[value]);
            }
            _ => self.lower_overflow(data, intrinsic)?,
        }
        if let Some(normal) = data.edges.get(Edge::NORMAL) {
            self.jump(normal);
        }
        Ok(())
    }

    fn lower_statement(&mut self, data: &InstData, intrinsic: Intrinsic) -> Lowered {
        use Intrinsic::*;
        match intrinsic {
            LifetimeStart | LifetimeEnd | Assume => {}
            Memcpy => self.lower_copy(data, "memcpy")?,
            Memmove => self.lower_copy(data, "memmove")?,
            Memset => self.lower_fill(data)?,
            MaskedStore => {
                let [value, address, mask] = self.operands(data);
                let (done, set) = (self.new_block(), self.new_block());
                self.ins().brif(mask, set, &[], done, &[]);
                self.switch_to(set);
                self.store(self.body.ty(data.args[0]), value, (address, 0));
                self.ins().jump(done, &[]);
                self.switch_to(done);
            }
            Observe => self.barrier(),
            StackRestore => {
                let [kept] = self.operands(data);
                self.restore_dynamic_stack(kept)?;
            }
            VaStart => {
                let [list] = self.operands(data);
                self.start_va_list(list)?;
            }
            Trap => {
                // A conditional trap does not end the block, and the IR's does not either.
                let never = self.word(0);
                self.ins().trapz(never, TRAP);
            }
            DebugTrap => {
                self.ins().debugtrap();
            }
            Pause => {
                self.call_routine(Referent::Stub(Stub::Pause), &[], &[])?;
            }
            _ => unreachable!("`{intrinsic}` has a result"),
        }
        Ok(())
    }

    fn lower_expression(
        &mut self,
        data: &InstData,
        intrinsic: Intrinsic,
        ty: Type,
    ) -> Lowered<ir::Value> {
        use Intrinsic::*;
        let symbol = || self.body.as_symbol(data.args[0]);
        match intrinsic {
            TlsAddr => return self.thread_local_address(symbol().expect("it names a symbol")),
            EhTypeId => return Ok(self.module_selector(symbol())),
            _ => {}
        }
        let operands = self.values(&data.args);
        Ok(match (intrinsic, &operands[..]) {
            (MaskedLoad, &[address, mask, fallback]) => {
                let (done, set) = (self.new_block(), self.new_block());
                self.ins().brif(mask, set, &[], done, &[fallback.into()]);
                self.switch_to(set);
                let loaded = self.load(ty, (address, 0));
                self.ins().jump(done, &[loaded.into()]);
                self.switch_to(done);
                self.add_param(done, machine_type(ty))
            }
            (StackAlloc, &[size, _]) => {
                let align = self.body.as_bits(data.args[1]).unwrap_or(1) as u64;
                self.allocate_dynamic(size, align)?
            }
            (StackSave, []) => self.newest_block(),
            (Freeze, &[value]) => self.wrap(ty, value),
            (Ctlz | Cttz | Ctpop | Bswap | BitReverse, &[value]) => {
                self.count_or_permute_bits(intrinsic, ty, value)
            }
            (Rotl, &[value, amount]) => self.rotate_left(ty, value, amount),
            (SMin, &[a, b]) => self.pick(IntCond::Slt, ty, a, b),
            (SMax, &[a, b]) => self.pick(IntCond::Sgt, ty, a, b),
            (UMin, &[a, b]) => self.pick(IntCond::Ult, ty, a, b),
            (UMax, &[a, b]) => self.pick(IntCond::Ugt, ty, a, b),
            (FNeg | FAbs | CopySign, operands) => self.change_sign(intrinsic, ty, operands),
            (Sqrt | Floor | Ceil | FTrunc, &[value]) => {
                self.float_function(intrinsic, ty, value)?
            }
            _ => unreachable!("the verifier checks the operands of `{intrinsic}`"),
        })
    }

    fn lower_overflow(&mut self, data: &InstData, intrinsic: Intrinsic) -> Lowered {
        let (op, signed) = match intrinsic {
            Intrinsic::SAddOverflow => (BinaryOp::Add, true),
            Intrinsic::UAddOverflow => (BinaryOp::Add, false),
            Intrinsic::SSubOverflow => (BinaryOp::Sub, true),
            Intrinsic::USubOverflow => (BinaryOp::Sub, false),
            Intrinsic::SMulOverflow => (BinaryOp::Mul, true),
            Intrinsic::UMulOverflow => (BinaryOp::Mul, false),
            _ => unreachable!("`{intrinsic}` has at most one result"),
        };
        let (ty, operands) = (self.body.ty(data.args[0]), self.operands(data));
        let (wrapped, overflowed) = self.with_overflow(op, signed, ty, operands)?;
        self.define(&data.results, &[wrapped, overflowed]);
        Ok(())
    }

    /// Without a linker, the symbol stands for a record that says where each thread's instance is.
    fn thread_local_address(&mut self, symbol: Symbol) -> Lowered<ir::Value> {
        if self.program.has_thread_locals() {
            let global = self.global_value(symbol);
            return Ok(self.ins().tls_value(types::I64, global));
        }
        let function = match self.program.roles[symbol] {
            Role::Defined => "__emutls_get_address",
            _ => "__tls_get_addr",
        };
        let record = self.symbol_address(symbol);
        self.call_library(function, &[(Type::Ptr, record)], Type::Ptr)
    }
}
