//! The format strings of the `printf` family, as glibc reads them in the C locale.

use coro_ir::Type;

use super::Args;
use super::stdio::MAX_OUTPUT;
use crate::FaultCode::InvalidCall;
use crate::Limit;
use crate::machine::{Machine, Step, Stop, defined, fault, not_modelled};
use crate::scalar::Scalar;

/// Where the values to print come from.
pub(super) enum Operands<'a> {
    Passed {
        args: Args<'a>,
        next: usize,
    },
    /// The field of a `va_list` that points to the next argument.
    List(Scalar),
    One(Scalar),
}

/// What stands between `%` and the conversion's letter.
#[derive(Default)]
struct Directive {
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
}

/// Rust's formatting takes no more digits than about this.
const MAX_PRECISION: usize = 60_000;

impl Directive {
    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn sign(&self, negative: bool) -> &'static str {
        match (negative, self.has(b'+'), self.has(b' ')) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (.., true) => " ",
            _ => "",
        }
    }

    fn pad(&self, prefix: &str, body: &[u8], may_use_zeros: bool) -> Vec<u8> {
        let gap = self.width.saturating_sub(prefix.len() + body.len());
        let (prefix, spaces) = (prefix.as_bytes(), vec![b' '; gap]);
        match (self.has(b'-'), self.has(b'0') && may_use_zeros) {
            (true, _) => [prefix, body, &spaces].concat(),
            (_, true) => [prefix, &vec![b'0'; gap], body].concat(),
            _ => [&spaces, prefix, body].concat(),
        }
    }

    fn integer(&self, letter: u8, ty: Type, bits: u128) -> Vec<u8> {
        let (number, alternate) = (ty.signed(bits), self.has(b'#') && bits != 0);
        let (prefix, mut digits) = match letter {
            b'd' | b'i' => (self.sign(number < 0), number.unsigned_abs().to_string()),
            b'u' => ("", bits.to_string()),
            b'o' => ("", format!("{}{bits:o}", if alternate { "0" } else { "" })),
            b'x' => (if alternate { "0x" } else { "" }, format!("{bits:x}")),
            _ => (if alternate { "0X" } else { "" }, format!("{bits:X}")),
        };
        if bits == 0 && self.precision == Some(0) && !(letter == b'o' && self.has(b'#')) {
            digits.clear();
        }
        let zeros = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len()));
        self.pad(prefix, (zeros + &digits).as_bytes(), self.precision.is_none())
    }

    fn float(&self, letter: u8, number: f64) -> Vec<u8> {
        let (magnitude, precision) = (number.abs(), self.precision.unwrap_or(6));
        let scientific = |precision: usize| {
            let text = format!("{magnitude:.precision$e}");
            let (digits, exponent) = text.split_once('e').unwrap_or_default();
            (digits.to_owned(), exponent.parse::<i64>().unwrap_or(0))
        };
        let (mut digits, exponent) = match letter.to_ascii_lowercase() {
            _ if !number.is_finite() => (if number.is_nan() { "nan" } else { "inf" }.into(), None),
            b'f' => (format!("{magnitude:.precision$}"), None),
            b'e' => {
                let (digits, exponent) = scientific(precision);
                (digits, Some(exponent))
            }
            _ => match (precision.max(1) as i64, scientific(precision.max(1) - 1)) {
                (significant, (_, exponent)) if (-4..significant).contains(&exponent) => {
                    (format!("{magnitude:.*}", (significant - 1 - exponent) as usize), None)
                }
                (_, (digits, exponent)) => (digits, Some(exponent)),
            },
        };
        match (digits.contains('.'), self.has(b'#')) {
            (false, true) if number.is_finite() => digits.push('.'),
            (true, false) if letter.eq_ignore_ascii_case(&b'g') => {
                digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
            }
            _ => {}
        }
        digits.extend(exponent.map(|exponent| format!("e{exponent:+03}")));
        if letter.is_ascii_uppercase() {
            digits.make_ascii_uppercase();
        }
        self.pad(self.sign(number.is_sign_negative()), digits.as_bytes(), number.is_finite())
    }
}

/// Takes the longest prefix of bytes from a set.
fn take<'a>(text: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().take_while(|byte| set.contains(byte)).count());
    taken
}

