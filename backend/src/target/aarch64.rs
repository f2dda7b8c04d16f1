//! AArch64 with the AAPCS64 of Linux.

use coro_ir::Intrinsic;
use cranelift_codegen::ir::InstBuilder;

use super::{Machine, Registers, Stub, StubCode, VaField};

pub(super) static MACHINE: Machine = Machine {
    triple: "aarch64-unknown-linux-gnu",
    argument_registers: Registers { int: 8, float: 8 },
    result_registers: Registers { int: 8, float: 8 },
    aligns_pairs: true,
    spill_closes_registers: true,
    passes_bytes_on_stack: false,
    has_result_pointer_register: true,
    counts_vector_arguments: false,
    has_x87: false,
    is_strongly_ordered: false,
    // Cranelift's tail convention starts its arguments at x2.
    tail_entry: &MOV_X2_X0.to_le_bytes(),
    stub,
    query,
    va_list,
    bypass_got: |_, _, kind| kind,
    opaque_copy: |cursor, value| cursor.ins().bor(value, value),
    shrink: |_, _, _| None,
    cross_linker: "aarch64-linux-gnu-g++",
};

const MOV_X2_X0: u32 = 0xaa00_03e2;
const MOV_X0_X2: u32 = 0xaa02_03e0;
const MOV_X16_X3: u32 = 0xaa03_03f0;
const BR_X16: u32 = 0xd61f_0200;
const YIELD: u32 = 0xd503_203f;
const ISB: u32 = 0xd503_3fdf;
const MRS_X0_CNTFRQ: u32 = 0xd53b_e000;
const MRS_X0_CNTVCT: u32 = 0xd53b_e040;
const RET: u32 = 0xd65f_03c0;

fn stub(stub: Stub) -> StubCode {
    match stub {
        // Under branch protection, a jump may enter a function only through x16 or x17.
        Stub::Transfer => bytes_of(&[MOV_X0_X2, MOV_X16_X3, BR_X16]).into(),
        Stub::Pause => bytes_of(&[YIELD, RET]).into(),
        Stub::Query(intrinsic) => {
            let code = query(intrinsic).expect("lowering has checked the target");
            [code, bytes_of(&[RET])].concat().into()
        }
        _ => unreachable!("only x86-64 calls for {stub:?}"),
    }
}

fn query(intrinsic: Intrinsic) -> Option<Vec<u8>> {
    match intrinsic {
        // Without the barrier, the counter may be read ahead of earlier instructions.
        Intrinsic::CycleCounter => Some(bytes_of(&[ISB, MRS_X0_CNTVCT])),
        Intrinsic::Aarch64Cntfrq => Some(bytes_of(&[MRS_X0_CNTFRQ])),
        _ => None,
    }
}

fn bytes_of(code: &[u32]) -> Vec<u8> {
    code.iter().flat_map(|instruction| instruction.to_le_bytes()).collect()
}

fn va_list(named: Registers) -> Vec<(i32, VaField)> {
    let all = MACHINE.argument_registers;
    vec![
        (0, VaField::Stack),
        (8, VaField::Saved(all.int * 8)),
        (16, VaField::Saved(all.int * 8 + all.float * 16)),
        (24, VaField::Int(-8 * (all.int - named.int) as i32)),
        (28, VaField::Int(-16 * (all.float - named.float) as i32)),
    ]
}
