//! The globals through which LLVM IR lists constructors, destructors and used symbols.

use coro_ir::{Const, Hook, Linkage, Retention, Symbol, Type};

use crate::constants::{Constant, Piece};
use crate::cursor::{Cursor, Id};
use crate::fault::Result;
use crate::symbols::unmangled;
use crate::unit::{Target, Unit};

impl<'s> Unit<'s> {
    /// Reads a global whose name starts with `llvm.`. The cursor is at its type.
    pub fn special_list(&mut self, id: Id<'s>, cursor: Cursor<'s>) -> Result<()> {
        match id {
            Id::Text(b"llvm.global_ctors") => self.module.constructors = self.hooks(cursor)?,
            Id::Text(b"llvm.global_dtors") => self.module.destructors = self.hooks(cursor)?,
            Id::Text(b"llvm.compiler.used") => self.used_symbols(cursor, Retention::Used)?,
            Id::Text(b"llvm.used") => self.used_symbols(cursor, Retention::Retained)?,
            _ => {}
        }
        Ok(())
    }

    /// Each entry is a priority, a function, and a key or null.
    fn hooks(&mut self, mut cursor: Cursor<'s>) -> Result<Vec<Hook>> {
        let ty = self.types.parse(&mut cursor)?;
        let pieces = self.constant(&mut cursor, ty)?;
        let symbol_at = |index: usize| match pieces.get(index) {
            Some(&(_, Piece::Scalar(_, Constant::Known(Const::Symbol(symbol, 0))))) => Some(symbol),
            _ => None,
        };
        let mut hooks = Vec::new();
        for (index, (_, piece)) in pieces.iter().enumerate() {
            if let Piece::Scalar(scalar, Constant::Known(Const::Bits(priority))) = *piece
                && scalar.ty == Type::I32
                && let Some(function) = symbol_at(index + 1)
            {
                hooks.push(Hook { priority: priority as u32, function, key: symbol_at(index + 2) });
            }
        }
        // Where the key is defined in another file, that file runs the function.
        hooks.retain(|hook| hook.key.is_none_or(|key| self.has_definition(key)));
        Ok(hooks)
    }

    /// File-level assembly is a use that the passes cannot see.
    pub fn keep_what_assembly_names(&mut self, lines: &[&[u8]]) {
        for line in lines {
            for symbol in self.symbols_in_assembly(line) {
                if self.has_definition(symbol) {
                    self.retain(symbol, Retention::Used);
                }
            }
        }
    }

    fn has_definition(&self, symbol: Symbol) -> bool {
        (self.pending[symbol].is_some() || self.module[symbol].is_defined())
            && self.module[symbol].linkage != Linkage::AvailableExternally
    }

    fn retain(&mut self, symbol: Symbol, retention: Retention) {
        self.module[symbol].retention = self.module[symbol].retention.max(retention);
    }

    fn used_symbols(&mut self, mut cursor: Cursor<'s>, retention: Retention) -> Result<()> {
        self.types.parse(&mut cursor)?;
        if !cursor.eat(b'[') {
            return Ok(());
        }
        while !cursor.eat(b']') {
            if cursor.peek() != b'@' {
                cursor.skip_group()?;
                continue;
            }
            // An alias is a symbol of its own, but a use of it names its target.
            let id = cursor.clone().id(b'@')?;
            let own = id.name().and_then(|name| self.module.lookup(unmangled(&name)));
            let target = match (own, self.targets.get(id)) {
                (Some(_), Some(Target::Refused(_))) => cursor.id(b'@').map(|_| None)?,
                _ => Some(self.reference(&mut cursor)?.0),
            };
            for symbol in own.into_iter().chain(target) {
                self.retain(symbol, retention);
            }
        }
        Ok(())
    }
}
