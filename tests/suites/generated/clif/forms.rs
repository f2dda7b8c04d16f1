//! Finds the instructions that Cranelift can compile for a target.
//!
//! Every opcode that is no branch or call, and names no entity, is tried with all the types that its constraints allow.
//! So an instruction of a new release is generated without being listed here.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64};
use cranelift_codegen::ir::instructions::{InstructionFormat as Format, ResolvedConstraint};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    AbiParam, AtomicRmwOp, DataFlowGraph, Endianness, Function, InstBuilder,
    InstructionData as Data, MemFlagsData, Opcode, TrapCode, Value,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::{Context, verify_function};

use crate::panics;

pub const INTEGERS: [Type; 5] = [I8, I16, I32, I64, I128];
const OTHER_TYPES: [Type; 18] = [
    F16, F32, F64, F128, I8X2, I8X4, I16X2, I8X8, I16X4, I32X2, F32X2, I8X16, I16X8, I32X4, I64X2,
    F16X8, F32X4, F64X2,
];

/// An opcode with its types, and with the immediates that decide whether it compiles.
#[derive(Clone, Debug)]
pub struct Form {
    pub opcode: Opcode,
    pub control: Type,
    pub args: Vec<Type>,
    /// Which condition, or which atomic operation.
    variant: usize,
    order: Option<Endianness>,
}

/// The immediates that any form takes as they come.
#[derive(Clone, Copy)]
pub struct Immediates {
    pub flags: MemFlagsData,
    pub offset: i32,
    /// The source of a constant, a lane, a shuffle or a trap code.
    pub bits: u128,
}

impl Immediates {
    pub fn of(bits: u128) -> Self {
        Self { flags: MemFlagsData::new(), offset: 0, bits }
    }
}

pub fn trap_code(bits: u128) -> TrapCode {
    TrapCode::unwrap_user(1 + (bits % 100) as u8)
}

impl Form {
    /// Which operand is an address, and how many bytes it names.
    pub fn access(&self) -> Option<(usize, u32)> {
        use Opcode::*;
        let bytes = match self.opcode {
            Uload8 | Sload8 | Istore8 => 1,
            Uload16 | Sload16 | Istore16 => 2,
            Uload32 | Sload32 | Istore32 => 4,
            Uload8x8 | Sload8x8 | Uload16x4 | Sload16x4 | Uload32x2 | Sload32x2 => 8,
            _ if self.opcode.can_load() || self.opcode.can_store() => self.control.bytes(),
            _ => return None,
        };
        let is_store = matches!(self.opcode.format(), Format::Store | Format::StoreNoOffset);
        Some((usize::from(is_store), bytes))
    }

    pub fn data(&self, dfg: &mut DataFlowGraph, args: &[Value], with: Immediates) -> Option<Data> {
        let Immediates { flags, offset, bits } = with;
        let (opcode, offset, code) = (self.opcode, offset.into(), trap_code(bits));
        let (two, three) = (|| [args[0], args[1]], || [args[0], args[1], args[2]]);
        let lane = (bits % u128::from(self.control.lane_count())) as u8;
        let flags = self.order.map_or(flags, |order| flags.with_endianness(order));
        let mut flags = || dfg.mem_flags.insert(flags).ok();
        Some(match opcode.format() {
            Format::NullAry => Data::NullAry { opcode },
            Format::Unary => Data::Unary { opcode, arg: args[0] },
            Format::Binary => Data::Binary { opcode, args: two() },
            Format::Ternary => Data::Ternary { opcode, args: three() },
            Format::BinaryImm8 => Data::BinaryImm8 { opcode, arg: args[0], imm: lane },
            Format::TernaryImm8 => Data::TernaryImm8 { opcode, args: two(), imm: lane },
            Format::IntAddTrap => Data::IntAddTrap { opcode, args: two(), code },
            Format::IntCompare => {
                Data::IntCompare { opcode, args: two(), cond: IntCC::all()[self.variant] }
            }
            Format::FloatCompare => {
                Data::FloatCompare { opcode, args: two(), cond: FloatCC::all()[self.variant] }
            }
            Format::Shuffle => {
                let lanes = bits.to_le_bytes().map(|lane| lane % 32);
                Data::Shuffle { opcode, args: two(), imm: dfg.immediates.push(lanes[..].into()) }
            }
            Format::Load => Data::Load { opcode, arg: args[0], offset, flags: flags()? },
            Format::Store => Data::Store { opcode, args: two(), offset, flags: flags()? },
            Format::LoadNoOffset => Data::LoadNoOffset { opcode, arg: args[0], flags: flags()? },
            Format::StoreNoOffset => Data::StoreNoOffset { opcode, args: two(), flags: flags()? },
            Format::AtomicCas => Data::AtomicCas { opcode, args: three(), flags: flags()? },
            Format::AtomicRmw => {
                let op = AtomicRmwOp::all()[self.variant];
                Data::AtomicRmw { opcode, args: two(), op, flags: flags()? }
            }
            Format::UnaryImm => {
                let bits = bits as u64 & u64::MAX >> 64u32.saturating_sub(self.control.bits());
                Data::UnaryImm { opcode, imm: (bits as i64).into() }
            }
            Format::UnaryIeee16 => Data::UnaryIeee16 { opcode, imm: Ieee16::with_bits(bits as _) },
            Format::UnaryIeee32 => Data::UnaryIeee32 { opcode, imm: Ieee32::with_bits(bits as _) },
            Format::UnaryIeee64 => Data::UnaryIeee64 { opcode, imm: Ieee64::with_bits(bits as _) },
            Format::UnaryConst => {
                let bytes = &bits.to_le_bytes()[..self.results()[0].bytes() as usize];
                Data::UnaryConst { opcode, constant_handle: dfg.constants.insert(bytes.into()) }
            }
            _ => return None,
        })
    }

