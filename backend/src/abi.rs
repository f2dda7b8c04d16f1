//! Where the C convention puts each argument and result.
//!
//! Cranelift's own assignment differs from the platform's for `i128`, aggregates and `byval`, and knows no
//! `f80`. So it is only given signatures whose outcome is certain: one value for each register, and then
//! whole words for the stack.

use coro_ir::{Abi, Convention, Param, Signature, Type};
use cranelift_codegen::ir::{self, AbiParam, ArgumentPurpose, types};
use cranelift_codegen::isa::CallConv;
use smallvec::SmallVec;

use crate::target::{Machine, Registers, Word};

/// Cranelift aligns the stack no further than this.
pub(crate) const STACK_ALIGN: u64 = 16;
/// How far apart results lie when there are too many for the registers.
pub(crate) const RESULT_STRIDE: u32 = 16;
/// x86-64 returns at most this many `f80` values on the x87 stack.
const X87_RESULT_REGISTERS: usize = 2;
/// More bytes of arguments than this are copied to the stack in one piece.
const MOST_BYTES_AS_WORDS: u64 = 128;

/// The Cranelift type that holds a value. An `i1` is 0 or 1, and the unused bits of an `f80` are zero.
pub(crate) fn machine_type(ty: Type) -> ir::Type {
    if ty == Type::F128 { types::I64X2 } else { coro_clif::clif_type(ty) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// At this position of the Cranelift signature. An `i128` takes the next position too.
    Register(usize),
    /// At this offset among the arguments on the stack, or in the memory for results.
    Memory(u64),
    /// The same, for an argument of which only the low two bytes are passed.
    Half(u64),
    /// A result on the x87 stack. The first is on top.
    X87,
}

#[derive(Default)]
pub(crate) struct Assignment {
    pub arguments: SmallVec<[Place; 8]>,
    pub results: SmallVec<[Place; 2]>,
    /// The argument registers, in order. Some may be padding.
    pub registers: Vec<AbiParam>,
    pub result_registers: Vec<AbiParam>,
    pub used: Registers,
    pub stack_size: u64,
    pub stack_align: u64,
    /// The position of the register that points to memory for the results, if they need it.
    pub result_memory: Option<usize>,
    /// The `sret` parameter, if the callee has to return it.
    pub returned_pointer: Option<usize>,
}

impl Assignment {
    pub fn new(machine: &Machine, signature: &Signature) -> Self {
        let mut assignment = Self::default();
        assignment.assign_results(machine, &signature.results);
        let mut may_take_result_pointer =
            signature.results.is_empty() && signature.convention == Convention::C;
        let mut rest = &signature.params[..];
        while let Some(first) = rest.first() {
            let (len, align) = match first.abi {
                Abi::Group { len, align, .. } => {
                    (usize::from(len).clamp(1, rest.len()), align.into())
                }
                _ => (1, 1),
            };
            let is_scalar = |param: &&Param| !matches!(param.abi, Abi::ByValue { .. });
            let (group, later) =
                rest.split_at(1 + rest[1..len].iter().take_while(is_scalar).count());
            rest = later;
            match first.abi {
                Abi::ByValue { size, align } if machine.passes_bytes_on_stack => {
                    let offset = assignment.reserve_stack(size, align.into());
                    assignment.arguments.push(Place::Memory(offset));
                }
                Abi::StructReturn if std::mem::take(&mut may_take_result_pointer) => {
                    if machine.has_result_pointer_register {
                        let position = assignment.add_result_pointer(machine);
                        assignment.arguments.push(Place::Register(position));
                    } else {
                        assignment.returned_pointer = Some(assignment.arguments.len());
                        assignment.assign_group(machine, group, align);
                    }
                }
                _ => assignment.assign_group(machine, group, align),
            }
        }
        assignment
    }

    fn assign_results(&mut self, machine: &Machine, results: &[Param]) {
        let needed = registers_for(results);
        if needed.int > machine.result_registers.int
            || needed.float > machine.result_registers.float
            || results.iter().filter(|result| result.ty == Type::F80).count() > X87_RESULT_REGISTERS
        {
            let offsets = (0..).step_by(RESULT_STRIDE as usize).take(results.len());
            self.results.extend(offsets.map(Place::Memory));
            self.result_memory = Some(self.add_result_pointer(machine));
            return;
        }
        for result in results {
            self.results.push(match result.ty {
                Type::F80 => Place::X87,
                _ => add_registers(&mut self.result_registers, result),
            });
        }
    }

    fn add_result_pointer(&mut self, machine: &Machine) -> usize {
        if machine.has_result_pointer_register {
            self.registers.push(AbiParam::special(types::I64, ArgumentPurpose::StructReturn));
        } else {
            self.add_int_register();
        }
        self.registers.len() - 1
    }

    fn add_int_register(&mut self) {
        self.registers.push(AbiParam::new(types::I64));
        self.used.int += 1;
    }

    /// The group goes all in registers, or all on the stack.
    fn assign_group(&mut self, machine: &Machine, group: &[Param], align: u64) {
        if machine.aligns_pairs && group[0].ty == Type::I128 && self.used.int % 2 == 1 {
            self.add_int_register();
        }
        let (needed, all) = (registers_for(group), machine.argument_registers);
        if self.used.int + needed.int <= all.int
            && self.used.float + needed.float <= all.float
            && group.iter().all(|param| param.ty != Type::F80)
        {
            self.used.int += needed.int;
            self.used.float += needed.float;
            let places = group.iter().map(|param| add_registers(&mut self.registers, param));
            self.arguments.extend(places);
            return;
        }
        if machine.spill_closes_registers && needed.int > 0 {
            self.fill_int_registers(machine);
        }
        if machine.spill_closes_registers && needed.float > 0 {
            self.used.float = all.float;
        }
        let mut end = self.reserve_stack(0, align.min(STACK_ALIGN));
        for param in group {
            let is_half = group[0].abi.packs_as_half(param.ty);
            let size = if is_half { 2 } else { param.ty.align() };
            let offset = end.next_multiple_of(size);
            self.arguments.push(if is_half { Place::Half(offset) } else { Place::Memory(offset) });
            end = offset + size;
        }
        self.stack_size = end.next_multiple_of(8);
    }

    /// Gives the offset of the reserved bytes. A size over 4 GiB is clamped, so that the sum cannot overflow; such a
    /// call is refused when it is lowered.
    fn reserve_stack(&mut self, size: u64, align: u64) -> u64 {
        self.stack_align = self.stack_align.max(align);
        let offset = self.stack_size.next_multiple_of(align.max(8));
        self.stack_size = offset + size.min(u32::MAX.into()).next_multiple_of(8);
        offset
    }

    pub fn fill_int_registers(&mut self, machine: &Machine) {
        while self.used.int < machine.argument_registers.int {
            self.add_int_register();
        }
    }

    /// Adds one more pointer behind all the arguments, where the callee does not look.
    pub fn add_trailing_word(&mut self, machine: &Machine) -> Word {
        let register = self.used.int;
        self.assign_group(machine, &[Type::Ptr.into()], 1);
        match self.arguments.last() {
            Some(&Place::Memory(offset)) => Word::Stack(offset as u32),
            _ => Word::IntRegister(register),
        }
    }

    pub fn passes_stack_in_one_piece(&self, machine: &Machine) -> bool {
        machine.passes_bytes_on_stack && self.stack_size > MOST_BYTES_AS_WORDS
    }

    /// What a caller passes. The registers come first, and then the stack.
    pub fn caller_signature(&mut self, machine: &Machine) -> ir::Signature {
        if self.stack_size > 0 {
            self.fill_int_registers(machine);
        }
        let mut params = self.registers.clone();
        if self.passes_stack_in_one_piece(machine) {
            let purpose = ArgumentPurpose::StructArgument(self.stack_size as u32);
            params.push(AbiParam::special(types::I64, purpose));
        } else {
            params.extend((0..self.stack_size / 8).map(|_| AbiParam::new(types::I64)));
        }
        let returns = self.result_registers.clone();
        ir::Signature { params, returns, call_conv: CallConv::SystemV }
    }
}

fn registers_for(params: &[Param]) -> Registers {
    let mut needed = Registers::default();
    for param in params {
        match param.ty {
            Type::F80 => {}
            Type::I128 => needed.int += 2,
            ty if ty.is_float() => needed.float += 1,
            _ => needed.int += 1,
        }
    }
    needed
}

fn add_registers(registers: &mut Vec<AbiParam>, param: &Param) -> Place {
    let place = Place::Register(registers.len());
    let plain = AbiParam::new(machine_type(param.ty));
    match (param.ty, param.abi) {
        (Type::I128, _) => registers.extend([AbiParam::new(types::I64); 2]),
        (Type::I1 | Type::I8 | Type::I16, Abi::ZeroExtend) => registers.push(plain.uext()),
        (Type::I1 | Type::I8 | Type::I16, Abi::SignExtend) => registers.push(plain.sext()),
        _ => registers.push(plain),
    }
    place
}
