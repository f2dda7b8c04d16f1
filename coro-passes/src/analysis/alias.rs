//! Alias analysis: whether two accesses, or an access and an instruction, may touch the same bytes.
//!
//! **Algorithm.** A pointer is traced back through its arithmetic to a base and a constant offset, and further to the
//! kind of object that it lies in. Accesses with one base are compared by their offsets, and others by their objects.
//!
//! **State.** Only what the local pointer analysis says of each slot. Nothing is kept for values, so the answers stay
//! right while a pass replaces values with equal ones or adds block parameters.
//!
//! **Invariant and soundness.** Arithmetic never leaves its object, so different slots and globals never overlap, and
//! no argument points into a slot of the same activation. A pointer that is loaded, selected or passed along an edge can
//! reach only a slot whose address is copied or escapes. A callee or another thread can reach only one that escapes,
//! apart from what the call's operands point to.
//!
//! **Bound.** A query follows at most [`MAX_STEPS`] instructions, and beyond that the pointer may alias anything.

use coro_ir::{Body, Const, Inst, Module, Op, Slot, Symbol, Type, Value, ValueDef};

use super::operands::{is_lifetime_marker, pointer_use, touched_size};
use super::pointers::{Derivation, Pointers};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Base {
    Slot(Slot),
    Symbol(Symbol),
    Value(Value),
}

/// A pointer as a base and a constant offset from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub base: Base,
    pub offset: i64,
}

/// Longer chains of pointer arithmetic are not followed, which keeps the time for each query constant.
const MAX_STEPS: usize = 8;

/// The pointer that `value` is computed from, and how far it is from that if the distance is constant.
fn step_back(body: &Body, value: Value) -> Option<(Value, Option<i64>)> {
    if let ValueDef::Alias(next) = body.values[value].def {
        return Some((next, Some(0)));
    }
    let data = body.defining_inst(value)?;
    let distance = match Derivation::of(body, data)? {
        Derivation::Same => Some(0),
        Derivation::Plus(bytes) => body.as_bits(bytes).map(|bits| bits as i64),
        Derivation::Within => None,
    };
    Some((data.args[0], distance))
}

fn base_of(body: &Body, value: Value) -> (Base, i64) {
    match body.as_const(value) {
        Some(Const::Slot(slot, offset)) => (Base::Slot(slot), offset),
        Some(Const::Symbol(symbol, offset)) => (Base::Symbol(symbol), offset),
        _ => (Base::Value(value), 0),
    }
}

impl Address {
    pub fn of(body: &Body, mut pointer: Value, mut offset: i64) -> Self {
        for _ in 0..MAX_STEPS {
            let Some((from, Some(distance))) = step_back(body, pointer) else { break };
            (pointer, offset) = (from, offset.wrapping_add(distance));
        }
        let (base, own) = base_of(body, pointer);
        Self { base, offset: offset.wrapping_add(own) }
    }

    /// What a load or store touches, and as what.
    pub fn accessed_by(body: &Body, inst: Inst) -> Option<(Self, Type)> {
        let data = &body[inst];
        match data.op {
            Op::Load(access) => {
                Some((Self::of(body, data.args[0], access.offset.into()), body.ty(data.results[0])))
            }
            Op::Store(access) => {
                Some((Self::of(body, data.args[1], access.offset.into()), body.ty(data.args[0])))
            }
            _ => None,
        }
    }
}

/// The kind of object that an address lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Object {
    Slot(Slot),
    Symbol(Symbol),
    /// Whatever a parameter of the function points to, which is none of its slots.
    Argument,
    /// Anything but a slot whose pointers are all derived from its address by arithmetic.
    Shared,
    Any,
}

/// Some bytes of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub address: Address,
    /// None for anywhere in the object.
    pub size: Option<u64>,
    pub object: Object,
}

impl Region {
    pub fn new(body: &Body, address: Address, size: Option<u64>) -> Self {
        let mut base = address.base;
        for _ in 0..MAX_STEPS {
            let object = match base {
                Base::Slot(slot) => Object::Slot(slot),
                Base::Symbol(symbol) => Object::Symbol(symbol),
                Base::Value(value) => match step_back(body, value) {
                    Some((from, _)) => {
                        base = base_of(body, from).0;
                        continue;
                    }
                    None if body.values[value].def == ValueDef::Param(body.entry()) => {
                        Object::Argument
                    }
                    None => Object::Shared,
                },
            };
            return Self { address, size, object };
        }
        Self { address, size, object: Object::Any }
    }

