//! The IR of the coroc coroutine compiler: SSA with block parameters and no aggregates.
//!
//! This crate is a part of `coroc`, which holds the stable interface.

pub mod block_masks;
mod body;
pub mod builder;
pub mod cfg;
pub mod clif;
pub mod cold;
mod constant;
pub mod dominators;
pub mod edits;
mod effects;
mod entities;
mod handlers;
mod instruction;
mod intrinsic;
pub mod limits;
pub mod link;
mod linkage;
mod location;
mod module;
pub mod routine;
pub mod runtime;
pub mod short_form;
mod signature;
pub mod slot_liveness;
pub mod ssa;
pub mod text;
mod types;
mod typing;
mod unsupported;
mod verify;

pub use body::{
    Annotation, AnnotationKind, BlockData, Body, FrameFlags, FrameSlot, SlotData, ValueData,
    ValueDef,
};
pub use constant::Const;
pub use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
pub use effects::{Attributes, Effects, Guarantees};
pub use entities::{
    Block, Cleanup, Constant, File, InlineSite, Inst, Slot, Symbol, Value, Variable, dense_map,
};
pub use instruction::{
    Access, AccessHints, BinaryOp, Call, CallHints, CastOp, Clause, Edge, FloatCond, InstData,
    IntCond, LandingPad, Op, Ordering, RmwOp, Values,
};
pub use intrinsic::{Intrinsic, IntrinsicInfo, Operand};
pub use linkage::{Hook, Linkage, Retention, Visibility};
pub use location::{InlinedCall, Loc, SourceError};
pub use module::{
    Definition, FrameInfo, Function, FunctionHints, Global, Initializer, Module, Protocol,
    Relocation, SymbolData,
};
pub use signature::{Abi, CallConv, Convention, Param, Signature};
pub use types::Type;
pub use unsupported::unsupported_construct;
pub use verify::verify;

/// A name or other short text that many places share.
pub type Name = std::sync::Arc<str>;

/// The layout that every coroutine frame starts with, which clang and GCC use too.
pub mod header {
    /// Where the resume function's address is. It is null once the coroutine is done.
    pub const RESUME: i32 = 0;
    /// Where the destroy function's address is.
    pub const DESTROY: i32 = 8;
    pub const SIZE: u64 = 16;

    /// Where a promise of this alignment is.
    pub fn promise_offset(align: u64) -> u64 {
        SIZE.next_multiple_of(align.max(1))
    }
}

/// Declares a plain enum together with the word that each variant has in the text form.
macro_rules! worded_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($(#[$variant_meta])* $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }

            pub fn from_word(word: &str) -> Option<Self> {
                match word { $($word => Some(Self::$variant),)* _ => None }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.word())
            }
        }
    };
}
pub(crate) use worded_enum;
