//! Declarations that stand for Cranelift's own instructions and exception tags.
//!
//! To the passes a call of one is a call of any function with the declared effects, so they need to know nothing of
//! Cranelift. The back end writes the instruction back. Only the name marks such a declaration, and so it prints and
//! links as usual. `coro-clif` says what the rest of the name means.

use crate::{Definition, Effects, Function, Linkage, Module, Signature, Symbol, SymbolData, Type};

const PREFIX: &str = "clif: ";

/// A call of this construct does nothing, and makes its block cold.
pub const COLD: &str = "cold";

impl SymbolData {
    /// The part of Cranelift's IR that this symbol stands for, if it stands for one.
    pub fn clif_construct(&self) -> Option<&str> {
        self.name.strip_prefix(PREFIX).filter(|_| !self.is_defined())
    }

    /// Whether this stands for the instruction that has to test its condition again, whatever a branch has shown.
    pub fn is_spectre_guard(&self) -> bool {
        self.clif_construct() == Some("select_spectre_guard")
    }
}

impl Module {
    /// The symbol that stands for a construct. `declaration` is used the first time. Each call has its own signature.
    pub fn declare_clif(&mut self, construct: &str, declaration: Definition) -> Symbol {
        let name = format!("{PREFIX}{construct}");
        self.lookup(&name).unwrap_or_else(|| self.add(&name, Linkage::External, declaration))
    }
}

/// An operation on the address of a reference in a slot. Every call between the two lists that place in its stack map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackMapEdit {
    /// With the type that the entry gets.
    Root(Type),
    Unroot,
}

impl StackMapEdit {
    pub fn of(construct: &str) -> Option<Self> {
        match construct.split_once(' ') {
            Some(("root", ty)) => Type::from_word(ty).map(Self::Root),
            _ => (construct == "unroot").then_some(Self::Unroot),
        }
    }

    /// The declaration may keep its operand, so the slot escapes.
    pub fn declare_in(self, module: &mut Module) -> Symbol {
        let construct = match self {
            Self::Root(ty) => format!("root {ty}"),
            Self::Unroot => "unroot".to_owned(),
        };
        let declared = Function::declared(Signature::new(&[Type::Ptr], &[]));
        let function = Function { effects: Effects::SIMPLE | Effects::ARG_MEMORY, ..declared };
        module.declare_clif(&construct, Definition::Function(function))
    }
}
