//! x86-64 with the System V ABI.

use coro_ir::Intrinsic;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::InstBuilder;
use gimli::X86_64;
use gimli::write::CallFrameInstruction;

use super::{Machine, Registers, Stub, StubCode, VaField, Word, X87};

pub(super) static MACHINE: Machine = Machine {
    triple: "x86_64-unknown-linux-gnu",
    argument_registers: Registers { int: 6, float: 8 },
    result_registers: Registers { int: 2, float: 2 },
    aligns_pairs: false,
    spill_closes_registers: false,
    passes_bytes_on_stack: true,
    has_result_pointer_register: false,
    counts_vector_arguments: true,
    has_x87: true,
    is_strongly_ordered: true,
    tail_entry: &[],
    stub,
    query,
    va_list,
    bypass_got,
    // Of the operations with three operands, `lea` would become part of addresses. `shrink` turns this one into a `mov`.
    opaque_copy: |cursor, value| cursor.ins().imul_imm_s(value, 1),
    shrink: crate::shrink::shrink,
    cross_linker: "x86_64-linux-gnu-g++",
};

const RET: &[u8] = &[0xc3];

/// Every vector register may hold an argument.
const MOV_AL_8: &[u8] = &[0xb0, 0x08];
/// What the opcode `0xff` does with its operand.
const CALL: u8 = 2;
const JUMP: u8 = 4;

fn stub(stub: Stub) -> StubCode {
    match stub {
        Stub::Variadic { callee } => [MOV_AL_8, &through(JUMP, callee, 8)].concat().into(),
        Stub::Aligned { callee, size, align } => call_aligned(callee, size, align),
        Stub::Pause => [&[0xf3, 0x90], RET].concat().into(),
        Stub::Query(intrinsic) => {
            [&query(intrinsic).expect("lowering has checked the target"), RET].concat().into()
        }
        Stub::X87(op) => [&x87(op).concat(), RET].concat().into(),
        Stub::Transfer => unreachable!("tail calls reach C functions directly"),
    }
}

fn query(intrinsic: Intrinsic) -> Option<Vec<u8>> {
    const JOIN_EDX_EAX: &[u8] = &[0x48, 0xc1, 0xe2, 0x20, 0x48, 0x09, 0xd0]; // shl rdx, 32; or rax, rdx
    let code: &[&[u8]] = match intrinsic {
        Intrinsic::CycleCounter => &[&[0x0f, 0x31], JOIN_EDX_EAX], // rdtsc
        Intrinsic::X86Rdtscp => &[
            &[0x0f, 0x01, 0xf9], // rdtscp
            JOIN_EDX_EAX,
            &[0x89, 0xca], // mov edx, ecx
        ],
        Intrinsic::X86Xgetbv => &[
            &[0x89, 0xf9],       // mov ecx, edi
            &[0x0f, 0x01, 0xd0], // xgetbv
            JOIN_EDX_EAX,
        ],
        Intrinsic::X86Cpuid => &[
            &[0x89, 0xf8],             // mov eax, edi
            &[0x89, 0xf1],             // mov ecx, esi
            &[0x48, 0x89, 0xde],       // mov rsi, rbx
            &[0x0f, 0xa2],             // cpuid
            &[0x48, 0x87, 0xde],       // xchg rsi, rbx
            &[0x48, 0xc1, 0xe6, 0x20], // shl rsi, 32
            &[0x48, 0x09, 0xf0],       // or rax, rsi
            &[0x48, 0xc1, 0xe2, 0x20], // shl rdx, 32
            &[0x48, 0x09, 0xca],       // or rdx, rcx
        ],
        _ => return None,
    };
    Some(code.concat())
}

/// Calls or jumps to the address in an argument. Those on the stack start at `rsp + start`.
fn through(operation: u8, word: Word, start: u32) -> Vec<u8> {
    /// The numbers of rdi, rsi, rdx, rcx, r8 and r9.
    const NUMBERS: [u8; 6] = [7, 6, 2, 1, 8, 9];
    match word {
        Word::IntRegister(index) => {
            let number = NUMBERS[index as usize];
            vec![0x40 | number >> 3, 0xff, 0xc0 | operation << 3 | number & 7]
        }
        Word::Stack(offset) => {
            [&[0xff, 0x84 | operation << 3, 0x24][..], &(start + offset).to_le_bytes()].concat()
        }
    }
}

