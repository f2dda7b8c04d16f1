//! Analyses that several passes share. Each reads the IR and changes nothing.

pub(crate) mod alias;
pub(crate) mod allocator;
pub(crate) mod call_graph;
pub(crate) mod coroutine;
pub(crate) mod demanded_bits;
pub(crate) mod evaluate;
pub(crate) mod frequency;
pub(crate) mod guards;
pub(crate) mod kept_cfg;
pub(crate) mod library;
pub(crate) mod loops;
pub(crate) mod operands;
mod origins;
pub(crate) mod pointers;
pub(crate) mod post_dominators;
pub(crate) mod recursion;
pub(crate) mod slot_lives;
pub(crate) mod span;
pub(crate) mod spills;
pub(crate) mod unwinding;
pub(crate) mod walk;
