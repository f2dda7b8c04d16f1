//! Types, and what a declaration says of a function.

use coro_ir::{Abi, Effects, Function, FunctionHints, Protocol, routine};

use crate::routine::{Member, RoutineType};

/// The type of a value. An integer has no sign of its own; the operation decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// What a comparison gives: `i1` in the text form, and `bool` in Rust.
    Bool,
    /// An 8-bit integer.
    I8,
    /// A 16-bit integer.
    I16,
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// A 128-bit integer.
    I128,
    /// A 32-bit float.
    F32,
    /// A 64-bit float.
    F64,
    /// An address, such as a coroutine's handle.
    Ptr,
    /// What the raw operations `coro.id` and `coro.save` give. It is never stored or passed.
    Token,
}

const TYPES: [(Type, coro_ir::Type); 10] = [
    (Type::Bool, coro_ir::Type::I1),
    (Type::I8, coro_ir::Type::I8),
    (Type::I16, coro_ir::Type::I16),
    (Type::I32, coro_ir::Type::I32),
    (Type::I64, coro_ir::Type::I64),
    (Type::I128, coro_ir::Type::I128),
    (Type::F32, coro_ir::Type::F32),
    (Type::F64, coro_ir::Type::F64),
    (Type::Ptr, coro_ir::Type::Ptr),
    (Type::Token, coro_ir::Type::Token),
];

impl Type {
    /// The bytes that a value takes in memory.
    pub fn bytes(self) -> u64 {
        self.in_ir().bytes()
    }

    pub(crate) fn in_ir(self) -> coro_ir::Type {
        TYPES[self as usize].1
    }

    pub(crate) fn from_ir(ty: coro_ir::Type) -> Option<Self> {
        TYPES.iter().find(|pair| pair.1 == ty).map(|pair| pair.0)
    }
}

/// Types as a signature lists them.
pub(crate) fn listed(types: &[coro_ir::Type]) -> String {
    format!("({})", types.iter().map(|ty| ty.word()).collect::<Vec<_>>().join(", "))
}

/// Where a name is defined, and who sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Linkage {
    /// Defined elsewhere: by the [`Host`](crate::Host), a library or another module.
    Import,
    /// Defined here, and seen only here.
    Local,
    /// Defined here, and open to look-up and linking.
    Export,
}

impl Linkage {
    pub(super) fn in_ir(self) -> coro_ir::Linkage {
        if self == Self::Local { coro_ir::Linkage::Internal } else { coro_ir::Linkage::External }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Function,
    Generator(Type),
    Task(Option<Type>),
    Coroutine,
    RawCoroutine,
    Routine,
}

/// What kind of function something is, and what it takes and gives. The calling convention is C's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    params: Vec<Type>,
    results: Vec<Type>,
    pub(super) kind: Kind,
    may_unwind: bool,
    /// That of a routine. For a function that throws, one with only its error.
    routine: Option<RoutineType>,
}

impl Signature {
    fn new(kind: Kind, params: &[Type], results: &[Type]) -> Self {
        Self {
            params: params.to_vec(),
            results: results.to_vec(),
            kind,
            may_unwind: true,
            routine: None,
        }
    }

    /// A plain function.
    pub fn function(params: &[Type], results: &[Type]) -> Self {
        Self::new(Kind::Function, params, results)
    }

    /// A coroutine that yields values. A call gives its handle, and runs none of its body yet.
    pub fn generator(params: &[Type], item: Type) -> Self {
        Self::new(Kind::Generator(item), params, &[Type::Ptr])
    }

    /// A coroutine that awaits other tasks. A call gives its handle, and runs none of its body yet.
    pub fn task(params: &[Type], result: Option<Type>) -> Self {
        Self::new(Kind::Task(result), params, &[Type::Ptr])
    }

    /// A coroutine with a protocol of your own. A call runs it to its first suspend and gives its handle.
    pub fn coroutine(params: &[Type]) -> Self {
        Self::new(Kind::Coroutine, params, &[Type::Ptr])
    }

    /// A coroutine that spells out everything from `coro.id` to `coro.end`, and so its own allocation.
    pub fn raw_coroutine(params: &[Type], results: &[Type]) -> Self {
        Self::new(Kind::RawCoroutine, params, results)
    }

    /// A [routine](crate::routine). A call gives its handle, and runs nothing yet.
    pub fn routine(params: &[Type], ty: &RoutineType) -> Self {
        Self { routine: Some(ty.clone()), ..Self::new(Kind::Routine, params, &[Type::Ptr]) }
    }

    /// Lets a plain function [throw](super::FunctionBuilder::throw) such an error, which each call of it throws on. To other
    /// code it has more results: the error, and then a `Bool` that says whether there is one.
    #[must_use]
    pub fn throws(self, error: impl IntoIterator<Item: Into<Member>>) -> Self {
        Self { routine: Some(self.routine.unwrap_or_default().throws(error)), ..self }
    }

    /// Promises that no panic or exception leaves a call, so that callers need no code for one.
    ///
    /// It is inferred for what the module defines. A [`Host::function`](crate::Host::function) that is
    /// imported this way aborts the process if it panics.
    #[must_use]
    pub fn no_unwind(self) -> Self {
        Self { may_unwind: false, ..self }
    }

    /// The error of a plain function that throws.
    pub(super) fn error(&self) -> Option<Vec<routine::Member>> {
        let ty =
            self.routine.as_ref().filter(|_| self.kind == Kind::Function)?.for_builder().ok()?;
        Some(ty.members(routine::Payload::Error).to_vec())
    }

    pub(super) fn function_in_ir(&self, linkage: Linkage) -> Result<Function, String> {
        let routine = self.routine.as_ref().map(RoutineType::for_builder).transpose()?;
        let protocol = match (self.kind, routine) {
            (Kind::Routine, Some(ty)) => Some(Protocol::Routine(ty.into())),
            (Kind::Function, _) | (Kind::Coroutine | Kind::RawCoroutine, None) => None,
            (Kind::Generator(item), None) => Some(Protocol::Generator(item.in_ir())),
            (Kind::Task(result), None) => Some(Protocol::Task(result.map(Type::in_ir))),
            _ => return Err("only a plain function or a routine can throw".into()),
        };
        let param = |ty: coro_ir::Type| {
            let abi = if ty == coro_ir::Type::I1 { Abi::ZeroExtend } else { Abi::Plain };
            coro_ir::Param { abi, ..ty.into() }
        };
        let [params, mut results]: [Vec<_>; 2] =
            [&self.params, &self.results].map(|it| it.iter().map(|ty| param(ty.in_ir())).collect());
        if let Some(error) = self.error() {
            results.extend(
                error.iter().map(|member| member.ty()).chain([coro_ir::Type::I1]).map(param),
            );
        }
        Ok(Function {
            effects: if self.may_unwind { Effects::empty() } else { Effects::NO_UNWIND },
            // A language may well have a `free` or an `exit` of its own.
            hints: FunctionHints::NO_BUILTIN,
            is_coroutine: self.kind != Kind::Function && linkage != Linkage::Import,
            protocol,
            ..Function::declared(coro_ir::Signature { params, results, ..Default::default() })
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_table_of_types_is_in_their_order() {
        super::TYPES.iter().for_each(|&(ty, in_ir)| assert_eq!(ty.in_ir(), in_ir));
    }
}
