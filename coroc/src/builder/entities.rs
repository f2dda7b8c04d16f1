//! What the builders hand out. Each thing knows its builder, so one that strays into another is noticed.

use std::sync::atomic::{AtomicU32, Ordering};

/// Tells one builder from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Owner(u32);

impl Owner {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

macro_rules! entities {
    ($($(#[$meta:meta])* $name:ident($inner:ident);)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub(super) Owner, pub(super) coro_ir::$inner);
    )*};
}

entities! {
    /// A function or coroutine of a module.
    Func(Symbol);
    /// A constant or global of a module.
    Data(Symbol);
    /// A basic block of one function.
    Block(Block);
    /// An SSA value of one function.
    Value(Value);
    /// A mutable variable of one function.
    Variable(Variable);
    /// Memory of one activation of a function. In a coroutine it survives suspends.
    Slot(Slot);
    /// Something that [`defer`](super::FunctionBuilder::defer) has put off.
    Cleanup(Cleanup);
}