fn call_aligned(callee: Word, size: u32, align: u32) -> StubCode {
    let with = |opcode: &[u8], immediate: u32| [opcode, &immediate.to_le_bytes()].concat();
    let bytes = [
        &[0x55][..],                                      // push rbp
        &[0x48, 0x89, 0xe5],                              // mov rbp, rsp
        &with(&[0xb8], size),                             // mov eax, size
        &[0x48, 0x29, 0xc4],                              // sub rsp, rax
        &with(&[0x48, 0x81, 0xe4], align.wrapping_neg()), // and rsp, -align
        &[0x4c, 0x8b, 0x5c, 0x05, 0x08],                  // copy: mov r11, [rbp + rax + 8]
        &[0x4c, 0x89, 0x5c, 0x04, 0xf8],                  // mov [rsp + rax - 8], r11
        &[0x83, 0xe8, 0x08],                              // sub eax, 8
        &[0x75, 0xf1],                                    // jnz copy
        MOV_AL_8,
        &through(CALL, callee, 0),
        &[0xc9], // leave
        RET,
    ];
    let unwind = vec![
        (1, CallFrameInstruction::CfaOffset(16)),
        (1, CallFrameInstruction::Offset(X86_64::RBP, -16)),
        (4, CallFrameInstruction::CfaRegister(X86_64::RBP)),
    ];
    StubCode { bytes: bytes.concat(), unwind }
}

/// The red zone serves as scratch memory.
fn x87(op: X87) -> &'static [&'static [u8]] {
    const LOAD_FIRST: &[u8] = &[0xdb, 0x6c, 0x24, 0x08]; // fld tbyte [rsp + 8]
    const LOAD_SECOND: &[u8] = &[0xdb, 0x6c, 0x24, 0x18]; // fld tbyte [rsp + 24]
    const SAVE_XMM0: &[u8] = &[0xf2, 0x0f, 0x11, 0x44, 0x24, 0xf0]; // movsd [rsp - 16], xmm0
    match op {
        X87::Push => &[
            &[0x48, 0x89, 0x7c, 0x24, 0xf0], // mov [rsp - 16], rdi
            &[0x48, 0x89, 0x74, 0x24, 0xf8], // mov [rsp - 8], rsi
            &[0xdb, 0x6c, 0x24, 0xf0],       // fld tbyte [rsp - 16]
        ],
        X87::Pop => &[
            &[0xdb, 0x7c, 0x24, 0xf0],       // fstp tbyte [rsp - 16]
            &[0x48, 0x8b, 0x44, 0x24, 0xf0], // mov rax, [rsp - 16]
            &[0x0f, 0xb7, 0x54, 0x24, 0xf8], // movzx edx, word [rsp - 8]
        ],
        X87::Add => &[LOAD_FIRST, LOAD_SECOND, &[0xde, 0xc1]], // faddp
        X87::Sub => &[LOAD_FIRST, LOAD_SECOND, &[0xde, 0xe9]], // fsubp
        X87::Mul => &[LOAD_FIRST, LOAD_SECOND, &[0xde, 0xc9]], // fmulp
        X87::Div => &[LOAD_FIRST, LOAD_SECOND, &[0xde, 0xf9]], // fdivp
        X87::Compare => &[
            LOAD_SECOND,
            LOAD_FIRST,
            &[0xdf, 0xe9], // fucomip st, st(1)
            &[0xdd, 0xd8], // fstp st
            &[0x9c, 0x58], // pushf; pop rax
        ],
        X87::FromF32 => &[SAVE_XMM0, &[0xd9, 0x44, 0x24, 0xf0]], // fld dword [rsp - 16]
        X87::FromF64 => &[SAVE_XMM0, &[0xdd, 0x44, 0x24, 0xf0]], // fld qword [rsp - 16]
        X87::ToF32 => &[
            LOAD_FIRST,
            &[0xd9, 0x5c, 0x24, 0xf0],             // fstp dword [rsp - 16]
            &[0xf3, 0x0f, 0x10, 0x44, 0x24, 0xf0], // movss xmm0, [rsp - 16]
        ],
        X87::ToF64 => &[
            LOAD_FIRST,
            &[0xdd, 0x5c, 0x24, 0xf0],             // fstp qword [rsp - 16]
            &[0xf2, 0x0f, 0x10, 0x44, 0x24, 0xf0], // movsd xmm0, [rsp - 16]
        ],
    }
}

fn va_list(named: Registers) -> Vec<(i32, VaField)> {
    let floats_start = MACHINE.argument_registers.int * 8;
    vec![
        (0, VaField::Int((named.int * 8) as i32)),
        (4, VaField::Int((floats_start + named.float * 16) as i32)),
        (8, VaField::Stack),
        (16, VaField::Saved(0)),
    ]
}

fn bypass_got(code: &mut [u8], offset: usize, kind: Reloc) -> Reloc {
    const MOV: u8 = 0x8b;
    const LEA: u8 = 0x8d;
    if kind != Reloc::X86GOTPCRel4 || code[offset - 2] != MOV {
        return kind;
    }
    code[offset - 2] = LEA;
    Reloc::X86PCRel4
}
