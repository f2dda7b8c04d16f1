//! Constants and constant expressions.

use coro_ir::{BinaryOp, Const, Type};

use crate::attributes::skip_flags;
use crate::cursor::{Cursor, Id, decimal, unescape};
use crate::fault::{Fault, Result, malformed, shown, unsupported};
use crate::types::{Kind, Scalar, TypeId, too_deep};
use crate::unit::Unit;
use crate::{floats, limits};

/// A scalar constant. Until it is used, an integer made from an address keeps all 64 bits.
#[derive(Clone, Debug)]
pub enum Constant {
    Known(Const),
    /// Arithmetic on addresses that only running code can do.
    Computed(BinaryOp, Box<[Constant; 2]>),
}

/// A part of a constant.
pub enum Piece {
    Scalar(Scalar, Constant),
    /// Every scalar of the type is zero, undef or poison.
    Uniform(TypeId, Const),
    Bytes(Vec<u8>),
}

/// Each piece with its offset.
pub type Pieces = Vec<(u64, Piece)>;

impl<'s> Unit<'s> {
    pub fn constant(&mut self, cursor: &mut Cursor<'s>, ty: TypeId) -> Result<Pieces> {
        let mut pieces = Vec::new();
        self.pieces(cursor, ty, 0, &mut pieces)?;
        Ok(pieces)
    }

    /// Recurses no deeper than the type nests.
    fn pieces(
        &mut self,
        cursor: &mut Cursor<'s>,
        ty: TypeId,
        offset: u64,
        pieces: &mut Pieces,
    ) -> Result<()> {
        if !matches!(cursor.peek(), b'[' | b'{' | b'<') {
            return self.unbracketed(cursor, ty, offset, pieces);
        }
        let (open, close): (&[u8], &[u8]) = match self.types[ty].kind {
            Kind::Struct { packed: true, .. } => (b"<{", b"}>"),
            Kind::Struct { .. } => (b"{", b"}"),
            Kind::Array(..) => (b"[", b"]"),
            Kind::Vector(..) => (b"<", b">"),
            _ => return Err(self.expected_constant(cursor, ty)),
        };
        open.iter().try_for_each(|&bracket| cursor.expect(bracket))?;
        for index in 0..self.types.member_count(ty) {
            if index > 0 {
                cursor.expect(b',')?;
            }
            let (member, place) = self.types.member(ty, index).expect("it is below the count");
            self.expect_type(cursor, member)?;
            self.pieces(cursor, member, offset + place.offset, pieces)?;
        }
        close.iter().try_for_each(|&bracket| cursor.expect(bracket))
    }

    fn unbracketed(
        &mut self,
        cursor: &mut Cursor<'s>,
        ty: TypeId,
        offset: u64,
        pieces: &mut Pieces,
    ) -> Result<()> {
        let (start, at) = (*cursor, cursor.position());
        let piece = match self.types[ty].kind {
            Kind::Scalar(scalar) => Piece::Scalar(scalar, self.scalar_constant(cursor, scalar, 0)?),
            _ if let Some(uniform) = uniform(cursor) => Piece::Uniform(ty, uniform),
            Kind::Array(len, element)
                if element == TypeId::of(Type::I8) && cursor.eat_word("c") =>
            {
                let bytes = unescape(cursor.string()?).into_owned();
                if bytes.len() as u64 != len {
                    return Err(
                        start.fault(format!("this string has {} bytes, not {len}", bytes.len()))
                    );
                }
                Piece::Bytes(bytes)
            }
            Kind::Vector(len, lane) if cursor.eat_word("splat") => {
                self.types.scalars(ty, at)?;
                self.expand_by(len as usize, at)?;
                cursor.expect(b'(')?;
                let lane_type = self.types.of_scalar(lane);
                self.expect_type(cursor, lane_type)?;
                let constant = self.scalar_constant(cursor, lane, 0)?;
                let offsets = (0..len).map(|index| offset + lane.offset_of(index));
                pieces.extend(offsets.map(|at| (at, Piece::Scalar(lane, constant.clone()))));
                return cursor.expect(b')');
            }
            Kind::Wide { .. } => {
                let scalars = self.types.scalars(ty, at)?;
                let limbs = wide_integer(cursor, scalars.len())?;
                let piece = |(&scalar, limb): (&Scalar, u64)| {
                    Piece::Scalar(
                        scalar,
                        Constant::Known(Const::Bits(u128::from(limb) & scalar.mask())),
                    )
                };
                pieces.extend((offset..).step_by(8).zip(scalars.iter().zip(limbs).map(piece)));
                return Ok(());
            }
            Kind::Vector(..) if cursor.peek().is_ascii_alphabetic() => {
                return Err(unsupported(at, "a constant expression on vectors"));
            }
            Kind::Foreign(ref name) => {
                return Err(unsupported(at, format!("a constant of type `{name}`")));
            }
            _ => return Err(self.expected_constant(cursor, ty)),
        };
        pieces.push((offset, piece));
        Ok(())
    }

