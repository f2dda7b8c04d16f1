//! What each operation takes and gives. The parser and the builder infer types from it, and the verifier checks them.

use smallvec::{SmallVec, smallvec};

use crate::Type::{I1, I32, I64, Ptr, Token};
use crate::{CallHints, CastOp, Op, Operand, Param, RmwOp, Signature, Type};

/// The type at one position of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expected {
    Is(Type),
    /// The one type that all such positions of the instruction share.
    Shared,
    /// A result whose type the instruction states: that of a load or a cast.
    Stated,
}

/// The types that an instruction may share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Int,
    IntOrPtr,
    Float,
    Storable,
}

impl Class {
    pub fn admits(self, ty: Type) -> bool {
        match self {
            Self::Int => ty.is_int(),
            Self::IntOrPtr => ty.is_int() || ty == Ptr,
            Self::Float => ty.is_float(),
            Self::Storable => ty != Token,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Int => "an integer",
            Self::IntOrPtr => "an integer or a pointer",
            Self::Float => "a float",
            Self::Storable => "an integer, a float or a pointer",
        }
    }
}

pub(crate) struct Shape {
    pub operands: SmallVec<[Expected; 8]>,
    pub results: SmallVec<[Expected; 8]>,
    pub class: Class,
}

impl Op {
    /// The shape of this operation in a function of this signature.
    pub(crate) fn shape(&self, function: &Signature) -> Shape {
        use Expected::{Is, Shared, Stated};
        let shape = |operands: &[Expected], results: &[Expected], class| Shape {
            operands: SmallVec::from_slice(operands),
            results: SmallVec::from_slice(results),
            class,
        };
        let any = Class::Storable;
        let of_param = |param: &Param| Is(param.ty);
        match self {
            Self::Binary(op) if op.is_float() => shape(&[Shared; 2], &[Shared], Class::Float),
            Self::Binary(_) => shape(&[Shared; 2], &[Shared], Class::Int),
            Self::ICmp(_) => shape(&[Shared; 2], &[Is(I1)], Class::IntOrPtr),
            Self::FCmp(_) => shape(&[Shared; 2], &[Is(I1)], Class::Float),
            Self::Cast(CastOp::PtrToInt) => shape(&[Is(Ptr)], &[Stated], any),
            Self::Cast(CastOp::IntToPtr) => shape(&[Is(I64)], &[Stated], any),
            Self::Cast(_) => shape(&[Shared], &[Stated], any),
            Self::Select => shape(&[Is(I1), Shared, Shared], &[Shared], any),
            Self::PtrAdd => shape(&[Is(Ptr), Is(I64)], &[Is(Ptr)], any),
            Self::Load(_) => shape(&[Is(Ptr)], &[Stated], any),
            Self::Store(_) => shape(&[Shared, Is(Ptr)], &[], any),
            Self::AtomicRmw(RmwOp::Xchg, _) => {
                shape(&[Is(Ptr), Shared], &[Shared], Class::IntOrPtr)
            }
            Self::AtomicRmw(..) => shape(&[Is(Ptr), Shared], &[Shared], Class::Int),
            Self::CmpXchg(_) => {
                shape(&[Is(Ptr), Shared, Shared], &[Shared, Is(I1)], Class::IntOrPtr)
            }
            Self::Annotate(..) => shape(&[Shared], &[Shared], any),
            Self::Call(call) => {
                let mut operands: SmallVec<_> = smallvec![Is(Ptr)];
                operands.extend(call.signature.params.iter().map(of_param));
                operands.extend(call.hints.contains(CallHints::IN_STORAGE).then_some(Is(Ptr)));
                let results = call.signature.results.iter().map(of_param).collect();
                Shape { operands, results, class: any }
            }
            Self::Intrinsic(intrinsic) => {
                let info = intrinsic.info();
                let expected = |list: &[Operand]| {
                    list.iter().map(|operand| operand.ty().map_or(Shared, Is)).collect()
                };
                let class = match info.params.first() {
                    Some(Operand::Int) => Class::Int,
                    Some(Operand::Float) => Class::Float,
                    _ => any,
                };
                Shape { operands: expected(info.params), results: expected(info.results), class }
            }
            Self::LandingPad(_) => shape(&[], &[Is(Ptr), Is(I32)], any),
            Self::Branch => shape(&[Is(I1)], &[], any),
            Self::Switch(_) => shape(&[Shared], &[], Class::Int),
            Self::Return => Shape {
                operands: function.results.iter().map(of_param).collect(),
                ..shape(&[], &[], any)
            },
            Self::Rethrow => shape(&[Is(Ptr), Is(I32)], &[], any),
            Self::TailCall(signature) => Shape {
                operands: [Is(Ptr)]
                    .into_iter()
                    .chain(signature.params.iter().map(of_param))
                    .collect(),
                ..shape(&[], &[], any)
            },
            Self::Suspend { .. } => shape(&[Is(Token), Is(Ptr)], &[], any),
            Self::Fence(_) | Self::Jump | Self::Unreachable | Self::Unsupported(_) => {
                shape(&[], &[], any)
            }
        }
    }

    /// The word that the operation starts with in the text form.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Binary(op) => op.word(),
            Self::Cast(op) => op.word(),
            Self::Intrinsic(intrinsic) => intrinsic.word(),
            Self::ICmp(_) => "icmp",
            Self::FCmp(_) => "fcmp",
            Self::Select => "select",
            Self::PtrAdd => "ptradd",
            Self::Load(_) => "load",
            Self::Store(_) => "store",
            Self::AtomicRmw(..) => "atomicrmw",
            Self::CmpXchg(_) => "cmpxchg",
            Self::Fence(_) => "fence",
            Self::Annotate(..) => "annotate",
            Self::Call(_) => "call",
            Self::LandingPad(_) => "landingpad",
            Self::Jump => "jump",
            Self::Branch => "branch",
            Self::Switch(_) => "switch",
            Self::Return => "return",
            Self::Rethrow => "rethrow",
            Self::TailCall(_) => "tailcall",
            Self::Suspend { .. } => "suspend",
            Self::Unreachable => "unreachable",
            Self::Unsupported(_) => "unsupported",
        }
    }
}

/// A count with its noun, as in "1 operand" and "2 operands".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
