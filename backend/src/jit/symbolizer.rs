//! From an address in generated code to its function and its place in the source.

use coro_ir::{Loc, Module, Name};

use super::Jit;
use crate::compile::Code;

/// A function, and an offset in it.
pub(crate) type Position = (&'static Code, u32);

impl Jit {
    pub(crate) fn module(&self) -> &Module {
        &self.module
    }

    pub(crate) fn code_at(&'static self, address: usize) -> Option<Position> {
        let after = self.code.partition_point(|code| self.addresses[code.symbol] <= address);
        let code = &self.code[after.checked_sub(1)?];
        let offset = address - self.addresses[code.symbol];
        (offset < code.bytes.len()).then_some((code, offset as u32))
    }

    pub(crate) fn call_before(&'static self, return_address: usize) -> Option<Position> {
        self.code_at(return_address.wrapping_sub(1))
    }

    /// The function at this position and those inlined there, innermost first.
    pub(crate) fn frames_at(&self, (code, offset): Position) -> Vec<(Name, Loc)> {
        let data = &self.module[code.symbol];
        let earlier = code.lines.iter().take_while(|&&(start, _)| start <= offset);
        let loc = earlier.last().map_or(data.loc, |&(_, loc)| loc);
        self.module.body(code.symbol).map_or_else(Vec::new, |body| loc.frames(&data.name, body))
    }
}
