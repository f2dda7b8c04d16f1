//! Branch relaxation, and the writing of the pieces.
//!
//! Every branch starts long. No piece ever grows, so a branch that is in reach of 8 bits once stays so.

use super::{Form, Piece, piece_at};

/// Each round can bring more branches into reach. Later ones find very few.
const ROUNDS: usize = 3;
const SHORT_BRANCH: u32 = 2;

/// Gives the code, and the new offset of each piece. The function is aligned to `align`.
pub(super) fn write(pieces: &mut [Piece], code: &[u8], align: u32) -> (Vec<u8>, Vec<u32>) {
    let branches: Vec<(usize, usize)> = (pieces.iter().enumerate())
        .filter_map(|(index, piece)| match piece.form {
            Form::Branch { target, .. } => Some((index, piece_at(pieces, target))),
            _ => None,
        })
        .collect();
    let mut starts = offsets(pieces, align);
    for _ in 0..ROUNDS {
        for &(index, target) in &branches {
            // Forwards, what lies between counts. Backwards, the branch itself counts too.
            let from =
                if target > index { starts[index + 1] } else { starts[index] + SHORT_BRANCH };
            let distance = i64::from(starts[target]) - i64::from(from);
            match &mut pieces[index].form {
                Form::Branch { .. } if distance == 0 => pieces[index].delete(),
                Form::Branch { is_short, .. } => *is_short = i8::try_from(distance).is_ok(),
                _ => {}
            }
        }
        starts = offsets(pieces, align);
    }

    let moved = |old: u32| {
        let index = piece_at(pieces, old);
        starts[index] + (old - pieces[index].old.start)
    };
    let mut bytes = Vec::with_capacity(starts[pieces.len()] as usize);
    for (piece, &start) in pieces.iter().zip(&starts) {
        bytes.resize(start as usize, 0);
        let distance_to = |target| moved(target).wrapping_sub(start + size(piece));
        match piece.form {
            Form::Copied | Form::Constants => bytes.extend(piece.bytes(code)),
            Form::Replaced(ref own) => bytes.extend(own),
            Form::Branch { condition, target, is_short: true } => {
                let distance = i8::try_from(distance_to(target) as i32).expect("it is in reach");
                bytes.extend([condition.map_or(0xeb, |it| 0x70 | it), distance as u8]);
            }
            Form::Branch { target, .. } => {
                bytes.extend(piece.bytes(code));
                let field = bytes.len() - 4;
                bytes[field..].copy_from_slice(&distance_to(target).to_le_bytes());
            }
            Form::Relative { field, target } => {
                bytes.extend(piece.bytes(code));
                bytes[start as usize + field..][..4]
                    .copy_from_slice(&distance_to(target).to_le_bytes());
            }
            Form::Table { ref targets } => {
                for &target in targets {
                    bytes.extend(moved(target).wrapping_sub(start).to_le_bytes());
                }
            }
        }
    }
    (bytes, starts)
}

fn size(piece: &Piece) -> u32 {
    match &piece.form {
        Form::Replaced(bytes) => bytes.len() as u32,
        Form::Branch { is_short: true, .. } => SHORT_BRANCH,
        _ => piece.old.len() as u32,
    }
}

/// The start of each piece, and then the end. The constants move only by a multiple of the alignment.
fn offsets(pieces: &[Piece], align: u32) -> Vec<u32> {
    let (mut starts, mut end) = (Vec::with_capacity(pieces.len() + 1), 0);
    for piece in pieces {
        if matches!(piece.form, Form::Constants) {
            end += piece.old.start.wrapping_sub(end) % align;
        }
        starts.push(end);
        end += size(piece);
    }
    starts.push(end);
    starts
}
