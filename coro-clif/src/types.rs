//! Types, signatures and memory flags, in both directions.

use coro_ir::{Abi, Access, AccessHints, CallConv, Convention, Param, Signature, Type};
use cranelift_codegen::ir::{
    self, AbiParam, ArgumentExtension, ArgumentPurpose, MemFlagsData, TrapCode, types,
};
use cranelift_codegen::isa;

/// What a translation says of input that it refuses. The caller knows the place.
pub(crate) type Refusal<T = ()> = Result<T, String>;

/// Cranelift passes the bytes of a struct argument at this alignment.
const STRUCT_ARGUMENT_ALIGN: u32 = 8;

const TYPES: [(Type, ir::Type); 23] = [
    (Type::I8, types::I8),
    (Type::I16, types::I16),
    (Type::I32, types::I32),
    (Type::I64, types::I64),
    (Type::I128, types::I128),
    (Type::F16, types::F16),
    (Type::F32, types::F32),
    (Type::F64, types::F64),
    (Type::F128, types::F128),
    (Type::I8x2, types::I8X2),
    (Type::I8x4, types::I8X4),
    (Type::I16x2, types::I16X2),
    (Type::I8x8, types::I8X8),
    (Type::I16x4, types::I16X4),
    (Type::I32x2, types::I32X2),
    (Type::F32x2, types::F32X2),
    (Type::I8x16, types::I8X16),
    (Type::I16x8, types::I16X8),
    (Type::I32x4, types::I32X4),
    (Type::I64x2, types::I64X2),
    (Type::F16x8, types::F16X8),
    (Type::F32x4, types::F32X4),
    (Type::F64x2, types::F64X2),
];

pub(crate) fn ir_type(ty: ir::Type) -> Refusal<Type> {
    let pair = TYPES.iter().find(|pair| pair.1 == ty);
    pair.map(|pair| pair.0).ok_or_else(|| {
        // Cranelift prints a dynamic vector's type as a Rust path.
        format!(
            "the type `{}` is not supported",
            ty.to_string().replace("types::I", "i").replace("types::F", "f")
        )
    })
}

/// The type that holds a value in Cranelift. An `i1` is a byte that is 0 or 1, and an `f80` is its bits.
pub fn clif_type(ty: Type) -> ir::Type {
    match ty {
        Type::I1 | Type::Token => types::I8,
        Type::Ptr => types::I64,
        Type::F80 => types::I128,
        _ => TYPES.iter().find(|pair| pair.0 == ty).expect("the table has every other type").1,
    }
}

/// `params` and `results` say for each value whether it is an address.
pub(crate) fn ir_signature(
    signature: &ir::Signature,
    params: impl IntoIterator<Item = bool>,
    results: impl IntoIterator<Item = bool>,
) -> Refusal<Signature> {
    let convention = CallConv::from_word(&signature.call_conv.to_string())
        .ok_or_else(|| format!("the convention `{}` is not supported", signature.call_conv))?;
    Ok(Signature {
        params: signature.params.iter().zip(params).map(ir_param).collect::<Refusal<_>>()?,
        results: signature.returns.iter().zip(results).map(ir_param).collect::<Refusal<_>>()?,
        fixed: None,
        convention: Convention::Cranelift(convention),
    })
}

fn ir_param((param, is_address): (&AbiParam, bool)) -> Refusal<Param> {
    let abi = match (param.purpose, param.extension) {
        (ArgumentPurpose::Normal, ArgumentExtension::None) => Abi::Plain,
        (ArgumentPurpose::Normal, ArgumentExtension::Uext) => Abi::ZeroExtend,
        (ArgumentPurpose::Normal, ArgumentExtension::Sext) => Abi::SignExtend,
        (ArgumentPurpose::VMContext, ArgumentExtension::None) => Abi::VmContext,
        (ArgumentPurpose::StructReturn, ArgumentExtension::None) => Abi::StructReturn,
        (ArgumentPurpose::StructArgument(size), ArgumentExtension::None) => {
            Abi::ByValue { size: size.into(), align: STRUCT_ARGUMENT_ALIGN }
        }
        _ => return Err(format!("the parameter `{param}` is not supported")),
    };
    let ty = match (ir_type(param.value_type)?, abi) {
        (Type::I64, Abi::StructReturn | Abi::ByValue { .. }) => Type::Ptr,
        (Type::I64, Abi::Plain | Abi::VmContext) if is_address => Type::Ptr,
        (ty, _) => ty,
    };
    Ok(Param { abi, ..ty.into() })
}

/// One value for each value. A signature that is not of Cranelift's gets the convention `otherwise`.
pub fn clif_signature(signature: &Signature, otherwise: isa::CallConv) -> ir::Signature {
    let call_conv = match signature.convention {
        Convention::Cranelift(own) => own.word().parse().expect("these are Cranelift's names"),
        Convention::C | Convention::Tail => otherwise,
    };
    let clif_param = |param: &Param| {
        let plain = AbiParam::new(clif_type(param.ty));
        let special = |purpose| AbiParam { purpose, ..plain };
        match param.abi {
            Abi::Plain | Abi::Group { .. } => plain,
            Abi::ZeroExtend => plain.uext(),
            Abi::SignExtend => plain.sext(),
            Abi::VmContext => special(ArgumentPurpose::VMContext),
            Abi::StructReturn => special(ArgumentPurpose::StructReturn),
            Abi::ByValue { size, .. } => special(ArgumentPurpose::StructArgument(size as u32)),
        }
    };
    ir::Signature {
        params: signature.params.iter().map(clif_param).collect(),
        returns: signature.results.iter().map(clif_param).collect(),
        call_conv,
    }
}

/// An access with these flags, less their alias region and byte order.
pub(crate) fn ir_access(flags: MemFlagsData, offset: i32) -> Access {
    let mut hints = AccessHints::empty();
    hints.set(AccessHints::ALIGNED, flags.aligned());
    hints.set(AccessHints::READ_ONLY, flags.readonly());
    hints.set(AccessHints::CAN_MOVE, flags.can_move());
    Access { trap: flags.trap_code().map(|code| code.as_raw()), hints, ..Access::at(offset) }
}

/// The flags of a plain access, less its alias region.
pub fn clif_flags(access: Access) -> MemFlagsData {
    let mut flags = MemFlagsData::new().with_trap_code(access.trap.map(TrapCode::from_raw));
    if access.hints.contains(AccessHints::ALIGNED) {
        flags.set_aligned();
    }
    if access.hints.contains(AccessHints::READ_ONLY) {
        flags.set_readonly();
    }
    if access.hints.contains(AccessHints::CAN_MOVE) {
        flags.set_can_move();
    }
    flags
}
