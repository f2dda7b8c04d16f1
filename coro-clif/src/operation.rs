//! The instructions and exception handlers that pass through the IR as the names of declarations.
//!
//! An instruction's name is its opcode and its immediates, as in `icmp slt` or `atomic_rmw add notrap`. Its operands
//! and their types are those of the call.

use std::str::FromStr;

use coro_ir::{Definition, Effects, Function, Global, Module, Symbol};
use cranelift_codegen::ir::immediates::Offset32;
use cranelift_codegen::ir::instructions::InstructionFormat as Format;
use cranelift_codegen::ir::{
    self, DataFlowGraph, ExceptionTag, InstructionData as Data, MemFlagsData, Opcode,
};

use crate::types::Refusal;

/// An instruction of Cranelift's that is no branch or call, and names no entity of its function.
pub struct Operation<'a>(pub &'a str);

impl Operation<'_> {
    /// The declaration that stands for this instruction.
    pub(crate) fn declare(
        module: &mut Module,
        dfg: &DataFlowGraph,
        inst: ir::Inst,
    ) -> Refusal<Symbol> {
        let data = &dfg.insts[inst];
        let immediates = match *data {
            Data::NullAry { .. }
            | Data::Unary { .. }
            | Data::Binary { .. }
            | Data::Ternary { .. } => String::new(),
            Data::BinaryImm8 { imm, .. } | Data::TernaryImm8 { imm, .. } => format!(" {imm}"),
            Data::IntCompare { cond, .. } => format!(" {cond}"),
            Data::FloatCompare { cond, .. } => format!(" {cond}"),
            Data::Trap { code, .. }
            | Data::CondTrap { code, .. }
            | Data::IntAddTrap { code, .. } => {
                format!(" {code}")
            }
            Data::Shuffle { imm, .. } => {
                dfg.immediates[imm].iter().map(|lane| format!(" {lane}")).collect()
            }
            Data::AtomicRmw { op, .. } => format!(" {op}"),
            Data::Load { offset, .. } | Data::Store { offset, .. } => {
                format!(" {}", i32::from(offset))
            }
            Data::AtomicCas { .. } | Data::LoadNoOffset { .. } | Data::StoreNoOffset { .. } => {
                String::new()
            }
            _ => return Err(format!("`{}` is not supported", data.opcode())),
        };
        let flags = data.memflags_data(dfg).map(lasting_flags).unwrap_or_default();
        let name = format!("{}{immediates}{flags}", data.opcode());
        let declaration = Function { effects: effects(data.opcode()), ..Function::default() };
        Ok(module.declare_clif(&name, Definition::Function(declaration)))
    }

    /// Whether this is an `atomic_store` or an `atomic_rmw`.
    pub fn is_atomic_write(&self) -> bool {
        matches!(Words(self.0.split(' ')).next(), Some(Opcode::AtomicStore | Opcode::AtomicRmw))
    }

    /// The instruction for these operands, and its controlling type. It is `None` if the name is none of an
    /// instruction, or the types do not suit it, as can happen in a `.coro` file.
    pub fn instruction(
        &self,
        dfg: &mut DataFlowGraph,
        args: &[ir::Value],
        results: &[ir::Type],
    ) -> Option<(Data, ir::Type)> {
        let data = self.parse(dfg, args)?;
        let constraints = data.opcode().constraints();
        let control = match constraints.ctrl_typeset() {
            None => ir::types::INVALID,
            Some(allowed) => {
                let operand = data.typevar_operand(&dfg.value_lists);
                let operand = operand.filter(|_| constraints.use_typevar_operand());
                let ty = operand.map(|value| dfg.value_type(value)).or(results.first().copied());
                ty.filter(|&ty| allowed.contains(ty))?
            }
        };
        let given =
            (0..constraints.num_fixed_results()).map(|n| constraints.result_type(n, control));
        given.eq(results.iter().copied()).then_some((data, control))
    }

    fn parse(&self, dfg: &mut DataFlowGraph, args: &[ir::Value]) -> Option<Data> {
        let words = &mut Words(self.0.split(' '));
        let opcode: Opcode = words.next()?;
        let one = || <[_; 1]>::try_from(args).ok().map(|[arg]| arg);
        let (two, three) = (|| args.try_into().ok(), || args.try_into().ok());
        let data = match opcode.format() {
            Format::NullAry if args.is_empty() => Data::NullAry { opcode },
            Format::Unary => Data::Unary { opcode, arg: one()? },
            Format::Binary => Data::Binary { opcode, args: two()? },
            Format::Ternary => Data::Ternary { opcode, args: three()? },
            Format::BinaryImm8 => Data::BinaryImm8 { opcode, arg: one()?, imm: words.next()? },
            Format::TernaryImm8 => Data::TernaryImm8 { opcode, args: two()?, imm: words.next()? },
            Format::IntCompare => Data::IntCompare { opcode, args: two()?, cond: words.next()? },
            Format::FloatCompare => {
                Data::FloatCompare { opcode, args: two()?, cond: words.next()? }
            }
            Format::Trap if args.is_empty() => Data::Trap { opcode, code: words.next()? },
            Format::CondTrap => Data::CondTrap { opcode, arg: one()?, code: words.next()? },
            Format::IntAddTrap => Data::IntAddTrap { opcode, args: two()?, code: words.next()? },
            Format::Shuffle => {
                let lanes: Vec<u8> = (0..16).map(|_| words.next()).collect::<Option<_>>()?;
                Data::Shuffle { opcode, args: two()?, imm: dfg.immediates.push(lanes.into()) }
            }
            Format::AtomicRmw => Data::AtomicRmw {
                opcode,
                args: two()?,
                op: words.next()?,
                flags: words.flags(dfg)?,
            },
            Format::AtomicCas => {
                Data::AtomicCas { opcode, args: three()?, flags: words.flags(dfg)? }
            }
            Format::LoadNoOffset => {
                Data::LoadNoOffset { opcode, arg: one()?, flags: words.flags(dfg)? }
            }
            Format::StoreNoOffset => {
                Data::StoreNoOffset { opcode, args: two()?, flags: words.flags(dfg)? }
            }
            Format::Load => {
                let offset = Offset32::new(words.next()?);
                Data::Load { opcode, arg: one()?, offset, flags: words.flags(dfg)? }
            }
            Format::Store => {
                let offset = Offset32::new(words.next()?);
                Data::Store { opcode, args: two()?, offset, flags: words.flags(dfg)? }
            }
            _ => return None,
        };
        words.0.next().is_none().then_some(data)
    }
}

