//! Picks the shorter of two encodings that have the same effect, flags included.

use super::{Bytes, Form, Piece};

/// The prefix that makes an operation 64 bits wide and names no register beyond the first eight.
const REX_W: u8 = 0x48;

pub(super) fn shorten(pieces: &mut [Piece], code: &[u8]) {
    for piece in pieces {
        if matches!(piece.form, Form::Copied)
            && piece.relocation.is_none()
            && let Some(bytes) = shorter(piece.bytes(code))
        {
            piece.form = Form::Replaced(bytes);
        }
    }
}

fn shorter(bytes: &[u8]) -> Option<Bytes> {
    let names_registers = |operands: u8| operands >> 6 == 3;
    match *bytes {
        // A 32-bit result clears the upper half anyway. This is a `movzx` from memory,
        [REX_W, 0x0f, 0xb6 | 0xb7, operands, ..] if !names_registers(operands) => {
            Some(bytes[1..].into())
        }
        // and this the `xor` of a register with itself.
        [REX_W, 0x33, operands]
            if names_registers(operands) && (operands ^ operands >> 3) & 7 == 0 =>
        {
            Some(bytes[1..].into())
        }
        [0x81, ..] => with_byte_immediate(bytes, 0),
        [0x40..=0x4f, 0x81, ..] => with_byte_immediate(bytes, 1),
        _ => None,
    }
}

/// The arithmetic of opcode `0x81` ends with a 32-bit immediate. `0x83` is the same with one of 8 bits.
fn with_byte_immediate(bytes: &[u8], opcode: usize) -> Option<Bytes> {
    let (rest, &immediate) = bytes.split_last_chunk()?;
    let narrow = i8::try_from(i32::from_le_bytes(immediate)).ok()?;
    let mut shorter = Bytes::from(rest);
    shorter[opcode] = 0x83;
    shorter.push(narrow as u8);
    Some(shorter)
}
