//! What crosses between a routine and whoever steps it.

use coro_backend::cranelift_codegen::ir;
use coro_ir::routine::Payload;

use crate::builder;

/// One value of an item, a result, an error or what is sent. A type of the builder's or of Cranelift's converts into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// As the text form spells it. A type that a routine cannot pass is refused when this is read.
    word: String,
    in_code: ir::Type,
}

impl Member {
    /// A reference to an object of your collector's, of a type of 64 bits. It makes its routine
    /// [traced](RoutineType::traced).
    pub fn reference(ty: impl Into<Self>) -> Self {
        let plain = ty.into();
        Self { word: format!("ref{}", plain.word), ..plain }
    }

    /// A struct, aligned to at most 16. Code passes its address, and gets that of a copy in a slot of its own.
    pub fn structure(size: u32, align: u32) -> Self {
        Self { word: format!("struct{size}x{align}"), in_code: ir::types::I64 }
    }
}

impl From<builder::Type> for Member {
    fn from(ty: builder::Type) -> Self {
        Self { word: ty.in_ir().word().into(), in_code: coro_clif::clif_type(ty.in_ir()) }
    }
}

/// Like all of [`cranelift`](crate::cranelift), this is tied to a release of Cranelift.
impl From<ir::Type> for Member {
    fn from(ty: ir::Type) -> Self {
        Self { word: ty.to_string(), in_code: ty }
    }
}

/// The type of a routine. Whoever steps one has to state the type that it was built with.
///
/// ```
/// use coroc::builder::Type::I64;
/// use coroc::routine::RoutineType;
///
/// let generator = RoutineType::new().yields([I64]).receives([I64]).returns([I64, I64]).throws([I64]);
/// let task = RoutineType::new().asynchronous().returns([I64]).throws([I64]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct RoutineType {
    payloads: [Option<Vec<Member>>; 4],
    is_async: bool,
    is_traced: bool,
}

impl RoutineType {
    /// A routine that neither yields nor waits, and passes no values.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes it a generator, of which each item is these values.
    pub fn yields(self, item: impl IntoIterator<Item: Into<Member>>) -> Self {
        self.with(Payload::Item, item)
    }

    /// What a generator's `yield` gives when it is resumed.
    pub fn receives(self, sent: impl IntoIterator<Item: Into<Member>>) -> Self {
        self.with(Payload::Sent, sent)
    }

    /// What it ends with.
    pub fn returns(self, result: impl IntoIterator<Item: Into<Member>>) -> Self {
        self.with(Payload::Result, result)
    }

    /// The error that it can throw, be thrown, or be closed with. None of the values is a struct.
    pub fn throws(self, error: impl IntoIterator<Item: Into<Member>>) -> Self {
        self.with(Payload::Error, error)
    }

    /// Lets it await, and so be pending.
    pub fn asynchronous(self) -> Self {
        Self { is_async: true, ..self }
    }

    /// Lets a collector's references, and traced routines that it owns, live across its suspends.
    pub fn traced(self) -> Self {
        Self { is_traced: true, ..self }
    }

    fn with(mut self, payload: Payload, members: impl IntoIterator<Item: Into<Member>>) -> Self {
        self.payloads[payload as usize] = Some(members.into_iter().map(Into::into).collect());
        self
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        let payloads =
            Payload::ALL.into_iter().zip(&self.payloads).flat_map(|(payload, members)| {
                let words = members.iter().flatten().map(|member| member.word.as_str());
                members.as_ref().map(|_| payload.word()).into_iter().chain(words)
            });
        payloads.chain(self.is_async.then_some("async")).chain(self.is_traced.then_some("traced"))
    }

    pub(crate) fn for_builder(&self) -> Result<coro_ir::routine::RoutineType, String> {
        let ty = coro_ir::routine::RoutineType::from_words(self.words())?;
        let mut types =
            Payload::ALL.iter().flat_map(|&it| ty.members(it)).map(|member| member.ty());
        match types.find(|&ty| builder::Type::from_ir(ty).is_none()) {
            Some(foreign) => Err(format!("the builder has no values of the type `{foreign}`")),
            None => Ok(ty),
        }
    }

    pub(crate) fn clif_types(&self, payload: Payload) -> Vec<ir::Type> {
        self.payloads[payload as usize].iter().flatten().map(|member| member.in_code).collect()
    }
}