    pub fn results(&self) -> Vec<Type> {
        let constraints = self.opcode.constraints();
        let results = 0..constraints.num_fixed_results();
        results.map(|n| constraints.result_type(n, self.control)).collect()
    }

    /// Cranelift compiles some forms that it does not really support, to code that leaves rubbish in a register.
    fn is_supported(&self, isa: &dyn TargetIsa) -> bool {
        use Opcode::*;
        let (results, opcode) = (self.results(), self.opcode);
        let converts = matches!(opcode, FcvtToUint | FcvtToSint | FcvtToUintSat | FcvtToSintSat)
            || matches!(opcode, FcvtFromUint | FcvtFromSint | Bmask);
        if converts && self.args[0].lane_count() != self.control.lane_count() {
            return false;
        }
        let least_vector = if isa.name() == "x64" { 128 } else { 64 };
        let is_only_moved =
            |ty: &Type| *ty == F16X8 || (ty.is_vector() && ty.bits() < least_vector);
        matches!(opcode, Load | Store | Vconst | Bitcast | Select)
            || !self.args.iter().chain(&results).any(is_only_moved)
    }

    /// Whether a function of this one instruction compiles.
    fn compiles(&self, isa: &dyn TargetIsa) -> bool {
        let compile = || {
            let mut function = Function::new();
            function.signature.call_conv = CallConv::SystemV;
            function.signature.params.extend(self.args.iter().copied().map(AbiParam::new));
            function.signature.returns.extend(self.results().into_iter().map(AbiParam::new));
            let block = function.dfg.make_block();
            function.layout.append_block(block);
            let dfg = &mut function.dfg;
            let args: Vec<_> =
                self.args.iter().map(|&it| dfg.append_block_param(block, it)).collect();
            let data = self.data(dfg, &args, Immediates::of(0x1234)).ok_or("")?;
            let inst = dfg.make_inst(data);
            dfg.make_inst_results(inst, self.control);
            let results = dfg.inst_results(inst).to_vec();
            function.layout.append_inst(inst, block);
            FuncCursor::new(&mut function).at_bottom(block).ins().return_(&results);
            verify_function(&function, isa).map_err(|_| "")?;
            Ok(Context::for_function(function).compile(isa, &mut ControlPlane::default()).is_ok())
        };
        panics::catch(compile) == Ok(true)
    }
}

