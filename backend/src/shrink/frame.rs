//! Saves registers by `push`, and leaves out the frame of a function that has no use for one.
//!
//! ```text
//! push rbp; mov rbp, rsp; sub rsp, 32; mov [rsp+16], rbx  ─►  push rbp; mov rbp, rsp; push rbx; sub rsp, 24
//! mov rbx, [rsp+16]; add rsp, 32; mov rsp, rbp; pop rbp   ─►  add rsp, 24; pop rbx; pop rbp
//! ```
//!
//! Cranelift's area for saved registers is the top of the frame, so the pushes stay within it.

use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInst;
use gimli::X86_64;
use gimli::write::CallFrameInstruction as Step;
use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};

use super::{Bytes, Form, Piece};

/// Each step takes effect at its offset.
type Steps = Vec<(u32, Step)>;

pub(super) enum Unwind {
    /// With the new offsets.
    New(Steps),
    /// With the old ones.
    Kept(Steps),
}

const PUSH: u8 = 0x50;
const POP: u8 = 0x58;
const LEAVE: u8 = 0xc9;
/// The `/digit` of the two operations with an immediate.
const ADD: u8 = 0;
const SUB: u8 = 5;
/// The return address and the caller's `rbp`.
const FRAME_RECORD: i32 = 16;
const WORD: u32 = 8;

struct Frame {
    /// From `rbp` down to `rsp`.
    size: u32,
    saved: Vec<Register>,
}

/// Gives the new steps for the unwinder. It changes nothing, and gives none, if anything but the usual prologue and
/// epilogues sets `rsp` or `rbp`, as a stack probe does.
pub(super) fn rewrite(pieces: &mut [Piece], unwind: &[(u32, UnwindInst)]) -> Option<Steps> {
    let saves = unwind.iter().filter(|(_, it)| matches!(it, UnwindInst::SaveReg { .. })).count();
    let frame = read_prologue(pieces, saves)?;
    // The prologue and each epilogue have this many instructions.
    let length = 2 + usize::from(frame.size > 0) + saves;
    let (mut epilogues, mut needs_frame, mut index) = (Vec::new(), frame.size > 0, length);
    while let Some(piece) = pieces.get(index) {
        if pieces.get(index..index + length).is_some_and(|it| is_epilogue(it, &frame)) {
            epilogues.push(index);
            index += length;
            continue;
        }
        if moves_stack(&piece.instruction) {
            return None;
        }
        needs_frame |= uses_stack(&piece.instruction);
        index += 1;
    }
    let (prologue, steps) = if needs_frame { frame.prologue() } else { Default::default() };
    let epilogue = if needs_frame { frame.epilogue() } else { Bytes::new() };
    let replacements = epilogues.into_iter().map(|start| (start, epilogue.clone()));
    for (start, bytes) in replacements.chain([(0, prologue)]) {
        for piece in &mut pieces[start..start + length] {
            piece.delete();
        }
        pieces[start].form = Form::Replaced(bytes);
    }
    Some(steps)
}

/// Cranelift's own description of the prologue, in DWARF's terms.
pub(super) fn kept_unwind(unwind: &[(u32, UnwindInst)], isa: &dyn TargetIsa) -> Option<Steps> {
    let (mut steps, mut saved_area) = (Steps::new(), 0);
    for &(offset, ref inst) in unwind {
        match *inst {
            UnwindInst::PushFrameRegs { .. } => steps.extend(pushed_frame_pointer(offset)),
            UnwindInst::DefineNewFrame {
                offset_downward_to_clobbers,
                offset_upward_to_caller_sp,
            } if offset_upward_to_caller_sp == FRAME_RECORD as u32 => {
                saved_area = -FRAME_RECORD - offset_downward_to_clobbers as i32;
                steps.push((offset, Step::CfaRegister(X86_64::RBP)));
            }
            UnwindInst::SaveReg { clobber_offset, reg } => {
                let number = gimli::Register(isa.map_regalloc_reg_to_dwarf(reg.into()).ok()?);
                steps.push((offset, Step::Offset(number, saved_area + clobber_offset as i32)));
            }
            _ => return None,
        }
    }
    Some(steps)
}

fn pushed_frame_pointer(offset: u32) -> [(u32, Step); 2] {
    [Step::CfaOffset(FRAME_RECORD), Step::Offset(X86_64::RBP, -FRAME_RECORD)].map(|it| (offset, it))
}

fn read_prologue(pieces: &[Piece], saves: usize) -> Option<Frame> {
    let [push, set, rest @ ..] = pieces else { return None };
    if !is_unary(&push.instruction, Code::Push_r64, Register::RBP)
        || !is_move(&set.instruction, Register::RBP, Register::RSP)
    {
        return None;
    }
    let Some(size) = adjustment(&rest.first()?.instruction, Mnemonic::Sub) else {
        return (saves == 0).then(|| Frame { size: 0, saved: Vec::new() });
    };
    let saved = rest.get(1..=saves)?.iter().map(|Piece { instruction, .. }| {
        let is_save = instruction.code() == Code::Mov_rm64_r64
            && instruction.memory_base() == Register::RSP
            && dwarf_number(instruction.op1_register()).is_some();
        is_save.then(|| instruction.op1_register())
    });
    Some(Frame { size, saved: saved.collect::<Option<_>>()? })
}

