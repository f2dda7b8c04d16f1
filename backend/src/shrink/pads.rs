//! Keeps one of each set of landing pads that have the same code.
//!
//! A pad here is a run of moves, entered only at its start, that ends in a `jmp` or a call of `std::terminate`. Nothing else is
//! merged, since a crash or a breakpoint there would be put on another handler's line.

use cranelift_codegen::CompiledCode;
use iced_x86::{Instruction, Mnemonic, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::decode::{ends_block, landing_pads};
use super::{Form, IsTerminate, Piece, piece_at};

/// Longer pads are rarely alike.
const MAX_INSTRUCTIONS: usize = 12;

#[derive(PartialEq, Eq, Hash)]
enum Meaning<'a> {
    Bytes(&'a [u8]),
    Jump(u32),
    Terminate,
}

/// Gives the old offset of the twin that stands for each deleted pad. A branch to such a pad goes there too.
pub(super) fn merge(
    pieces: &mut [Piece],
    compiled: &CompiledCode,
    is_terminate: IsTerminate,
) -> FxHashMap<u32, u32> {
    let buffer = &compiled.buffer;
    // The tables say more of these calls than their bytes do.
    let handled = buffer.call_sites().filter(|call| !call.exception_handlers.is_empty());
    let mapped = buffer.user_stack_maps().iter().map(|&(end, ..)| end);
    let described: FxHashSet<u32> = handled.map(|call| call.ret_addr).chain(mapped).collect();
    let mut pads: Vec<u32> = landing_pads(compiled).collect();
    pads.sort_unstable();
    pads.dedup();

    let (mut first_alike, mut twins) = (FxHashMap::default(), FxHashMap::default());
    for pad in pads {
        let start = piece_at(pieces, pad);
        let Some(meaning) = meaning(pieces, start, compiled, &described, is_terminate) else {
            continue;
        };
        let length = meaning.len();
        let first = *first_alike.entry(meaning).or_insert(start);
        if first != start {
            twins.insert(pad, pieces[first].old.start);
            for piece in &mut pieces[start..start + length] {
                piece.delete();
            }
        }
    }
    for piece in pieces {
        let targets = match &mut piece.form {
            Form::Branch { target, .. } => std::slice::from_mut(target),
            Form::Table { targets } => targets,
            _ => continue,
        };
        for target in targets {
            *target = twins.get(target).copied().unwrap_or(*target);
        }
    }
    twins
}

/// What the pad at this piece does. None if it is no straight run that can go.
fn meaning<'a>(
    pieces: &[Piece],
    start: usize,
    compiled: &'a CompiledCode,
    described: &FxHashSet<u32>,
    is_terminate: IsTerminate,
) -> Option<Vec<Meaning<'a>>> {
    if !ends_block(&pieces[start.checked_sub(1)?].instruction) {
        return None;
    }
    let mut meaning = Vec::new();
    for piece in pieces[start..].iter().take(MAX_INSTRUCTIONS) {
        if (piece.is_label && !meaning.is_empty()) || described.contains(&piece.old.end) {
            return None;
        }
        let relocation = piece.relocation.map(|index| &compiled.buffer.relocs()[index]);
        let has_terminated = meaning.last() == Some(&Meaning::Terminate);
        meaning.push(match (&piece.form, piece.instruction.mnemonic(), relocation) {
            (&Form::Branch { condition: None, target, .. }, ..) => Meaning::Jump(target),
            (Form::Copied, Mnemonic::Call, Some(callee)) if is_terminate(callee) => {
                Meaning::Terminate
            }
            (Form::Copied, Mnemonic::Ud2, None) if has_terminated => Meaning::Terminate,
            (Form::Copied, _, None) if is_move(&piece.instruction) => {
                Meaning::Bytes(piece.bytes(compiled.buffer.data()))
            }
            _ => return None,
        });
        if ends_block(&piece.instruction) {
            return Some(meaning);
        }
    }
    None
}

/// Between registers and the stack, so that it cannot fault.
fn is_move(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Xor)
        && matches!(instruction.memory_base(), Register::None | Register::RSP)
}