    pub fn accessed_by(body: &Body, inst: Inst) -> Option<Self> {
        Address::accessed_by(body, inst)
            .map(|(address, ty)| Self::new(body, address, Some(ty.bytes())))
    }

    /// All that the operand at `position` lets an instruction touch.
    pub fn behind_operand(module: &Module, body: &Body, inst: Inst, position: usize) -> Self {
        Self::accessed_by(body, inst).unwrap_or_else(|| {
            let address = Address::of(body, body[inst].args[position], 0);
            Self::new(body, address, touched_size(module, body, inst, position))
        })
    }

    fn span(&self) -> Option<std::ops::Range<i128>> {
        self.size.map(|size| {
            self.address.offset.into()..i128::from(self.address.offset) + i128::from(size)
        })
    }

    pub fn covers(&self, other: &Self) -> bool {
        let spans = self.span().zip(other.span());
        self.address.base == other.address.base
            && spans.is_some_and(|(a, b)| a.start <= b.start && b.end <= a.end)
    }
}

pub(crate) struct AliasAnalysis<'a> {
    module: &'a Module,
    pointers: Pointers,
}

impl<'a> AliasAnalysis<'a> {
    pub fn new(module: &'a Module, pointers: Pointers) -> Self {
        Self { module, pointers }
    }

    /// Whether an instruction can touch the region only through one of its own operands.
    pub fn is_private(&self, region: &Region) -> bool {
        matches!(region.object, Object::Slot(slot) if !self.pointers.escapes(slot))
    }

    pub fn may_overlap(&self, a: &Region, b: &Region) -> bool {
        if a.address.base == b.address.base {
            return a.span().zip(b.span()).is_none_or(|(a, b)| a.start < b.end && b.start < a.end);
        }
        match (a.object, b.object) {
            (Object::Any, _) | (_, Object::Any) => true,
            (Object::Slot(a), Object::Slot(b)) => a == b,
            (Object::Symbol(a), Object::Symbol(b)) => {
                a == b || !(self.module[a].is_defined() || self.module[b].is_defined())
            }
            (Object::Slot(slot), other) | (other, Object::Slot(slot)) => {
                other == Object::Shared && !self.pointers.is_direct(slot)
            }
            _ => true,
        }
    }

    pub fn read_by(&self, body: &Body, inst: Inst) -> Footprint {
        self.footprint(body, inst, true)
    }

    pub fn written_by(&self, body: &Body, inst: Inst) -> Footprint {
        self.footprint(body, inst, false)
    }

    fn footprint(&self, body: &Body, inst: Inst, reads: bool) -> Footprint {
        let effects = self.module.effects(body, inst);
        let mut footprint = Footprint::default();
        let has_effect = if reads { effects.may_read() } else { effects.may_write() };
        if has_effect {
            footprint.shared = !effects.contains(coro_ir::Effects::ARG_MEMORY);
        } else if !(reads && matches!(body[inst].op, Op::Call(_))) {
            // A call copies its by-value arguments whatever its effects say.
            return footprint;
        }
        let stored = usize::from(matches!(body[inst].op, Op::Store(_)));
        let is_marker = is_lifetime_marker(&body[inst]);
        for position in (stored..body[inst].args.len())
            .filter(|&position| body.ty(body[inst].args[position]) == Type::Ptr)
        {
            let usage = pointer_use(self.module, body, inst, position);
            if is_marker || if reads { usage.reads } else { usage.writes } {
                footprint.regions.push(Region::behind_operand(self.module, body, inst, position));
            }
        }
        footprint
    }

    pub fn touches(&self, footprint: &Footprint, region: &Region) -> bool {
        (footprint.shared && !self.is_private(region))
            || footprint.regions.iter().any(|own| self.may_overlap(own, region))
    }
}

/// The memory that an instruction may read, or may write.
#[derive(Default)]
pub(crate) struct Footprint {
    /// All memory but the slots that do not escape.
    pub shared: bool,
    pub regions: smallvec::SmallVec<[Region; 2]>,
}

impl Footprint {
    pub fn is_empty(&self) -> bool {
        !self.shared && self.regions.is_empty()
    }
}
