//! Globals whose initialisers cannot be translated.

use coro_ir::{Body, Definition, Function, Hook, Linkage, Symbol};

use crate::cursor::Cursor;
use crate::fault::{Fault, Result};
use crate::unit::Unit;

impl<'s> Unit<'s> {
    /// Leaves the contents to a constructor that the back end refuses. To the passes it is unknown code, which
    /// is given the global and each symbol that the initialiser names.
    pub fn refuse_initializer(
        &mut self,
        symbol: Symbol,
        initializer: Cursor<'s>,
        fault: &Fault,
    ) -> Result<()> {
        let mut end = initializer;
        end.skip_group()?;
        while !end.at_end() && end.peek() != b',' && !end.starts_line() {
            end.skip_group()?;
        }
        let mut symbols = self.mentions(initializer, end.position())?.symbols;
        symbols.push(symbol);
        if let Definition::Global(global) = &mut self.module[symbol].definition {
            (global.constant, global.initializer) = (false, Some(Default::default()));
        }

        let loc = self.module[symbol].loc;
        let mut body = Body::default();
        body.add_block();
        self.fill_opaque_body(&mut body, &fault.message, &symbols, &[], loc);
        let name = format!("{}.initializer", self.module[symbol].name);
        let function = Function { body: Some(Box::new(body)), ..Function::default() };
        let constructor = self.module.add(&name, Linkage::Internal, Definition::Function(function));
        self.module.constructors.push(Hook { priority: 0, function: constructor, key: None });
        Ok(())
    }
}
