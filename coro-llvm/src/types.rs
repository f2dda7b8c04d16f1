//! LLVM's types: their layout in memory, and the scalars that their values turn into.

use std::ops::Index;
use std::rc::Rc;

use coro_ir::Type;
use rustc_hash::FxHashMap;

use crate::cursor::{Cursor, Id, decimal};
use crate::fault::{CLANG_HELP, Fault, Result, malformed, shown, unsupported};
use crate::limits;
use crate::table::Table;

/// Types of the same structure have the same id, whatever their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(u32);

impl TypeId {
    pub const VOID: Self = Self(Type::ALL.len() as u32);
    pub const METADATA: Self = Self(Self::VOID.0 + 1);

    pub const fn of(ty: Type) -> Self {
        Self(ty as u32)
    }
}

/// A 16-bit float, which is held as its bits and computed with as `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ShortFloat {
    Half,
    Brain,
}

/// One of LLVM's scalars. An integer of an odd width is held in the next type, with the spare bits zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    pub ty: Type,
    pub bits: u32,
    pub short: Option<ShortFloat>,
}

impl From<Type> for Scalar {
    fn from(ty: Type) -> Self {
        Self { ty, bits: ty.bits(), short: None }
    }
}

impl Scalar {
    /// For 1 to 128 bits.
    pub fn int(bits: u32) -> Self {
        let held = if bits == 1 { 1 } else { bits.next_power_of_two().max(8) };
        Self { ty: Type::int_with_bits(held.into()).unwrap_or(Type::I128), bits, short: None }
    }

    pub fn is_int(self) -> bool {
        self.ty.is_int() && self.short.is_none()
    }

    pub fn is_float(self) -> bool {
        self.ty.is_float() || self.short.is_some()
    }

    pub fn is_odd(self) -> bool {
        self.bits != self.ty.bits()
    }

    pub fn mask(self) -> u128 {
        self.ty.mask() >> (self.ty.bits() - self.bits)
    }

    pub fn sign_bit(self) -> u128 {
        self.mask() ^ (self.mask() >> 1)
    }

    /// Of a float: how many bits follow the binary point.
    pub fn fraction_bits(self) -> u32 {
        match (self.short, self.ty) {
            (Some(ShortFloat::Half), _) => 10,
            (Some(ShortFloat::Brain), _) => 7,
            (_, Type::F32) => 23,
            (_, Type::F64) => 52,
            (_, Type::F80) => 63,
            _ => 112,
        }
    }

    pub fn signed(self, bits: u128) -> i128 {
        (bits ^ self.sign_bit()).wrapping_sub(self.sign_bit()) as i128
    }

    pub fn bytes(self) -> u64 {
        self.bits.div_ceil(8).into()
    }

    /// The byte of a vector in which this lane starts.
    pub fn offset_of(self, lane: u64) -> u64 {
        lane * u64::from(self.bits) / 8
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Void,
    Metadata,
    Scalar(Scalar),
    /// An integer of more than 128 bits. Its scalars are `i64`, but for the highest, whose type is `top`.
    Wide {
        bits: u32,
        top: TypeId,
    },
    Vector(u64, Scalar),
    Array(u64, TypeId),
    Struct {
        fields: Rc<[TypeId]>,
        packed: bool,
    },
    /// It may lie in memory, but has no values here. The text is its name.
    Foreign(Rc<str>),
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    pub offset: u64,
    /// How many of the whole value's scalars come before it.
    pub first_scalar: u64,
}

pub struct TypeData {
    pub kind: Kind,
    /// With the padding that an array of it has.
    pub size: u64,
    pub align: u64,
    pub scalar_count: u64,
    depth: u32,
    /// Of a struct's fields.
    places: Vec<Place>,
    scalars: Option<Rc<[Scalar]>>,
}

#[derive(Clone, Copy)]
enum Named {
    Unparsed(usize),
    Parsing,
    Parsed(TypeId),
    /// An index into `Types::faults`, so that each use need not read the definition again.
    Faulty(usize),
}

pub struct Types<'s> {
    source: &'s [u8],
    data: Vec<TypeData>,
    by_kind: FxHashMap<Kind, TypeId>,
    named: Table<'s, Named>,
    faults: Vec<Fault>,
}