struct Words<'a>(std::str::Split<'a, char>);

impl Words<'_> {
    fn next<T: FromStr>(&mut self) -> Option<T> {
        self.0.next()?.parse().ok()
    }

    /// Takes all the remaining words.
    fn flags(&mut self, dfg: &mut DataFlowGraph) -> Option<ir::MemFlags> {
        let mut flags = MemFlagsData::new();
        let are_flags = self.0.all(|word| flags.set_by_name(word) == Ok(true));
        dfg.mem_flags.insert(flags).ok().filter(|_| are_flags)
    }
}

/// The flags that hold in whichever function the instruction ends up, each after a space.
fn lasting_flags(flags: MemFlagsData) -> String {
    let mut kept = MemFlagsData::new().with_trap_code(flags.trap_code());
    if flags.aligned() {
        kept.set_aligned();
    }
    if let Some(order) = flags.explicit_endianness() {
        kept.set_endianness(order);
    }
    kept.to_string()
}

/// Whether the instruction tells of the machine's frame that it runs in.
pub(crate) fn reads_frame(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::GetFramePointer | Opcode::GetStackPointer | Opcode::GetReturnAddress)
}

fn effects(opcode: Opcode) -> Effects {
    let is_ordered = opcode.can_load() || opcode.can_store() || opcode.other_side_effects();
    match opcode {
        Opcode::Trap => Effects::NO_UNWIND | Effects::NO_RETURN | Effects::NO_CALLBACK,
        Opcode::StackSwitch => Effects::NO_UNWIND,
        _ if is_ordered || reads_frame(opcode) => {
            Effects::NO_UNWIND | Effects::NO_FREE | Effects::NO_CALLBACK
        }
        _ if opcode.can_trap() => (Effects::SIMPLE | Effects::NO_MEMORY) - Effects::WILL_RETURN,
        _ => Effects::PURE,
    }
}

/// An entry of a `try_call`'s table. In the IR it is the type that a landing pad's clause catches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handler {
    Tag(ExceptionTag),
    Default,
}

impl Handler {
    pub fn of(construct: &str) -> Option<Self> {
        match construct.strip_prefix("tag ") {
            Some(number) => ExceptionTag::with_number(number.parse().ok()?).map(Self::Tag),
            None => (construct == "default").then_some(Self::Default),
        }
    }

    pub(crate) fn declare_in(self, module: &mut Module) -> Symbol {
        let name = match self {
            Self::Tag(tag) => format!("tag {}", tag.as_u32()),
            Self::Default => "default".to_owned(),
        };
        let global =
            Global { size: 0, align: 1, constant: true, thread_local: false, initializer: None };
        module.declare_clif(&name, Definition::Global(global))
    }
}
