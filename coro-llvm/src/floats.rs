//! Floating-point literals, in the spellings of LLVM 19 to 23.

use coro_ir::Type;
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use crate::cursor::Cursor;
use crate::fault::Result;
use crate::types::{Scalar, ShortFloat};

/// Longer literals say nothing more, and cost quadratic time.
const LONGEST_LITERAL: usize = 200;

/// Reads a literal, and gives its bits.
pub fn literal(cursor: &mut Cursor<'_>, scalar: Scalar) -> Result<u128> {
    let rest = cursor.rest();
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let mut length = rest.iter().take_while(is_part).count();
    if rest[..length].ends_with(b"nan") && rest.get(length) == Some(&b'(') {
        length += rest[length + 1..].iter().take_while(is_part).count() + 2;
    }
    let text = rest.get(..length).filter(|_| length <= LONGEST_LITERAL);
    let text = text.and_then(|text| str::from_utf8(text).ok());
    let bits = text.and_then(|text| bits_of(text, scalar)).filter(|&bits| bits <= scalar.mask());
    let bits = bits.ok_or_else(|| cursor.expected("a floating-point number"))?;
    cursor.pass(&rest[..length]);
    Ok(bits)
}

pub fn bits_of(text: &str, scalar: Scalar) -> Option<u128> {
    match (scalar.short, scalar.ty) {
        (Some(ShortFloat::Half), _) => parse::<Half>(text),
        (Some(ShortFloat::Brain), _) => parse::<BFloat>(text),
        (_, Type::F32) => parse::<Single>(text),
        (_, Type::F64) => parse::<Double>(text),
        (_, Type::F80) => parse::<X87DoubleExtended>(text),
        _ => parse::<Quad>(text),
    }
}

fn parse<F: Float>(text: &str) -> Option<u128>
where
    Double: FloatConvert<F>,
{
    let hex = |digits| u128::from_str_radix(digits, 16).ok();
    if let Some(digits) =
        ["f0x", "0xK", "0xH", "0xR"].iter().find_map(|mark| text.strip_prefix(mark))
    {
        return hex(digits);
    }
    if let Some(digits) = text.strip_prefix("0xL") {
        // The low half is written first.
        return Some(hex(digits)?.rotate_left(64));
    }
    if let Some(digits) = text.strip_prefix("0x").filter(|digits| !digits.contains(['.', 'p'])) {
        return Some(from_double::<F>(u64::try_from(hex(digits)?).ok()?).to_bits());
    }
    let magnitude = text.strip_prefix(['+', '-']).unwrap_or(text);
    let payload = |name| hex(magnitude.strip_prefix(name)?.strip_suffix(')')?);
    let number = match magnitude {
        "inf" => F::INFINITY,
        "qnan" => F::qnan(None),
        _ if let Some(payload) = payload("nan(0x") => F::qnan(Some(payload)),
        _ if let Some(payload) = payload("snan(0x") => F::snan(Some(payload)),
        _ if magnitude.starts_with(|first: char| first.is_ascii_digit()) => {
            magnitude.parse().ok()?
        }
        _ => return None,
    };
    Some(if text.starts_with('-') { -number } else { number }.to_bits())
}

/// Before LLVM 23 a `float` is written as the bits of the equal `double`.
fn from_double<F: Float>(bits: u64) -> F
where
    Double: FloatConvert<F>,
{
    let double = Double::from_bits(bits.into());
    if !double.is_signaling() {
        return double.convert(&mut false).value;
    }
    // Converting would make it quiet.
    let payload = u128::from(bits << 12) << 64 >> (129 - F::PRECISION);
    let nan = F::snan(Some(payload));
    if double.is_negative() { -nan } else { nan }
}
