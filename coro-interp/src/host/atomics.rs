//! libatomic's generic functions. With one thread they are plain copies.

use coro_ir::Type;

use super::{Args, Reply};
use crate::machine::{Machine, Step, defined};
use crate::scalar::Scalar;

impl Machine<'_> {
    pub(super) fn call_atomic(&mut self, args: Args) -> Step<Option<Reply>> {
        match args.function {
            "__atomic_load" => self.copy(args.get(2)?, args.get(1)?, args.get(0)?)?,
            "__atomic_store" => self.copy(args.get(1)?, args.get(2)?, args.get(0)?)?,
            "__atomic_compare_exchange" => {
                let (size, cell, expected) = (args.get(0)?, args.get(1)?, args.get(2)?);
                let mut is_equal = true;
                for offset in 0..args.word(0)? as i64 {
                    let found = self.load(cell.offset(offset), Type::I8)?;
                    let wanted = self.load(expected.offset(offset), Type::I8)?;
                    let what = "a byte that is compared";
                    is_equal &= defined(found, what)? == defined(wanted, what)?;
                }
                let (to, from) = if is_equal { (cell, args.get(3)?) } else { (expected, cell) };
                self.copy(to, from, size)?;
                return Ok(Some(Reply::Value(Scalar::new(u8::from(is_equal)))));
            }
            _ => return Ok(None),
        }
        Ok(Some(Reply::Nothing))
    }
}
