//! The shape of a coroutine's frame.

use coro_passes::remark as inner;

use super::places::user_calls;
use crate::{Location, names};

/// The frame of one coroutine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameLayout {
    /// The coroutine's name, demangled.
    pub coroutine: String,
    /// The coroutine's symbol.
    pub symbol: String,
    /// Whether this is the frame of an internal copy, which only the module's own calls use.
    pub is_local_copy: bool,
    /// In bytes.
    pub size: u64,
    /// In bytes.
    pub align: u64,
    /// Where each suspend is. [`Field::across`] holds indices into this.
    pub suspends: Vec<Option<Location>>,
    /// In order of offset. Fields that overlap are never live together, and share bytes.
    pub fields: Vec<Field>,
}

/// One thing that a frame holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// In bytes from the handle.
    pub offset: u64,
    /// In bytes.
    pub size: u64,
    /// In bytes.
    pub align: u64,
    /// What it holds.
    pub kind: FieldKind,
    /// The source variable, where the input names one.
    pub name: Option<String>,
    /// The suspends that it lives across.
    pub across: Vec<u32>,
}

/// What a field of a frame holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldKind {
    /// The address of the resume function.
    Resume,
    /// The address of the destroy function.
    Destroy,
    /// The promise.
    Promise,
    /// Which suspend the coroutine is at.
    State,
    /// A value that is live across a suspend.
    #[non_exhaustive]
    Value {
        /// Its type, as the text form spells it.
        ty: String,
    },
    /// A variable in memory.
    Slot,
    /// The elided frame of another coroutine.
    #[non_exhaustive]
    Child {
        /// That coroutine's name, demangled.
        coroutine: String,
        /// That coroutine's symbol.
        symbol: String,
    },
}

impl FrameLayout {
    pub(super) fn new(layout: &inner::FrameLayout, ir: &coro_ir::Module) -> Self {
        // The outermost line is the coroutine's own, whatever was inlined there.
        let own_line = |place: &inner::Place| user_calls(place.frames.iter(), ir).pop();
        Self {
            coroutine: names::demangle(&layout.coroutine),
            symbol: layout.coroutine.to_string(),
            is_local_copy: layout.is_local_copy,
            size: layout.size,
            align: layout.align,
            suspends: layout.suspends.iter().map(|at| Some(own_line(at)?.location)).collect(),
            fields: layout.fields.iter().map(Field::new).collect(),
        }
    }
}

impl Field {
    fn new(field: &inner::Field) -> Self {
        let kind = match &field.kind {
            inner::FieldKind::Resume => FieldKind::Resume,
            inner::FieldKind::Destroy => FieldKind::Destroy,
            inner::FieldKind::Promise => FieldKind::Promise,
            inner::FieldKind::State => FieldKind::State,
            inner::FieldKind::Value(ty) => FieldKind::Value { ty: ty.to_string() },
            inner::FieldKind::Slot => FieldKind::Slot,
            inner::FieldKind::Child(child) => {
                FieldKind::Child { coroutine: names::demangle(child), symbol: child.to_string() }
            }
        };
        Self {
            offset: field.offset,
            size: field.size,
            align: field.align,
            kind,
            name: field.name.as_deref().map(|name| match name.rsplit_once('+') {
                Some((child, offset)) => format!("{}+{offset}", names::demangle(child)),
                None => name.to_owned(),
            }),
            across: field.across.clone(),
        }
    }
}