    fn expected_constant(&self, cursor: &Cursor<'s>, ty: TypeId) -> Box<Fault> {
        cursor.expected(&format!("a value of type `{}`", self.types.describe(ty)))
    }

    pub fn expect_type(&mut self, cursor: &mut Cursor<'s>, wanted: TypeId) -> Result<()> {
        let start = *cursor;
        if self.types.parse(cursor)? == wanted {
            return Ok(());
        }
        Err(start.expected(&format!("the type `{}`", self.types.describe(wanted))))
    }

    pub fn scalar_constant(
        &mut self,
        cursor: &mut Cursor<'s>,
        scalar: Scalar,
        depth: u32,
    ) -> Result<Constant> {
        let bits = |bits| Ok(Constant::Known(Const::Bits(bits)));
        match cursor.peek() {
            b'0'..=b'9' | b'-' if scalar.is_int() => return bits(integer(cursor)? & scalar.mask()),
            b'0'..=b'9' | b'-' | b'+' | b'f' if scalar.is_float() => {
                return bits(floats::literal(cursor, scalar)?);
            }
            b'@' if scalar.ty == Type::Ptr => {
                let (symbol, offset) = self.reference(cursor)?;
                return Ok(Constant::Known(Const::Symbol(symbol, offset)));
            }
            _ if let Some(uniform) = uniform(cursor) => return Ok(Constant::Known(uniform)),
            _ if depth > limits::EXPRESSION_NESTING => {
                return Err(too_deep(cursor.position(), limits::EXPRESSION_NESTING));
            }
            _ => {}
        }
        let start = *cursor;
        match (cursor.word(), scalar.ty) {
            (b"true", Type::I1) => bits(1),
            (b"false", Type::I1) | (b"null", Type::Ptr) | (b"none", Type::Token) => bits(0),
            ([b'u', b'0', b'x', digits @ ..], _) if scalar.is_int() => {
                let number = u128::from_str_radix(&shown(digits), 16);
                bits(number.map_err(|_| start.expected("a number"))? & scalar.mask())
            }
            (b"dso_local_equivalent" | b"no_cfi", Type::Ptr) => {
                self.scalar_constant(cursor, scalar, depth + 1)
            }
            (b"blockaddress", Type::Ptr) => {
                cursor.expect(b'(')?;
                cursor.id(b'@')?;
                cursor.expect(b',')?;
                let number = self.label_number(cursor.id(b'%')?);
                cursor.expect(b')')?;
                bits(number)
            }
            (b"getelementptr", Type::Ptr) => self.constant_gep(cursor, depth + 1),
            (b"ptrtoint" | b"ptrtoaddr" | b"inttoptr" | b"trunc" | b"bitcast", _) => {
                self.constant_cast(cursor, scalar, depth + 1)
            }
            (word @ (b"add" | b"sub" | b"mul" | b"xor" | b"shl"), _) if scalar.is_int() => {
                let op = BinaryOp::from_word(&shown(word)).expect("the words are the IR's too");
                skip_flags(cursor)?;
                cursor.expect(b'(')?;
                let (_, left) = self.typed_constant(cursor, depth + 1)?;
                cursor.expect(b',')?;
                let (_, right) = self.typed_constant(cursor, depth + 1)?;
                cursor.expect(b')')?;
                Ok(wrapped(combine(op, left, right), scalar))
            }
            (
                word @ (b"addrspacecast" | b"ptrauth" | b"extractelement" | b"select" | b"icmp"),
                _,
            ) => Err(unsupported(
                start.position(),
                format!("the constant expression `{}`", shown(word)),
            )),
            _ => {
                let ty = self.types.of_scalar(scalar);
                Err(self.expected_constant(&start, ty))
            }
        }
    }

