//! Typed 32-bit indices into the arenas of a module or a body.

use cranelift_entity::{EntityRef, SecondaryMap};

macro_rules! entities {
    ($($(#[$meta:meta])* $name:ident = $prefix:literal;)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u32);
        cranelift_entity::entity_impl!($name, $prefix);
    )*};
}

entities! {
    /// A function, global or alias of a module.
    Symbol = "@";
    /// A source file of a module.
    File = "file";
    /// A basic block of a body.
    Block = "b";
    /// An instruction of a body.
    Inst = "inst";
    /// An instruction's result, a block's parameter or a constant.
    Value = "%";
    /// A constant of a body.
    Constant = "constant";
    /// Memory that belongs to one activation of a function.
    Slot = "$";
    /// A call that was inlined into a body.
    InlineSite = "inline";
    /// A mutable variable of a body that is being built.
    Variable = "variable";
    /// A deferred instruction of a body that is being built.
    Cleanup = "cleanup";
}

/// A table with a default entry for each of `count` entities. `SecondaryMap::with_capacity` would take a slow path
/// for each new key.
pub fn dense_map<K: EntityRef, V: Clone + Default>(count: usize) -> SecondaryMap<K, V> {
    let mut map = SecondaryMap::new();
    map.resize(count);
    map
}