impl Index<TypeId> for Types<'_> {
    type Output = TypeData;
    fn index(&self, id: TypeId) -> &TypeData {
        &self.data[id.0 as usize]
    }
}

impl<'s> Types<'s> {
    pub fn new(source: &'s [u8], named: &[(Id<'s>, usize)]) -> Result<Self> {
        let mut types = Self {
            source,
            data: Vec::new(),
            by_kind: FxHashMap::default(),
            named: Table::default(),
            faults: Vec::new(),
        };
        let scalars = Type::ALL.iter().map(|&ty| Kind::Scalar(ty.into()));
        for kind in scalars.chain([Kind::Void, Kind::Metadata]) {
            types.intern(kind, 0)?;
        }
        for &(id, at) in named {
            if types.named.insert(id, Named::Unparsed(at)).is_some() {
                return Err(malformed(at, format!("the type `%{id}` is defined twice")));
            }
        }
        Ok(types)
    }

    pub fn intern(&mut self, kind: Kind, at: usize) -> Result<TypeId> {
        if let Some(&id) = self.by_kind.get(&kind) {
            return Ok(id);
        }
        let data = self.lay_out(kind.clone());
        if data.size > limits::TYPE_BYTES {
            return Err(malformed(at, format!("this type is over {} bytes", limits::TYPE_BYTES)));
        }
        if data.depth > limits::NESTING {
            return Err(too_deep(at, limits::NESTING));
        }
        let id = TypeId(self.data.len() as u32);
        self.data.push(data);
        self.by_kind.insert(kind, id);
        Ok(id)
    }

    fn lay_out(&self, kind: Kind) -> TypeData {
        let (mut places, mut depth) = (Vec::new(), 0);
        let (size, align, scalar_count) = match &kind {
            Kind::Void | Kind::Metadata => (0, 1, 0),
            Kind::Scalar(scalar) => (scalar.bytes(), scalar.ty.align(), 1),
            Kind::Vector(len, lane) => {
                let bytes = len.saturating_mul(lane.bits.into()).div_ceil(8);
                (bytes, bytes.next_power_of_two().min(limits::ALIGNMENT), *len)
            }
            Kind::Wide { bits, .. } => (bits.div_ceil(8).into(), 16, bits.div_ceil(64).into()),
            Kind::Foreign(name) => {
                let bits = name.strip_prefix('i').and_then(|bits| decimal(bits.as_bytes()));
                bits.map_or((0, 1, 1), |bits| (bits.div_ceil(8), 16, 1))
            }
            Kind::Array(len, element) => {
                let element = &self[*element];
                depth = element.depth + 1;
                let count = len.saturating_mul(element.scalar_count);
                (len.saturating_mul(element.size), element.align, count)
            }
            Kind::Struct { fields, packed } => {
                let (mut end, mut align) = (Place::default(), 1);
                for field in fields.iter().map(|&field| &self[field]) {
                    let field_align = if *packed { 1 } else { field.align };
                    end.offset = end.offset.next_multiple_of(field_align);
                    places.push(end);
                    end.offset = (end.offset + field.size).min(2 * limits::TYPE_BYTES);
                    end.first_scalar = end.first_scalar.saturating_add(field.scalar_count);
                    (align, depth) = (align.max(field_align), depth.max(field.depth + 1));
                }
                (end.offset, align, end.first_scalar)
            }
        };
        let size = size.checked_next_multiple_of(align).unwrap_or(u64::MAX);
        TypeData { kind, size, align, scalar_count, depth, places, scalars: None }
    }

    pub fn is_named(&self, id: Id<'s>) -> bool {
        self.named.get(id).is_some()
    }

    pub fn of_scalar(&mut self, scalar: Scalar) -> TypeId {
        self.intern(Kind::Scalar(scalar), 0).expect("a scalar is within every limit")
    }

    pub fn structure(&mut self, fields: &[TypeId], at: usize) -> Result<TypeId> {
        self.intern(Kind::Struct { fields: fields.into(), packed: false }, at)
    }

    #[inline]
    pub fn parse(&mut self, cursor: &mut Cursor<'s>) -> Result<TypeId> {
        self.parse_at_depth(cursor, 0)
    }

    fn parse_at_depth(&mut self, cursor: &mut Cursor<'s>, depth: u32) -> Result<TypeId> {
        let ty = match cursor.peek() {
            b'%' | b'[' | b'{' | b'<' if depth > 2 * limits::NESTING => {
                return Err(too_deep(cursor.position(), limits::NESTING));
            }
            b'%' => self.parse_named(cursor, depth + 1)?,
            b'[' | b'{' | b'<' => self.parse_bracketed(cursor, depth + 1)?,
            _ => self.parse_word(cursor)?,
        };
        if cursor.peek() == b'*' {
            return Err(cursor
                .fault("typed pointers are from before LLVM 15")
                .with_help(CLANG_HELP));
        }
        Ok(ty)
    }

    #[inline]
    fn parse_word(&mut self, cursor: &mut Cursor<'s>) -> Result<TypeId> {
        let start = *cursor;
        let short = |short| Scalar { short: Some(short), ..Type::I16.into() };
        Ok(match cursor.word() {
            b"ptr" if cursor.peek() == b'a' && cursor.peek_word() == b"addrspace" => {
                return Err(unsupported(start.position(), "a pointer into another address space"));
            }
            b"ptr" => TypeId::of(Type::Ptr),
            b"void" => TypeId::VOID,
            b"i1" => TypeId::of(Type::I1),
            b"i8" => TypeId::of(Type::I8),
            b"i32" => TypeId::of(Type::I32),
            b"i64" => TypeId::of(Type::I64),
            b"float" => TypeId::of(Type::F32),
            b"double" => TypeId::of(Type::F64),
            b"x86_fp80" => TypeId::of(Type::F80),
            b"fp128" => TypeId::of(Type::F128),
            b"token" => TypeId::of(Type::Token),
            b"metadata" => TypeId::METADATA,
            b"half" => self.of_scalar(short(ShortFloat::Half)),
            b"bfloat" => self.of_scalar(short(ShortFloat::Brain)),
            word @ (b"opaque" | b"target" | b"x86_amx" | b"x86_mmx" | b"ppc_fp128") => {
                cursor.skip_parentheses()?;
                self.intern(Kind::Foreign(shown(word).into()), start.position())?
            }
            word => match word.split_first().map(|(letter, bits)| (letter, decimal(bits))) {
                Some((b'i' | b'b', Some(bits @ 1..=128))) => {
                    self.of_scalar(Scalar::int(bits as u32))
                }
                Some((b'i', Some(bits @ 129..=limits::INTEGER_BITS))) => {
                    let top = self.of_scalar(Scalar::int((bits as u32 - 1) % 64 + 1));
                    self.intern(Kind::Wide { bits: bits as u32, top }, start.position())?
                }
                Some((b'i', Some(129..))) => {
                    self.intern(Kind::Foreign(shown(word).into()), start.position())?
                }
                _ => return Err(start.expected("a type")),
            },
        })
    }

    fn parse_named(&mut self, cursor: &mut Cursor<'s>, depth: u32) -> Result<TypeId> {
        let (at, id) = (cursor.position(), cursor.id(b'%')?);
        match self.named.get(id) {
            Some(Named::Parsed(ty)) => Ok(ty),
            Some(Named::Unparsed(definition)) => {
                self.named.insert(id, Named::Parsing);
                let ty = self.parse_at_depth(&mut Cursor::new(self.source, definition), depth);
                let named = match &ty {
                    Ok(ty) => Named::Parsed(*ty),
                    Err(fault) => {
                        self.faults.push(Fault::clone(fault));
                        Named::Faulty(self.faults.len() - 1)
                    }
                };
                self.named.insert(id, named);
                ty
            }
            Some(Named::Faulty(index)) => Err(self.faults[index].clone().into()),
            Some(Named::Parsing) => Err(about_named(at, id, "contains itself")),
            None => Err(about_named(at, id, "is not defined")),
        }
    }

    fn parse_bracketed(&mut self, cursor: &mut Cursor<'s>, depth: u32) -> Result<TypeId> {
        let at = cursor.position();
        let is_angled = cursor.eat(b'<');
        let kind = if cursor.eat(b'{') {
            let mut fields = Vec::new();
            while cursor.next_in_list(fields.len(), b'}')? {
                fields.push(self.parse_at_depth(cursor, depth)?);
            }
            Kind::Struct { fields: fields.into(), packed: is_angled }
        } else {
            let len = sequence_length(cursor, is_angled)?;
            let element = self.parse_at_depth(cursor, depth)?;
            match self[element].kind {
                _ if !is_angled => cursor.expect(b']').map(|()| Kind::Array(len, element))?,
                Kind::Scalar(lane) if len > 0 && lane.bits > 0 => Kind::Vector(len, lane),
                _ => return Err(unsupported(at, "a vector of this type")),
            }
        };
        if is_angled {
            cursor.expect(b'>')?;
        }
        self.intern(kind, at)
    }

    /// The type and the place of a field, an element or a lane, if the aggregate has it.
    pub fn member(&mut self, aggregate: TypeId, index: u64) -> Option<(TypeId, Place)> {
        match self[aggregate].kind {
            Kind::Struct { ref fields, .. } => {
                let index = usize::try_from(index).ok()?;
                Some((*fields.get(index)?, self[aggregate].places[index]))
            }
            Kind::Array(len, element) if index < len => {
                let first_scalar = index.saturating_mul(self[element].scalar_count);
                Some((element, Place { offset: index * self[element].size, first_scalar }))
            }
            Kind::Vector(len, lane) if index < len => {
                let offset = lane.offset_of(index);
                Some((self.of_scalar(lane), Place { offset, first_scalar: index }))
            }
            _ => None,
        }
    }

    pub fn member_count(&self, aggregate: TypeId) -> u64 {
        match &self[aggregate].kind {
            Kind::Struct { fields, .. } => fields.len() as u64,
            Kind::Array(len, _) | Kind::Vector(len, _) => *len,
            _ => 0,
        }
    }

    /// Calls `visit` with the offset and the type of each scalar and vector in a type that has values.
    pub fn for_each_part(&self, ty: TypeId, offset: u64, visit: &mut dyn FnMut(u64, TypeId)) {
        match &self[ty].kind {
            _ if self[ty].scalar_count == 0 => {}
            Kind::Array(len, element) => (0..*len).for_each(|index| {
                self.for_each_part(*element, offset + index * self[*element].size, visit);
            }),
            Kind::Struct { fields, .. } => {
                // Going by scalars steps over any number of empty fields at once.
                let (places, mut next) = (&self[ty].places, 0);
                while next < self[ty].scalar_count {
                    let index = places.partition_point(|place| place.first_scalar <= next) - 1;
                    self.for_each_part(fields[index], offset + places[index].offset, visit);
                    next += self[fields[index]].scalar_count;
                }
            }
            Kind::Wide { top, .. } => {
                let last = self[ty].scalar_count - 1;
                (0..last).for_each(|limb| visit(offset + 8 * limb, TypeId::of(Type::I64)));
                visit(offset + 8 * last, *top);
            }
            _ => visit(offset, ty),
        }
    }

    /// The scalars that a value of this type turns into.
    #[inline]
    pub fn scalars(&mut self, ty: TypeId, at: usize) -> Result<Rc<[Scalar]>> {
        match &self[ty].scalars {
            Some(scalars) => Ok(scalars.clone()),
            None => self.find_scalars(ty, at),
        }
    }

    fn find_scalars(&mut self, ty: TypeId, at: usize) -> Result<Rc<[Scalar]>> {
        if self[ty].scalar_count > limits::SCALARS_IN_VALUE {
            let limit = limits::SCALARS_IN_VALUE;
            return Err(unsupported(at, format!("a value of more than {limit} scalars")));
        }
        let (mut scalars, mut foreign) = (Vec::new(), None);
        self.for_each_part(ty, 0, &mut |_, part| match self.lanes(part) {
            Some((count, lane)) => scalars.extend(std::iter::repeat_n(lane, count)),
            None => foreign = Some(part),
        });
        if let Some(foreign) = foreign {
            return Err(unsupported(at, format!("a value of type `{}`", self.describe(foreign))));
        }
        Ok(self.data[ty.0 as usize].scalars.insert(scalars.into()).clone())
    }

    /// A scalar counts as one lane.
    #[inline]
    pub fn lanes(&self, ty: TypeId) -> Option<(usize, Scalar)> {
        match self[ty].kind {
            Kind::Scalar(scalar) => Some((1, scalar)),
            Kind::Vector(len, lane) => Some((len as usize, lane)),
            _ => None,
        }
    }

    /// The scalar or vector that has the shape of `like`, and this lane.
    pub fn with_lane(&mut self, like: TypeId, lane: Scalar, at: usize) -> Result<TypeId> {
        match self[like].kind {
            Kind::Vector(len, _) => self.intern(Kind::Vector(len, lane), at),
            _ if lane == lane.ty.into() => Ok(TypeId::of(lane.ty)),
            _ => Ok(self.of_scalar(lane)),
        }
    }

    pub fn describe(&self, ty: TypeId) -> String {
        let scalar = |scalar: &Scalar| match (scalar.short, scalar.ty) {
            (Some(ShortFloat::Half), _) => "half".into(),
            (Some(ShortFloat::Brain), _) => "bfloat".into(),
            (_, Type::F32) => "float".into(),
            (_, Type::F64) => "double".into(),
            (_, Type::F80) => "x86_fp80".into(),
            (_, Type::F128) => "fp128".into(),
            (_, Type::Ptr | Type::Token) => scalar.ty.to_string(),
            _ => format!("i{}", scalar.bits),
        };
        match &self[ty].kind {
            Kind::Void => "void".into(),
            Kind::Metadata => "metadata".into(),
            Kind::Scalar(own) => scalar(own),
            Kind::Wide { bits, .. } => format!("i{bits}"),
            Kind::Vector(len, lane) => format!("<{len} x {}>", scalar(lane)),
            Kind::Array(len, _) => format!("[{len} x ...]"),
            Kind::Struct { .. } => "{ ... }".into(),
            Kind::Foreign(name) => name.to_string(),
        }
    }
}

/// Reads up to the element type of an array or a vector.
fn sequence_length(cursor: &mut Cursor<'_>, is_vector: bool) -> Result<u64> {
    if !is_vector {
        cursor.expect(b'[')?;
    } else if cursor.peek_word() == b"vscale" {
        return Err(unsupported(cursor.position(), "a scalable vector"));
    }
    let len = cursor.number()?;
    cursor.expect_word("x")?;
    Ok(len)
}

fn about_named(at: usize, id: Id<'_>, problem: &str) -> Box<Fault> {
    malformed(at, format!("the type `%{id}` {problem}"))
}

pub fn too_deep(at: usize, limit: u32) -> Box<Fault> {
    malformed(at, format!("this is nested more than {limit} deep"))
}
