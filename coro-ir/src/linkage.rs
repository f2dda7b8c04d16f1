//! What a linker and the loader are told about a symbol.

use crate::{Symbol, worded_enum};

worded_enum! {
    Linkage {
        /// Seen only in this module.
        Internal = "internal",
        External = "external",
        /// Any module may hold an equivalent copy; dropped if unused.
        LinkOnceOdr = "linkonce_odr",
        /// The same, but kept.
        WeakOdr = "weak_odr",
        /// Another module's definition may take its place. As a declaration, it is null if nobody defines it.
        Weak = "weak",
        /// An equivalent copy of a definition that is elsewhere.
        AvailableExternally = "available_externally",
    }
}

impl Linkage {
    /// Whether the linkage lets an unused definition go. [`SymbolData::is_discardable`](crate::SymbolData::is_discardable)
    /// says whether it can.
    pub fn is_discardable(self) -> bool {
        matches!(self, Self::Internal | Self::LinkOnceOdr | Self::AvailableExternally)
    }
}

worded_enum! {
    /// Who sees a symbol outside its executable or shared library. In linking, the greater of two wins.
    Visibility {
        Default = "default",
        /// Others see it, but cannot pre-empt it.
        Protected = "protected",
        Hidden = "hidden",
    }
}

worded_enum! {
    /// Who keeps a definition that nothing seems to use. In linking, the greater of two wins.
    Retention {
        IfReached = "if_reached",
        /// The compiler does, and assumes a use that it cannot see: `llvm.compiler.used`.
        Used = "used",
        /// So does a linker that collects unused sections: `llvm.used`.
        Retained = "retained",
    }
}

/// A constructor or destructor of the module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hook {
    pub priority: u32,
    pub function: Symbol,
    /// The function runs only if this module's definition of the key is the one that is kept.
    pub key: Option<Symbol>,
}

impl Hook {
    pub fn symbols(&self) -> impl Iterator<Item = Symbol> + use<> {
        std::iter::once(self.function).chain(self.key)
    }
}
