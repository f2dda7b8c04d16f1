//! The contents of globals.

use coro_ir::limits::INITIALIZED_SIZE;
use coro_ir::{Const, Definition, Initializer, Name, Relocation, Symbol};

use crate::constants::{Constant, Piece, Pieces};
use crate::cursor::Cursor;
use crate::fault::{Result, malformed, unsupported};
use crate::symbols::Pending;
use crate::types::TypeId;
use crate::unit::Unit;

impl<'s> Unit<'s> {
    pub fn initialize(&mut self, symbol: Symbol, ty: TypeId, mut cursor: Cursor<'s>) -> Result<()> {
        let at = cursor.position();
        let mut data = Initializer::default();
        let mut end = 0;
        for (offset, piece) in pack_bits(self.constant(&mut cursor, ty)?) {
            if let Piece::Scalar(scalar, _) = piece
                && offset < std::mem::replace(&mut end, offset + scalar.bytes())
            {
                return Err(unsupported(at, "a global vector of odd integers"));
            }
            match piece {
                Piece::Bytes(bytes) => self.write(&mut data, offset, &bytes, at)?,
                Piece::Scalar(_, Constant::Known(Const::Bits(bits))) => {
                    self.write(&mut data, offset, &bits.to_le_bytes(), at)?;
                }
                Piece::Scalar(scalar, Constant::Known(Const::Symbol(symbol, addend)))
                    if scalar.bits == 64 =>
                {
                    self.spell_out(&data, offset + scalar.bytes(), at)?;
                    data.relocations.push(Relocation { offset, symbol, addend });
                }
                Piece::Uniform(..)
                | Piece::Scalar(_, Constant::Known(Const::Undef | Const::Poison)) => {}
                Piece::Scalar(..) => {
                    let construct = "arithmetic on addresses in a global's initialiser";
                    return Err(unsupported(at, construct));
                }
            }
        }
        if let Definition::Global(global) = &mut self.module[symbol].definition {
            global.initializer = Some(data);
        }
        Ok(())
    }

    /// Appends bytes at an offset, but for their last zeros.
    fn write(
        &mut self,
        data: &mut Initializer,
        offset: u64,
        bytes: &[u8],
        at: usize,
    ) -> Result<()> {
        let Some(last) = bytes.iter().rposition(|&byte| byte != 0) else { return Ok(()) };
        self.spell_out(data, offset + last as u64 + 1, at)?;
        data.bytes.resize(offset as usize, 0);
        data.bytes.extend_from_slice(&bytes[..=last]);
        Ok(())
    }

    /// Counts what a global's contents grow by, to reach this end.
    fn spell_out(&mut self, data: &Initializer, end: u64, at: usize) -> Result<()> {
        let growth = end.saturating_sub(data.extent());
        self.data_left = self.data_left.checked_sub(growth).ok_or_else(|| {
            malformed(
                at,
                format!("the globals' contents are over the limit of {INITIALIZED_SIZE} bytes"),
            )
        })?;
        Ok(())
    }

    /// The C string that a global holds. It is empty for any other symbol.
    pub fn string_in(&mut self, symbol: Symbol) -> Result<Name> {
        if let Some(&Pending::Initializer(ty, cursor)) = self.pending[symbol].as_deref() {
            self.initialize(symbol, ty, cursor)?;
            self.pending[symbol] = None;
        }
        let data = self.module.global(symbol).and_then(|global| global.initializer.as_ref());
        let text = data.and_then(|data| data.bytes.split(|&byte| byte == 0).next());
        Ok(String::from_utf8_lossy(text.unwrap_or_default()).into())
    }
}

/// Joins the lanes of an `i1` vector that lie in one byte, lowest bit first.
fn pack_bits(mut pieces: Pieces) -> Pieces {
    let mut position = 0;
    pieces.dedup_by(|(offset, lane), (first_offset, first)| {
        let (Piece::Scalar(scalar, lane), Piece::Scalar(_, byte)) = (lane, first) else {
            position = 0;
            return false;
        };
        let shares_byte = scalar.bits == 1 && offset == first_offset;
        position = if shares_byte { position + 1 } else { 0 };
        let bits = |constant: &Constant| match *constant {
            Constant::Known(Const::Bits(bits)) => Some(bits),
            Constant::Known(Const::Undef | Const::Poison) => Some(0),
            _ => None,
        };
        let joined = bits(byte).zip(bits(lane)).filter(|_| shares_byte);
        joined
            .map(|(low, bit)| *byte = Constant::Known(Const::Bits(low | bit << position)))
            .is_some()
    });
    pieces
}
