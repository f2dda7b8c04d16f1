//! Declarations that stand for input which cannot be compiled.
//!
//! To the passes a call of one is a call of any unknown function, so their results hold whatever the real code
//! does. The back end and the interpreter refuse it. Only its name marks it, and so it prints and links as usual.

use crate::{Definition, Function, Linkage, Module, Symbol, SymbolData};

const PREFIX: &str = "coroc.unsupported: ";

/// The construct that a declaration of this name stands for, if it stands for one.
pub fn unsupported_construct(name: &str) -> Option<&str> {
    name.strip_prefix(PREFIX)
}

impl SymbolData {
    /// The construct that this symbol stands for, if it stands for one that cannot be compiled.
    pub fn unsupported_construct(&self) -> Option<&str> {
        unsupported_construct(&self.name).filter(|_| !self.is_defined())
    }
}

impl Module {
    /// The declaration that stands for a construct. Each call of it has its own signature.
    pub fn declare_unsupported(&mut self, construct: &str) -> Symbol {
        let name = format!("{PREFIX}{construct}");
        match self.lookup(&name) {
            Some(known) if self[known].unsupported_construct().is_some() => known,
            _ => self.add(&name, Linkage::External, Definition::Function(Function::default())),
        }
    }
}