    fn typed_constant(
        &mut self,
        cursor: &mut Cursor<'s>,
        depth: u32,
    ) -> Result<(Scalar, Constant)> {
        let (at, ty) = (cursor.position(), self.types.parse(cursor)?);
        let Kind::Scalar(scalar) = self.types[ty].kind else {
            return Err(unsupported(at, "a constant expression on vectors"));
        };
        Ok((scalar, self.scalar_constant(cursor, scalar, depth)?))
    }

    fn constant_cast(
        &mut self,
        cursor: &mut Cursor<'s>,
        to: Scalar,
        depth: u32,
    ) -> Result<Constant> {
        let at = cursor.position();
        cursor.expect(b'(')?;
        let (from, mut constant) = self.typed_constant(cursor, depth)?;
        cursor.expect_word("to")?;
        let ty = self.types.of_scalar(to);
        self.expect_type(cursor, ty)?;
        cursor.expect(b')')?;
        if to.is_float() && !matches!(constant, Constant::Known(Const::Bits(_))) {
            return Err(unsupported(at, "a float that is made from an address"));
        }
        if from.bits < to.bits.min(64) {
            constant = combine(BinaryOp::And, constant, Constant::Known(Const::Bits(from.mask())));
        }
        Ok(wrapped(constant, to))
    }

    fn constant_gep(&mut self, cursor: &mut Cursor<'s>, depth: u32) -> Result<Constant> {
        skip_flags(cursor)?;
        cursor.expect(b'(')?;
        let mut walk = Walk::new(self.types.parse(cursor)?);
        cursor.expect(b',')?;
        let (_, mut address) = self.typed_constant(cursor, depth)?;
        let (mut offset, mut computed) = (0u64, 0);
        while cursor.eat(b',') {
            skip_flags(cursor)?;
            let at = cursor.position();
            let (scalar, index) = self.typed_constant(cursor, depth)?;
            if let Constant::Known(Const::Bits(bits)) = index {
                let index = scalar.signed(bits) as u64;
                offset = offset.wrapping_add(self.step_by_constant(&mut walk, index, at)?);
                continue;
            }
            computed += 1;
            if computed > 1 || scalar.bits != 64 {
                return Err(unsupported(at, "this index in a constant expression"));
            }
            let stride = Constant::Known(Const::Bits(self.step(&mut walk, at)?.into()));
            address = combine(BinaryOp::Add, address, combine(BinaryOp::Mul, index, stride));
        }
        cursor.expect(b')')?;
        let address = combine(BinaryOp::Add, address, Constant::Known(Const::Bits(offset.into())));
        Ok(wrapped(address, Type::Ptr.into()))
    }

    /// Takes a `getelementptr` one index further, and gives the bytes that this adds.
    pub fn step_by_constant(&mut self, walk: &mut Walk, index: u64, at: usize) -> Result<u64> {
        if walk.is_inside && matches!(self.types[walk.ty].kind, Kind::Struct { .. }) {
            let member = self.types.member(walk.ty, index);
            let (field, place) =
                member.ok_or_else(|| malformed(at, "the struct has no such field"))?;
            walk.ty = field;
            return Ok(place.offset);
        }
        Ok(self.step(walk, at)?.wrapping_mul(index))
    }

