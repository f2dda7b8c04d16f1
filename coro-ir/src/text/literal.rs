//! Constants that have no type of their own: numbers, `undef` and `poison`.

use std::fmt::Write;

use crate::{Const, Type};

/// The sign and magnitude of a decimal or hexadecimal integer.
pub(super) fn parse_integer(text: &str) -> Option<(bool, u128)> {
    let digits = text.trim_start_matches('-');
    let magnitude = match digits.strip_prefix("0x") {
        Some(hex) => u128::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    Some((digits.len() < text.len(), magnitude.ok()?))
}

pub(super) fn is_literal_word(word: &str) -> bool {
    matches!(word, "undef" | "poison" | "inf" | "nan")
}

/// The constants whose spelling gives their type.
pub(super) fn typed_word(word: &str) -> Option<(Type, u128)> {
    match word {
        "null" => Some((Type::Ptr, 0)),
        "none" => Some((Type::Token, 0)),
        "false" => Some((Type::I1, 0)),
        "true" => Some((Type::I1, 1)),
        _ => None,
    }
}

pub(super) fn parse_literal(text: &str, ty: Type) -> Result<Const, String> {
    match text {
        "undef" => Ok(Const::Undef),
        "poison" => Ok(Const::Poison),
        _ => parse_bits(text, ty).map(Const::Bits),
    }
}

/// An integer may be signed or unsigned. A float in hexadecimal is its bits.
pub(super) fn parse_bits(text: &str, ty: Type) -> Result<u128, String> {
    // Rust would also take `Infinity`, and round a number that is too large to that.
    let is_named = matches!(text, "inf" | "-inf" | "nan");
    let bits = match ty {
        Type::Token => None,
        _ if !ty.is_float() || text.starts_with("0x") => {
            parse_integer(text).and_then(|(negative, magnitude)| {
                let most = if negative { ty.mask() / 2 + 1 } else { ty.mask() };
                let bits = if negative { magnitude.wrapping_neg() } else { magnitude };
                (magnitude <= most).then_some(bits & ty.mask())
            })
        }
        Type::F32 => {
            let number = text.parse::<f32>().ok().filter(|it| is_named || it.is_finite());
            number.map(|number| number.to_bits().into())
        }
        Type::F64 => {
            let number = text.parse::<f64>().ok().filter(|it| is_named || it.is_finite());
            number.map(|number| number.to_bits().into())
        }
        _ => return Err(format!("an `{ty}` constant is written as its bits, in hexadecimal")),
    };
    bits.ok_or_else(|| format!("`{text}` is not a value of type `{ty}`"))
}

pub(super) fn write_bits(out: &mut String, ty: Type, bits: u128) {
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits as u64));
    _ = match ty {
        Type::Token => write!(out, "none"),
        Type::I1 => write!(out, "{}", bits != 0),
        Type::Ptr if bits == 0 => write!(out, "null"),
        Type::F32 if !single.is_nan() => write!(out, "{single:?}"),
        Type::F64 if !double.is_nan() => write!(out, "{double:?}"),
        _ if ty.is_int() => write!(out, "{}", ty.signed(bits)),
        _ => write!(out, "{bits:#x}"),
    };
}
