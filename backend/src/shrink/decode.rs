//! Cuts a function into pieces, by a linear sweep.
//!
//! Cranelift puts a jump table right behind the `jmp` that goes through it. Behind the last block come the traps that
//! branches lead to, and then the constants.

use cranelift_codegen::{CompiledCode, FinalizedMachExceptionHandler};
use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};

use super::{Form, Piece, piece_at};

/// Gives nothing if there is a byte or a reference that it does not understand.
pub(super) fn pieces(compiled: &CompiledCode) -> Option<Vec<Piece>> {
    let (code, blocks) = (compiled.buffer.data(), &compiled.bb_starts);
    let mut relocations = compiled.buffer.relocs().iter().enumerate().peekable();
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let mut pieces: Vec<Piece> = Vec::with_capacity(code.len() / 4);
    // No code lies beyond this, as far as the blocks and the branches so far show.
    let mut last_label = *blocks.last()?;
    let mut last_address = None;
    loop {
        let start = decoder.position() as u32;
        let instruction = Some(decoder.decode()).filter(|it| !it.is_invalid())?;
        let mut end = decoder.position() as u32;
        let relocation = relocations.next_if(|(_, it)| it.offset < end).map(|(index, _)| index);
        let form = match relocation {
            Some(_) => Form::Copied,
            None => form_of(&instruction, &decoder, &code[start as usize..])?,
        };
        match form {
            Form::Branch { target, .. } => last_label = last_label.max(target),
            Form::Relative { target, .. } => last_address = Some(target),
            _ => {}
        }
        pieces.push(Piece { old: start..end, instruction, form, is_label: false, relocation });
        if instruction.code() == Code::Jmp_rm64 && last_address == Some(end) {
            let next_block = blocks.get(blocks.partition_point(|&block| block <= end));
            let table = end..*next_block?;
            end = table.end;
            let entries = code[table.start as usize..end as usize].as_chunks().0.iter();
            let target = |&entry| table.start.wrapping_add_signed(i32::from_le_bytes(entry));
            pieces
                .push(data(table.clone(), Form::Table { targets: entries.map(target).collect() }));
            decoder.set_position(end as usize).ok()?;
            decoder.set_ip(end.into());
        }
        if ends_block(&instruction) && end > last_label {
            break;
        }
    }
    if relocations.peek().is_some() {
        return None;
    }
    add_constants(&mut pieces, code.len() as u32)?;
    mark_labels(&mut pieces, landing_pads(compiled))?;
    Some(pieces)
}

/// Whether control never goes on to the next instruction.
pub(super) fn ends_block(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Jmp | Mnemonic::Ret | Mnemonic::Ud2)
}

pub(super) fn landing_pads(compiled: &CompiledCode) -> impl Iterator<Item = u32> {
    let handlers = compiled.buffer.call_sites().flat_map(|call| call.exception_handlers);
    handlers.filter_map(|handler| match *handler {
        FinalizedMachExceptionHandler::Tag(_, pad)
        | FinalizedMachExceptionHandler::Default(pad) => Some(pad),
        FinalizedMachExceptionHandler::Context(_) => None,
    })
}

fn form_of(instruction: &Instruction, decoder: &Decoder, bytes: &[u8]) -> Option<Form> {
    if instruction.op0_kind() == OpKind::NearBranch64 {
        let condition = match *bytes {
            [0xe9, ..] => None,
            [0x0f, opcode @ 0x80..=0x8f, ..] => Some(opcode & 0xf),
            _ => return None,
        };
        let target = instruction.near_branch64().try_into().ok()?;
        return Some(Form::Branch { condition, target, is_short: false });
    }
    if instruction.is_ip_rel_memory_operand() {
        let field = decoder.get_constant_offsets(instruction).displacement_offset();
        let target = instruction.ip_rel_memory_address().try_into().ok()?;
        return Some(Form::Relative { field, target });
    }
    Some(Form::Copied)
}

fn data(old: std::ops::Range<u32>, form: Form) -> Piece {
    Piece { old, instruction: Instruction::default(), form, is_label: false, relocation: None }
}

/// The constants start at the first that is used. An operand that points at anything else but a table is not understood.
fn add_constants(pieces: &mut Vec<Piece>, size: u32) -> Option<()> {
    let (code_end, mut first) = (pieces.last()?.old.end, size);
    for piece in pieces.iter() {
        let Form::Relative { target, .. } = piece.form else { continue };
        let pointee = &pieces[piece_at(pieces, target)];
        if (code_end..size).contains(&target) {
            first = first.min(target);
        } else if !matches!(pointee.form, Form::Table { .. }) || pointee.old.start != target {
            return None;
        }
    }
    if first < size {
        pieces.push(data(first..size, Form::Constants));
    }
    Some(())
}

/// Each label has to be the start of an instruction.
fn mark_labels(pieces: &mut [Piece], pads: impl Iterator<Item = u32>) -> Option<()> {
    let mut labels: Vec<u32> = pads.collect();
    for piece in pieces.iter() {
        match &piece.form {
            Form::Branch { target, .. } => labels.push(*target),
            Form::Table { targets } => labels.extend(targets),
            _ => {}
        }
    }
    for label in labels {
        let piece = &mut pieces[piece_at(pieces, label)];
        if piece.old.start != label || piece.instruction.is_invalid() {
            return None;
        }
        piece.is_label = true;
    }
    Some(())
}
