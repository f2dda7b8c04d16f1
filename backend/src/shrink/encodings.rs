//! Picks the shorter of two encodings that have the same effect, apart from flags that are not read afterwards.

use super::{Bytes, Form, Piece};

/// The prefix that makes an operation 64 bits wide and names no register beyond the first eight.
const REX_W: u8 = 0x48;
/// The same with both registers beyond them.
const REX_WRB: u8 = 0x4d;
const REX: u8 = 0x40;
const IMUL_BY_BYTE: u8 = 0x6b;
const MOV: u8 = 0x8b;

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
    let names_one_register = |operands: u8| (operands ^ operands >> 3) & 7 == 0;
    match *bytes {
        // A 32-bit result clears the upper half anyway. This is a `movzx` from memory,
        [REX_W, 0x0f, 0xb6 | 0xb7, operands, ..] if !names_registers(operands) => {
            Some(bytes[1..].into())
        }
        // and this the `xor` of a register with itself.
        [REX_W, 0x33, operands] if names_registers(operands) && names_one_register(operands) => {
            Some(bytes[1..].into())
        }
        // `abi_copies` multiplies by one. Cranelift tests for overflow only after the `imul` that has no immediate.
        [IMUL_BY_BYTE, operands, 1] if names_registers(operands) => {
            Some([MOV, operands][..].into())
        }
        [rex @ 0x40..=0x4f, IMUL_BY_BYTE, operands, 1] if names_registers(operands) => {
            let is_to_itself = matches!(rex, REX_W | REX_WRB) && names_one_register(operands);
            Some(if is_to_itself { Bytes::new() } else { [rex, MOV, operands][..].into() })
        }
        // The first four byte registers need no prefix.
        [REX, 0x80, operands @ 0xf8..=0xfb, immediate] => {
            Some([0x80, operands, immediate][..].into())
        }
        // `movups` does what `movdqu` does, and `xorps` what `pxor` does, without a prefix.
        [0xf3, 0x0f, 0x6f | 0x7f, ..] | [0x66, 0x0f, 0xef, 0xc0..=0xff] => {
            Some(for_floats(bytes, 2))
        }
        [0xf3, 0x40..=0x4f, 0x0f, 0x6f | 0x7f, ..] => Some(for_floats(bytes, 3)),
        [0x81, ..] => with_byte_immediate(bytes, 0),
        [0x40..=0x4f, 0x81, ..] => with_byte_immediate(bytes, 1),
        _ => None,
    }
}

fn for_floats(bytes: &[u8], opcode: usize) -> Bytes {
    let mut shorter = Bytes::from(bytes);
    shorter[opcode] = match bytes[opcode] {
        0x6f => 0x10,
        0x7f => 0x11,
        _ => 0x57,
    };
    shorter.remove(0);
    shorter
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

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};

    use super::*;

    fn decode(bytes: &[u8]) -> Instruction {
        let instruction = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
        assert_eq!(instruction.len(), bytes.len(), "{bytes:x?}");
        instruction
    }

    #[test]
    fn the_shorter_form_has_the_same_operands() {
        let cases: [(&[u8], Mnemonic); 7] = [
            (&[0x6b, 0xc0, 1], Mnemonic::Mov),
            (&[0x4c, 0x6b, 0xc0, 1], Mnemonic::Mov),
            (&[0x49, 0x6b, 0xdb, 1], Mnemonic::Mov),
            (&[0x40, 0x80, 0xfb, 1], Mnemonic::Cmp),
            (&[0xf3, 0x0f, 0x7f, 0x44, 0x24, 0x10], Mnemonic::Movups),
            (&[0xf3, 0x45, 0x0f, 0x6f, 0x0c, 0x24], Mnemonic::Movups),
            (&[0x66, 0x0f, 0xef, 0xca], Mnemonic::Xorps),
        ];
        for (bytes, mnemonic) in cases {
            let (old, new) = (decode(bytes), decode(&shorter(bytes).unwrap()));
            let operands = |it: Instruction| {
                (it.op0_register(), it.op1_register(), it.memory_base(), it.memory_displacement64())
            };
            assert_eq!((new.mnemonic(), operands(new)), (mnemonic, operands(old)));
        }
    }

    #[test]
    fn only_a_whole_register_is_copied_to_itself_by_nothing() {
        assert_eq!(shorter(&[0x4d, 0x6b, 0xe4, 1]), Some(Bytes::new()));
        assert_eq!(shorter(&[0x45, 0x6b, 0xe4, 1]), Some([0x45, MOV, 0xe4][..].into()));
        // Without its prefix this would compare `dh`, and not `sil`.
        assert_eq!(shorter(&[0x40, 0x80, 0xfe, 1]), None);
    }
}