fn is_epilogue(pieces: &[Piece], frame: &Frame) -> bool {
    let [first @ .., reset, pop] = pieces else { return false };
    let restores = |(Piece { instruction, .. }, &register): (&Piece, &Register)| {
        is_unary(instruction, Code::Mov_r64_rm64, register)
            && instruction.memory_base() == Register::RSP
    };
    is_unary(&pop.instruction, Code::Pop_r64, Register::RBP)
        && is_move(&reset.instruction, Register::RSP, Register::RBP)
        && first
            .last()
            .is_none_or(|it| adjustment(&it.instruction, Mnemonic::Add) == Some(frame.size))
        && first.iter().zip(&frame.saved).all(restores)
        && !pieces[1..].iter().any(|piece| piece.is_label)
}

fn is_unary(instruction: &Instruction, code: Code, register: Register) -> bool {
    instruction.code() == code && instruction.op0_register() == register
}

fn is_move(instruction: &Instruction, to: Register, from: Register) -> bool {
    instruction.mnemonic() == Mnemonic::Mov
        && (instruction.op0_register(), instruction.op1_register()) == (to, from)
}

/// The constant that this adds to `rsp`, or subtracts from it.
fn adjustment(instruction: &Instruction, operation: Mnemonic) -> Option<u32> {
    if (instruction.mnemonic(), instruction.op0_register()) != (operation, Register::RSP) {
        return None;
    }
    instruction.try_immediate(1).ok()?.try_into().ok()
}

/// The register allocator hands out neither, so only their whole 64 bits are ever written.
fn is_stack_register(register: Register) -> bool {
    matches!(register, Register::RSP | Register::RBP)
}

fn moves_stack(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Pop)
        || is_stack_register(instruction.op0_register())
}

/// A call needs the stack aligned, and its callee a chain of frame pointers.
fn uses_stack(instruction: &Instruction) -> bool {
    let names_register = |operand| {
        instruction.op_kind(operand) == OpKind::Register
            && is_stack_register(instruction.op_register(operand))
    };
    instruction.mnemonic() == Mnemonic::Call
        || is_stack_register(instruction.memory_base())
        || (0..instruction.op_count()).any(names_register)
}

/// For the registers that a callee saves.
fn dwarf_number(register: Register) -> Option<gimli::Register> {
    Some(match register {
        Register::RBX => X86_64::RBX,
        Register::R12 => X86_64::R12,
        Register::R13 => X86_64::R13,
        Register::R14 => X86_64::R14,
        Register::R15 => X86_64::R15,
        _ => return None,
    })
}

impl Frame {
    /// What is left of the frame below the saved registers.
    fn rest(&self) -> u32 {
        self.size - WORD * self.saved.len() as u32
    }

    fn prologue(&self) -> (Bytes, Steps) {
        let (mut bytes, mut steps) = (Bytes::new(), Steps::new());
        push_or_pop(&mut bytes, PUSH, Register::RBP);
        steps.extend(pushed_frame_pointer(bytes.len() as u32));
        bytes.extend([0x48, 0x89, 0xe5]); // mov rbp, rsp
        steps.push((bytes.len() as u32, Step::CfaRegister(X86_64::RBP)));
        let mut place = -FRAME_RECORD;
        for &register in &self.saved {
            push_or_pop(&mut bytes, PUSH, register);
            place -= WORD as i32;
            let number = dwarf_number(register).expect("the prologue has been checked");
            steps.push((bytes.len() as u32, Step::Offset(number, place)));
        }
        match self.rest() {
            WORD => push_or_pop(&mut bytes, PUSH, Register::RAX),
            rest => adjust(&mut bytes, SUB, rest),
        }
        (bytes, steps)
    }

    fn epilogue(&self) -> Bytes {
        let mut bytes = Bytes::new();
        if self.saved.is_empty() && self.size > 0 {
            bytes.push(LEAVE);
            return bytes;
        }
        adjust(&mut bytes, ADD, self.rest());
        for &register in self.saved.iter().rev().chain(&[Register::RBP]) {
            push_or_pop(&mut bytes, POP, register);
        }
        bytes
    }
}

fn push_or_pop(bytes: &mut Bytes, opcode: u8, register: Register) {
    const REX_B: u8 = 0x41;
    let number = (register as usize - Register::RAX as usize) as u8;
    if number >= 8 {
        bytes.push(REX_B);
    }
    bytes.push(opcode | number & 7);
}

/// Adds to `rsp`, or subtracts from it.
fn adjust(bytes: &mut Bytes, operation: u8, amount: u32) {
    let operands = 0xc4 | operation << 3;
    match amount {
        0 => {}
        1..0x80 => bytes.extend([0x48, 0x83, operands, amount as u8]),
        _ => bytes.extend([0x48, 0x81, operands].into_iter().chain(amount.to_le_bytes())),
    }
}