impl Machine<'_> {
    pub(super) fn format(&mut self, mut format: &[u8], mut operands: Operands) -> Step<Vec<u8>> {
        let mut output = Vec::new();
        while let Some(&byte) = format.split_off_first() {
            match byte {
                b'%' => output.extend(self.convert(&mut format, &mut operands)?),
                _ => output.push(byte),
            }
            if output.len() > MAX_OUTPUT {
                return Err(Box::new(Stop::Exhausted(Limit::Output)));
            }
        }
        self.burn(output.len() as u64)?;
        Ok(output)
    }

    fn convert(&mut self, format: &mut &[u8], operands: &mut Operands) -> Step<Vec<u8>> {
        let mut directive =
            Directive { flags: take(format, b"-+ #0'").to_vec(), ..Directive::default() };
        let width = self.field_size(format, operands)?;
        directive.flags.extend((width < 0).then_some(b'-'));
        directive.width = width.unsigned_abs() as usize;
        if !take(format, b".").is_empty() {
            directive.precision = usize::try_from(self.field_size(format, operands)?).ok();
        }
        let length = take(format, b"hlqLjzt");
        let letter = format.split_off_first().copied().unwrap_or(b'?');
        let is_precise = directive.precision.is_some_and(|digits| digits > MAX_PRECISION);
        if directive.width > MAX_OUTPUT || (is_precise && letter != b's') {
            return Err(Box::new(Stop::Exhausted(Limit::Output)));
        }
        Ok(match (letter, length) {
            (b'%', _) => vec![b'%'],
            (b'd' | b'i' | b'u' | b'o' | b'x' | b'X', _) => {
                let ty = match length {
                    b"hh" => Type::I8,
                    b"h" => Type::I16,
                    b"" => Type::I32,
                    _ => Type::I64,
                };
                directive.integer(letter, ty, self.operand(operands, ty)?.into())
            }
            (b'f' | b'F' | b'e' | b'E' | b'g' | b'G', b"" | b"l") => {
                directive.float(letter, f64::from_bits(self.operand(operands, Type::F64)?))
            }
            (b'c', b"") => directive.pad("", &[self.operand(operands, Type::I8)? as u8], false),
            (b's', b"") => {
                let text = Scalar::new(self.operand(operands, Type::Ptr)?);
                let limit = directive.precision.map_or(u64::MAX, |limit| limit as u64);
                directive.pad("", &self.load_string(text, limit)?, false)
            }
            (b'p', _) if self.operand(operands, Type::Ptr)? == 0 => {
                directive.pad("", b"(nil)", false)
            }
            (b'p', _) => return Err(not_modelled("an address in the output")),
            _ => {
                let (length, letter) = (length.escape_ascii(), letter.escape_ascii());
                return Err(not_modelled(format!("the conversion `%{length}{letter}`")));
            }
        })
    }

    /// A width or a precision: digits, or `*` for an argument.
    fn field_size(&mut self, format: &mut &[u8], operands: &mut Operands) -> Step<i64> {
        if !take(format, b"*").is_empty() {
            return Ok((self.operand(operands, Type::I32)? as i32).into());
        }
        let digits = take(format, b"0123456789").iter();
        Ok(digits
            .fold(0i64, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into())))
    }

    fn operand(&mut self, operands: &mut Operands, ty: Type) -> Step<u64> {
        let value = match operands {
            Operands::Passed { args, next } => {
                let (value, passed) = (args.get(*next)?, args.signature.params[*next].ty);
                *next += 1;
                if passed.is_float() != ty.is_float() || passed.bits() < ty.bits() {
                    let message = format!(
                        "`{}` is given {passed} where its format reads {ty}",
                        args.function
                    );
                    return Err(fault(InvalidCall, message));
                }
                Scalar { poison: value.poison, ..Scalar::partial(ty, value.bits, value.undef) }
            }
            &mut Operands::One(value) => value,
            &mut Operands::List(field) => {
                let next = self.load(field, Type::Ptr)?;
                self.store(field, Type::Ptr, next.offset(8))?;
                self.load(next, ty)?
            }
        };
        Ok(defined(value, "a value that is printed")? as u64)
    }
}
