//! The memory that a module's code and data are put in.

use cranelift_jit::{ArenaMemoryProvider, BranchProtection, JITMemoryKind, JITMemoryProvider};
use cranelift_module::ModuleResult;

use crate::compile::Code;
use crate::program::{Program, Role};
use crate::{Error, emit};

/// Cranelift's arena aligns no further than a page, and no page is smaller than this.
const ARENA_ALIGN: u64 = 4096;
/// The arena may leave the rest of a page unused whenever it changes between code, constants and variables. So it
/// reserves this many times the addresses that are needed, and `RESERVE_EXTRA` bytes more.
const RESERVE_FACTOR: usize = 3;
const RESERVE_EXTRA: usize = 4 << 20;

/// One range of addresses, which keeps the code and data close. Only what is used of it takes memory.
pub(super) struct Arena(ArenaMemoryProvider);

/// The size of all the defined globals, with the most padding that each can need.
pub(super) fn data_size(program: &Program) -> u64 {
    let globals = program.symbols(Role::Defined).filter_map(|(it, _)| program.module.global(it));
    globals.map(|global| global.size + global.align).sum()
}

impl Arena {
    pub fn new(program: &Program, code: &[Code], data_size: u64) -> Result<Self, Error> {
        /// More than a relocation's veneer, or a function's unwind entry, takes.
        const ALLOWANCE: usize = 512;
        let size_of = |code: &Code| {
            let handlers = code.handlers.as_ref().map_or(0, |table| table.bytes.len());
            let padding = emit::code_align(program, code) as usize;
            padding + code.bytes.len() + handlers + (code.relocations.len() + 1) * ALLOWANCE
        };
        let needed = code.iter().map(size_of).sum::<usize>() + data_size as usize;
        ArenaMemoryProvider::new_with_size(needed * RESERVE_FACTOR + RESERVE_EXTRA)
            .map(Self)
            .map_err(|error| Error::new(format!("cannot reserve memory for the code: {error}")))
    }
}

impl JITMemoryProvider for Arena {
    fn allocate(
        &mut self,
        size: usize,
        align: u64,
        kind: JITMemoryKind,
    ) -> std::io::Result<*mut u8> {
        let slack = align.saturating_sub(ARENA_ALIGN) as usize;
        let start = self.0.allocate(size + slack, align.min(ARENA_ALIGN), kind)?;
        Ok(start.map_addr(|address| address.next_multiple_of(align as usize)))
    }

    unsafe fn free_memory(&mut self) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.0.free_memory() }
    }

    fn finalize(&mut self, protection: BranchProtection) -> ModuleResult<()> {
        JITMemoryProvider::finalize(&mut self.0, protection)
    }
}
