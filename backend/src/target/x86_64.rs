//! x86-64 with the System V ABI.

use cranelift_codegen::binemit::Reloc;

use super::{Machine, Registers, Stub, VaField, Word, X87};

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
    va_list,
    bypass_got,
    cross_linker: "x86_64-linux-gnu-g++",
};

const RET: &[u8] = &[0xc3];

fn stub(stub: Stub) -> Vec<u8> {
    const MOV_AL_8: &[u8] = &[0xb0, 0x08];
    /// `jmp` to rdi, rsi, rdx, rcx, r8 and r9.
    const JUMPS: [&[u8]; 6] = [
        &[0xff, 0xe7],
        &[0xff, 0xe6],
        &[0xff, 0xe2],
        &[0xff, 0xe1],
        &[0x41, 0xff, 0xe0],
        &[0x41, 0xff, 0xe1],
    ];
    match stub {
        Stub::Variadic { callee: Word::IntRegister(index) } => {
            [MOV_AL_8, JUMPS[index as usize]].concat()
        }
        // jmp [rsp + 8 + offset]
        Stub::Variadic { callee: Word::Stack(offset) } => {
            [MOV_AL_8, &[0xff, 0xa4, 0x24], &(offset + 8).to_le_bytes()].concat()
        }
        Stub::Pause => [&[0xf3, 0x90], RET].concat(),
        Stub::X87(op) => [&x87(op).concat(), RET].concat(),
        Stub::Transfer => unreachable!("tail calls reach C functions directly"),
    }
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
