//! The inline assembly that has a meaning in the IR: barriers, hints, and questions to the processor.
//!
//! Libraries wrap `cpuid` and the cycle counters in many different moves, so the code is not matched as a whole. It
//! is run on a model of the registers, each of which holds a value of the IR. Anything unknown refuses it all.

use coro_ir::{Access, BinaryOp, CastOp, Intrinsic, Op, Ordering, Type, Value};
use rustc_hash::FxHashMap;

use super::asm_syntax::{Assembly, Operand, Operands, Register, Statement};
use super::calls::Site;
use super::{Translator, Typed};
use crate::cursor::unescape;
use crate::fault::{Result, shown};
use crate::types::{Kind, Scalar, TypeId};

/// An `i64`, or none for whatever the compiler had left in a register. That may be saved and put back, but not used.
type Contents = Option<Value>;

struct State<'a> {
    operands: Operands<'a>,
    /// The registers that the code has changed.
    written: FxHashMap<Register, Contents>,
    stack: Vec<Contents>,
}

impl<'s> Translator<'_, 's> {
    pub(super) fn assembly(&mut self, assembly: &Assembly<'s>, site: &Site<'s>) -> Result<Typed> {
        self.run_assembly(assembly, site).ok_or_else(|| {
            let code = shown(&unescape(assembly.code)).replace("$$", "$");
            self.unsupported(format!("inline assembly (`{}`)", code.trim()))
        })
    }

    fn run_assembly(&mut self, assembly: &Assembly<'s>, site: &Site<'s>) -> Option<Typed> {
        let operands = assembly.operands(site, &mut self.unit.types)?;
        let statements = assembly.statements(&operands)?;
        for &(output, input) in &operands.tied_to_memory {
            let address = *output.values.first().filter(|&&it| self.body.ty(it) == Type::Ptr)?;
            self.store_value(input, address, Access::default()).ok()?;
        }
        // Even empty assembly may read and write whatever it can reach.
        let mut observed: Vec<_> = site.args.iter().flat_map(|arg| arg.values.clone()).collect();
        observed.retain(|&value| self.body.ty(value) == Type::Ptr);
        if observed.is_empty() {
            observed.push(self.body.null());
        }
        for pointer in observed {
            self.perform(Intrinsic::Observe, &[pointer]);
        }

        let mut state = State { operands, written: FxHashMap::default(), stack: Vec::new() };
        for statement in &statements {
            self.run_statement(&mut state, statement)?;
        }
        let mut result = Typed { ty: site.result.ty, ..Typed::void() };
        for &(register, ty) in &state.operands.outputs {
            match (state.written.get(&register), state.operands.inputs.get(&register)) {
                (None, Some(input)) if self.has_same_scalars(input.ty, ty) => {
                    result.values.extend_from_slice(&input.values);
                }
                _ => {
                    let (word, int) = (self.read(&state, register)?, self.register_int(ty)?);
                    result.values.push(self.resize(word, Type::I64.into(), int, false));
                }
            }
        }
        state.stack.is_empty().then_some(result)
    }

    fn run_statement(&mut self, state: &mut State<'_>, statement: &Statement) -> Option<()> {
        match (statement.mnemonic.as_str(), &statement.operands[..]) {
            ("nop", []) => {}
            ("pause" | "yield" | "isb", []) => drop(self.perform(Intrinsic::Pause, &[])),
            ("int3", []) | ("int", [Operand::Immediate(3)]) => {
                self.perform(Intrinsic::DebugTrap, &[]);
            }
            ("lfence" | "sfence" | "mfence", []) | ("dmb" | "dsb", [_]) => {
                self.body.append(self.block, Op::Fence(Ordering::SeqCst), &[], &[], self.loc);
            }
            ("prefetcht0" | "prefetcht1" | "prefetcht2" | "prefetchnta", _)
            | ("prefetch" | "prefetchw" | "prfm" | "prfum", _) => {}
            ("mrs", [Operand::Register(to, _), Operand::Other(name)]) => {
                let value = self.read_system_register(name.as_bytes())?;
                state.written.insert(*to, Some(value));
            }
            _ if self.unit.is_aarch64 => return None,
            (mnemonic, []) => self.run_x86_query(state, mnemonic)?,
            (mnemonic, operands) => self.run_x86_move(state, mnemonic, operands)?,
        }
        Some(())
    }

    /// Reads one of AArch64's system registers, as `mrs` does. Only the counter and its frequency are known.
    pub(super) fn read_system_register(&mut self, name: &[u8]) -> Option<Value> {
        let intrinsic = match &name.to_ascii_lowercase()[..] {
            b"cntvct_el0" => Intrinsic::CycleCounter,
            b"cntfrq_el0" => Intrinsic::Aarch64Cntfrq,
            _ => return None,
        };
        self.unit.is_aarch64.then(|| self.intrinsic(intrinsic, &[], Type::I64))
    }

    fn run_x86_query(&mut self, state: &mut State<'_>, mnemonic: &str) -> Option<()> {
        use Register::{Ax, Bx, Cx, Dx};
        let (intrinsic, inputs, outputs): (_, &[_], &[_]) = match mnemonic {
            "rdtsc" => (Intrinsic::CycleCounter, &[], &[Ax, Dx]),
            "rdtscp" => (Intrinsic::X86Rdtscp, &[], &[Ax, Dx, Cx]),
            "xgetbv" => (Intrinsic::X86Xgetbv, &[Cx], &[Ax, Dx]),
            "cpuid" => (Intrinsic::X86Cpuid, &[Ax, Cx], &[Ax, Bx, Cx, Dx]),
            _ => return None,
        };
        let mut args = Vec::new();
        for &register in inputs {
            // Most leaves of `cpuid` have no subleaf, and code that only wants a barrier gives neither.
            let word = self.read(state, register).unwrap_or_else(|| self.bits(Type::I64, 0));
            args.push(self.cast(CastOp::Trunc, word, Type::I32));
        }
        let mut halves = Vec::new();
        for result in self.results_in_table(intrinsic, &args) {
            halves.push(self.cast(CastOp::Trunc, result, Type::I32));
            if self.body.ty(result) == Type::I64 {
                let high = self.binary_with(BinaryOp::LShr, result, 32);
                halves.push(self.cast(CastOp::Trunc, high, Type::I32));
            }
        }
        for (&register, half) in outputs.iter().zip(halves) {
            state.written.insert(register, Some(self.cast(CastOp::ZExt, half, Type::I64)));
        }
        Some(())
    }

    /// What saves a register around a query, or puts its results together.
    fn run_x86_move(
        &mut self,
        state: &mut State<'_>,
        mnemonic: &str,
        operands: &[Operand],
    ) -> Option<()> {
        let (&Operand::Register(to, bits @ (32 | 64)), sources) = operands.split_last()? else {
            return None;
        };
        let source = match *sources {
            [] => None,
            [Operand::Register(from, own)] if own == bits => self.read(state, from),
            [Operand::Immediate(number)] => Some(self.bits(Type::I64, number.into())),
            _ => return None,
        };
        let old = self.read(state, to);
        let name = match mnemonic.strip_suffix(if bits == 64 { 'q' } else { 'l' }) {
            Some(name) if !matches!(name, "sh" | "sa") => name,
            _ => mnemonic,
        };
        let new = match (name, sources) {
            ("push", []) if bits == 64 => {
                state.stack.push(old);
                return Some(());
            }
            ("pop", []) if bits == 64 => state.stack.pop()?,
            ("mov", [_]) => source,
            ("xchg", &[Operand::Register(other, _)]) => {
                self.write(state, other, bits, old);
                source
            }
            ("xor", &[Operand::Register(other, _)]) if other == to => Some(self.bits(Type::I64, 0)),
            ("or", [_]) => Some(self.binary(BinaryOp::Or, old?, source?)),
            ("add", [_]) => Some(self.binary(BinaryOp::Add, old?, source?)),
            ("shl" | "sal", &[Operand::Immediate(amount)]) if amount < bits => {
                Some(self.binary_with(BinaryOp::Shl, old?, amount.into()))
            }
            _ => return None,
        };
        self.write(state, to, bits, new);
        Some(())
    }

    fn read(&mut self, state: &State<'_>, register: Register) -> Contents {
        if let Some(&contents) = state.written.get(&register) {
            return contents;
        }
        let input = state.operands.inputs.get(&register)?;
        let int = self.register_int(input.ty)?;
        let is_signed = state.operands.signed_immediates.contains(&register)
            && self.body.as_bits(input.values[0]).is_some()
            && int.bits > 1;
        Some(self.resize(input.values[0], int, Type::I64.into(), is_signed))
    }

    /// Writing the low half of a register clears the rest.
    fn write(&mut self, state: &mut State<'_>, register: Register, bits: u32, contents: Contents) {
        let mask = Scalar::int(bits).mask();
        let contents = contents.map(|word| self.binary_with(BinaryOp::And, word, mask));
        state.written.insert(register, contents);
    }

    /// The type as an integer that fits a register.
    fn register_int(&self, ty: TypeId) -> Option<Scalar> {
        match self.unit.types[ty].kind {
            Kind::Scalar(scalar) if scalar.is_int() && scalar.bits <= 64 => Some(scalar),
            _ => None,
        }
    }

    fn has_same_scalars(&mut self, one: TypeId, other: TypeId) -> bool {
        let [one, other] = [one, other].map(|ty| self.unit.types.scalars(ty, self.at).ok());
        one.is_some() && one == other
    }
}
