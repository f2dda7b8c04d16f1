//! Shortens the x86-64 code that Cranelift has emitted.
//!
//! Cranelift gives every branch a 32-bit displacement, every function a frame that it saves registers in by `mov`, and every
//! call its own landing pad. That is about a sixth of its code for C++.
//!
//! **Algorithm.** `decode` cuts a function into [`Piece`]s. `frame`, `pads` and `encodings` replace some with shorter ones
//! that do the same, and `layout` relaxes the branches and writes the function out again. `encodings` also turns
//! the copies of `abi_copies`, which are multiplications by one, into moves.
//!
//! **State.** The pieces, each under its old offset. [`Shrunk`] translates the offsets in Cranelift's tables.
//!
//! **Invariant and soundness.** Every reference from the function into itself is known: a branch, an entry of a jump table, a
//! `rip`-relative operand or a landing pad. So the pieces can move. Between prologue and epilogue the stack pointer is where
//! it was, so slots and stack maps stay right. A function that cannot be decoded in full is left as it is.
//!
//! **Bound.** Each step is a constant number of scans.

mod decode;
mod encodings;
mod frame;
mod layout;
mod pads;

use std::ops::Range;

use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, FinalizedMachReloc};
use gimli::write::CallFrameInstruction;
use iced_x86::Instruction;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

type Bytes = SmallVec<[u8; 16]>;

/// Whether a call's relocation names the function through which clang's code reaches `std::terminate`.
pub(crate) type IsTerminate<'a> = &'a dyn Fn(&FinalizedMachReloc) -> bool;

/// One instruction, a jump table, or all the constants behind the code.
struct Piece {
    /// Where it is in Cranelift's code.
    old: Range<u32>,
    /// Invalid for data.
    instruction: Instruction,
    form: Form,
    /// Whether a branch, a table or an exception leads here.
    is_label: bool,
    /// Its place among the function's relocations, if it has one.
    relocation: Option<usize>,
}

/// How a piece is written. Each `target` is an old offset.
enum Form {
    Copied,
    /// It may be empty.
    Replaced(Bytes),
    /// A `jmp`, or a `jcc` with its condition code.
    Branch {
        condition: Option<u8>,
        target: u32,
        is_short: bool,
    },
    /// An instruction with a displacement from `rip`, which starts at its byte `field`.
    Relative {
        field: usize,
        target: u32,
    },
    Table {
        targets: Vec<u32>,
    },
    Constants,
}

impl Piece {
    fn bytes<'a>(&self, code: &'a [u8]) -> &'a [u8] {
        &code[self.old.start as usize..self.old.end as usize]
    }

    fn delete(&mut self) {
        self.form = Form::Replaced(Bytes::new());
    }

    fn is_deleted(&self) -> bool {
        matches!(&self.form, Form::Replaced(bytes) if bytes.is_empty())
    }
}

/// The piece that has this old offset, or the last.
fn piece_at(pieces: &[Piece], offset: u32) -> usize {
    pieces.partition_point(|piece| piece.old.start <= offset) - 1
}

pub(crate) struct Shrunk {
    pub bytes: Vec<u8>,
    pub unwind: Vec<(u32, CallFrameInstruction)>,
    pieces: Vec<Piece>,
    /// The new offset of each piece.
    starts: Vec<u32>,
    /// From the old offset of a landing pad that is gone to that of its twin.
    twins: FxHashMap<u32, u32>,
}

impl Shrunk {
    /// Where the code at an instruction's old offset is now, or what follows it if it is gone.
    pub fn start_of(&self, instruction: u32) -> u32 {
        self.starts[piece_at(&self.pieces, instruction)]
    }

    pub fn landing_pad(&self, pad: u32) -> u32 {
        self.start_of(self.twins.get(&pad).copied().unwrap_or(pad))
    }

    /// Where a byte is now, unless it is gone. Only the first byte of an instruction that was replaced has a place.
    pub fn byte(&self, offset: u32) -> Option<u32> {
        let index = piece_at(&self.pieces, offset);
        let piece = Some(&self.pieces[index]).filter(|piece| !piece.is_deleted())?;
        Some(self.starts[index] + (offset - piece.old.start))
    }
}

/// The function has to be compiled with `machine_code_cfg_info`, which tells where each jump table ends.
pub(crate) fn shrink(
    compiled: &CompiledCode,
    isa: &dyn TargetIsa,
    is_terminate: IsTerminate,
) -> Option<Shrunk> {
    let buffer = &compiled.buffer;
    let mut pieces = decode::pieces(compiled)?;
    let unwind = match frame::rewrite(&mut pieces, &buffer.unwind_info) {
        Some(unwind) => frame::Unwind::New(unwind),
        None => frame::Unwind::Kept(frame::kept_unwind(&buffer.unwind_info, isa)?),
    };
    let twins = pads::merge(&mut pieces, compiled, is_terminate);
    encodings::shorten(&mut pieces, buffer.data());
    let (bytes, starts) = layout::write(&mut pieces, buffer.data(), buffer.alignment);
    let mut shrunk = Shrunk { bytes, unwind: Vec::new(), pieces, starts, twins };
    shrunk.unwind = match unwind {
        frame::Unwind::New(steps) => steps,
        frame::Unwind::Kept(steps) => {
            steps.into_iter().map(|(offset, step)| (shrunk.start_of(offset), step)).collect()
        }
    };
    Some(shrunk)
}
