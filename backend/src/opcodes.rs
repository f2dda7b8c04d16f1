//! What the passes over Cranelift's IR ask of an opcode.

use cranelift_codegen::ir::Opcode;

/// Whether it only computes a value.
pub(crate) fn is_pure(opcode: Opcode) -> bool {
    !(opcode.is_terminator()
        || opcode.can_trap()
        || opcode.can_load()
        || opcode.can_store()
        || opcode.is_call()
        || opcode.other_side_effects())
}