    /// The same for an index that is not known, and gives the bytes that each unit of it adds.
    pub fn step(&mut self, walk: &mut Walk, at: usize) -> Result<u64> {
        if std::mem::replace(&mut walk.is_inside, true) {
            walk.ty = match self.types[walk.ty].kind {
                Kind::Array(_, element) => element,
                Kind::Vector(_, lane) => self.types.of_scalar(lane),
                Kind::Struct { .. } => {
                    return Err(malformed(at, "a field's index must be a constant"));
                }
                _ => return Err(malformed(at, "this index goes into a type that has no elements")),
            };
        }
        Ok(self.types[walk.ty].size)
    }

    /// The number that stands for the address of a label. `indirectbr` switches on it.
    pub fn label_number(&mut self, label: Id<'s>) -> u128 {
        let next = self.label_numbers.len() as u32 + 1;
        (*self.label_numbers.entry(label).or_insert(next)).into()
    }
}

/// How far the indices of a `getelementptr` have led.
pub struct Walk {
    ty: TypeId,
    /// The first index steps over whole values, and the others into them.
    is_inside: bool,
}

impl Walk {
    pub fn new(ty: TypeId) -> Self {
        Self { ty, is_inside: false }
    }
}

fn uniform(cursor: &mut Cursor<'_>) -> Option<Const> {
    let word = cursor.peek_word();
    let uniform = match word {
        b"zeroinitializer" => Const::ZERO,
        b"undef" => Const::Undef,
        b"poison" => Const::Poison,
        _ => return None,
    };
    cursor.pass(word);
    Some(uniform)
}

fn integer(cursor: &mut Cursor<'_>) -> Result<u128> {
    let word = cursor.peek_word();
    let digits = word.strip_prefix(b"-").unwrap_or(word);
    let magnitude = decimal(digits)
        .map(u128::from)
        .or_else(|| str::from_utf8(digits).ok()?.parse().ok())
        .ok_or_else(|| cursor.expected("an integer"))?;
    cursor.pass(word);
    Ok(if digits.len() < word.len() { magnitude.wrapping_neg() } else { magnitude })
}

/// Reads an integer, and gives its lowest 64-bit limbs in two's complement.
fn wide_integer(cursor: &mut Cursor<'_>, count: usize) -> Result<Vec<u64>> {
    let word = cursor.peek_word();
    let digits = word.strip_prefix(b"-").unwrap_or(word);
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return Err(cursor.expected("an integer"));
    }
    cursor.pass(word);
    let sign = if digits.len() < word.len() { -1 } else { 1 };
    let mut limbs = vec![0; count];
    for digit in digits {
        let mut carry = sign * i128::from(digit - b'0');
        for limb in &mut limbs {
            carry += i128::from(*limb) * 10;
            (*limb, carry) = (carry as u64, carry >> 64);
        }
    }
    Ok(limbs)
}

fn wrapped(constant: Constant, scalar: Scalar) -> Constant {
    match constant {
        Constant::Known(Const::Bits(bits)) => Constant::Known(Const::Bits(bits & scalar.mask())),
        other => other,
    }
}

fn combine(op: BinaryOp, left: Constant, right: Constant) -> Constant {
    use {BinaryOp::*, Const::*, Constant::Known};
    Known(match (op, &left, &right) {
        (_, Known(Poison), _) | (_, _, Known(Poison)) => Poison,
        (_, &Known(Bits(left)), &Known(Bits(right))) => Bits(match op {
            Add => left.wrapping_add(right),
            Sub => left.wrapping_sub(right),
            Mul => left.wrapping_mul(right),
            And => left & right,
            Shl => left.wrapping_shl(right as u32),
            _ => left ^ right,
        }),
        (Add, &Known(Symbol(symbol, offset)), &Known(Bits(more)))
        | (Add, &Known(Bits(more)), &Known(Symbol(symbol, offset))) => {
            Symbol(symbol, offset.wrapping_add(more as i64))
        }
        (Sub, &Known(Symbol(symbol, offset)), &Known(Bits(less))) => {
            Symbol(symbol, offset.wrapping_sub(less as i64))
        }
        (Sub, &Known(Symbol(own, end)), &Known(Symbol(other, start))) if own == other => {
            Bits(end.wrapping_sub(start) as u128)
        }
        _ => return Constant::Computed(op, Box::new([left, right])),
    })
}