/// Every form of an opcode that its constraints allow.
fn candidates(opcode: Opcode, types: &[Type]) -> Vec<Form> {
    let constraints = opcode.constraints();
    let controls = match constraints.ctrl_typeset() {
        // Its controlling type is that of an address.
        Some(_) if opcode.format() == Format::NullAry || opcode == Opcode::SetPinnedReg => {
            vec![I64]
        }
        Some(allowed) => types.iter().copied().filter(|&ty| allowed.contains(ty)).collect(),
        None => vec![INVALID],
    };
    let variants = match opcode.format() {
        Format::IntCompare => IntCC::all().len(),
        Format::FloatCompare => FloatCC::all().len(),
        Format::AtomicRmw => AtomicRmwOp::all().len(),
        _ => 1,
    };
    let has_flags = opcode.can_load() || opcode.can_store() || opcode == Opcode::Bitcast;
    let orders = [None, Some(Endianness::Little), Some(Endianness::Big)];
    let mut forms = Vec::new();
    for control in controls {
        for &order in &orders[..if has_flags { orders.len() } else { 1 }] {
            let form = |variant| Form { opcode, control, args: Vec::new(), variant, order };
            forms.extend((0..variants).map(form));
        }
    }
    for position in 0..constraints.num_fixed_value_arguments() {
        let extend = |form: Form| {
            // Cranelift panics if the operand would be twice or half of a type that has no such thing.
            let constraint =
                panics::catch(|| Ok(constraints.value_argument_constraint(position, form.control)));
            let is_address = form.access().is_some_and(|(address, _)| address == position);
            let fits = |ty: &&Type| match constraint {
                _ if is_address && **ty != I64 => false,
                Ok(ResolvedConstraint::Bound(bound)) => **ty == bound,
                Ok(ResolvedConstraint::Free(allowed)) => allowed.contains(**ty),
                Err(_) => false,
            };
            let with = |&ty| Form { args: [&form.args[..], &[ty]].concat(), ..form.clone() };
            types.iter().filter(fits).map(with).collect::<Vec<_>>()
        };
        forms = forms.into_iter().flat_map(extend).collect();
    }
    forms
}

/// Forms, in a group for each opcode.
pub type Groups = Vec<Vec<Form>>;

#[derive(Default)]
pub struct Catalogue {
    /// Those that can be loaded, stored and passed.
    pub types: Vec<Type>,
    pub constants: Vec<Form>,
    pub accesses: Groups,
    pub operations: Groups,
    /// The operations on scalars that the importer translates. It hands the others through.
    pub translated: Groups,
}

impl Catalogue {
    pub fn probe(isa: &dyn TargetIsa) -> Self {
        let forms = |opcode, types: &[Type]| {
            let mut forms = candidates(opcode, types);
            forms.retain(|form| {
                let has_known_results = || Ok(form.results().iter().all(|ty| types.contains(ty)));
                panics::catch(has_known_results) == Ok(true)
                    && form.is_supported(isa)
                    && form.compiles(isa)
            });
            forms
        };
        let mut types = [&INTEGERS[..], &OTHER_TYPES].concat();
        for opcode in [Opcode::Load, Opcode::Store] {
            let forms = forms(opcode, &types);
            types.retain(|&ty| forms.iter().any(|form| form.control == ty));
        }
        let mut catalogue = Self::default();
        for &opcode in Opcode::all().iter().filter(|&&opcode| is_simple(opcode)) {
            let forms = forms(opcode, &types);
            let Some(first) = forms.first() else { continue };
            if is_translated(opcode) {
                let scalars = forms.iter().filter(|form| !form.control.is_vector());
                catalogue.translated.push(scalars.cloned().collect());
            }
            if first.args.is_empty() && opcode.format() != Format::NullAry {
                catalogue.constants.extend(forms);
            } else if first.access().is_some() {
                catalogue.accesses.push(forms);
            } else {
                catalogue.operations.push(forms);
            }
        }
        Self { types, ..catalogue }
    }
}

/// Whether any operands will do, and give the same in two compilations. The generator writes the others by itself.
fn is_simple(opcode: Opcode) -> bool {
    use Opcode::*;
    let is_special = matches!(
        opcode,
        Debugtrap | StackSwitch | GetFramePointer | GetStackPointer | GetReturnAddress
    );
    !(is_special || opcode.is_call() || opcode.is_terminator())
}

fn is_translated(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Iadd | Isub | Imul | Band | Bor | Bxor | Udiv | Sdiv | Urem | Srem)
        || matches!(opcode, Ishl | Ushr | Sshr | Icmp | Select | Uextend | Sextend | Ireduce)
        || matches!(opcode, Fadd | Fsub | Fmul | Fdiv | Fcmp)
}
