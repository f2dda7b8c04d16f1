//! What each plain instruction does to a state.

use coro_ir::{BinaryOp, CastOp, Const, Inst, IntCond, Intrinsic, Module, Op, RmwOp, Type};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::state::{Cell, Known, Name, State};
use super::walk::{Outcomes, Walk};
use crate::analysis::evaluate;
use crate::analysis::operands::{pointer_use, touched_bytes};
use crate::analysis::span::Span;
use crate::analysis::walk::Point;
use crate::remark::Event;

/// A longer `memset` leaves its bytes unknown, since each word of it becomes a cell.
const MAX_FILLED: u64 = 512;

impl<'a> Walk<'_, 'a> {
    pub fn step(&mut self, point: Point, inst: Inst, mut state: State<'a>) -> Outcomes<'a> {
        let data = &self.facts.body[inst];
        self.allow_for_early_resume(point, inst, &mut state);
        match data.op {
            Op::Call(_) => return self.call(point, inst, state),
            Op::Intrinsic(intrinsic) if intrinsic.is_coroutine_operation() => {
                return self.coroutine_operation(point, inst, intrinsic, state);
            }
            _ => {}
        }
        let args: SmallVec<[Known; 3]> =
            data.args.iter().map(|&value| self.known(&state, value)).collect();
        let result = match self.compute(point, inst, &args, &mut state) {
            Some(result) => [result, Known::Nothing],
            None => self.access(point, inst, &args, &mut state),
        };
        let results = result.into_iter().chain(std::iter::repeat(Known::Nothing));
        for (&value, known) in data.results.iter().zip(results) {
            state.bind(value, known);
        }
        Outcomes::just(state)
    }

    /// None for an instruction that is not arithmetic.
    fn compute(
        &mut self,
        point: Point,
        inst: Inst,
        args: &[Known],
        state: &mut State,
    ) -> Option<Known> {
        let (module, body, data) =
            (self.tracker.all.module, self.facts.body, &self.facts.body[inst]);
        let operand_type = || body.ty(data.args[0]);
        let bits = |bits: Option<u128>| {
            let fits = body.ty(data.results[0]).bits() <= 64;
            bits.filter(|_| fits).map(|bits| Known::Bits(bits as u64))
        };
        let exact = match (&data.op, args) {
            (Op::ICmp(cond), &[a, b]) => {
                let holds = compare(module, state, *cond, operand_type(), a, b);
                Some(holds.map_or(Known::Nothing, |holds| Known::Bits(holds.into())))
            }
            (Op::PtrAdd, &[base, Known::Bits(bytes)]) => Some(offset(base, Span::at(bytes as i64))),
            (Op::PtrAdd, &[_, Known::Pointer(..)]) => None,
            (Op::PtrAdd, &[base, _]) => Some(offset(base, Span::of(body, data.args[1]))),
            (Op::Cast(CastOp::PtrToInt), &[Known::Pointer(..)])
                if self.facts.keeps_only_low_bits(data.results[0]) =>
            {
                Some(Known::Nothing)
            }
            (Op::Cast(CastOp::PtrToInt | CastOp::IntToPtr), &[value]) => Some(value),
            (Op::Annotate(..) | Op::Intrinsic(Intrinsic::Freeze), &[value]) => Some(value),
            (Op::Cast(op), &[Known::Bits(value)]) => {
                bits(evaluate::cast(*op, operand_type(), body.ty(data.results[0]), value.into()))
            }
            (Op::Binary(op), &[Known::Bits(a), Known::Bits(b)]) => {
                bits(evaluate::binary(*op, operand_type(), a.into(), b.into()))
            }
            (Op::Binary(BinaryOp::Sub), &[Known::Pointer(a, from), Known::Pointer(b, to)])
                if a == b && !state.is(a, |object| object.may_be_null) =>
            {
                let distance = from.exact().zip(to.exact()).map(|(from, to)| (from - to) as u64);
                Some(distance.map_or(Known::Nothing, Known::Bits))
            }
            (Op::Select, &[Known::Bits(condition), a, b]) => {
                Some(if condition != 0 { a } else { b })
            }
            (Op::Select, &[_, Known::Pointer(a, first), Known::Pointer(b, second)]) if a == b => {
                Some(Known::Pointer(a, first.hull(second)))
            }
            (Op::Select, &[_, a, b]) => (a == b).then_some(a),
            (Op::Intrinsic(Intrinsic::UMin), &[Known::Bits(a), Known::Bits(b)]) => {
                Some(Known::Bits(a.min(b)))
            }
            (Op::Intrinsic(Intrinsic::UMax), &[Known::Bits(a), Known::Bits(b)]) => {
                Some(Known::Bits(a.max(b)))
            }
            (Op::Binary(_) | Op::Cast(_) | Op::FCmp(_) | Op::LandingPad(_), _) => None,
            _ => return None,
        };
        for &known in args.iter().filter(|_| exact.is_none()) {
            state.share(known);
            if let (Op::Binary(_), Some(name)) = (&data.op, known.object()) {
                self.note(state, &[name], point, Event::Computed);
            }
        }
        Some(exact.unwrap_or(Known::Nothing))
    }

    /// Gives the instruction's first two results.
    fn access(
        &mut self,
        point: Point,
        inst: Inst,
        args: &[Known],
        state: &mut State,
    ) -> [Known; 2] {
        let (body, data) = (self.facts.body, &self.facts.body[inst]);
        let mut results = [Known::Nothing; 2];
        match (&data.op, args) {
            (Op::Intrinsic(marker @ (Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd)), _) => {
                let Some((slot, _)) = body.as_slot(data.args[0]) else { return results };
                let name = Name::Slot(slot);
                state.recall(name);
                // An address that got out in one life of a slot is still its address in the next.
                let is_last = *marker == Intrinsic::LifetimeEnd && !self.facts.restarts(slot);
                if state.is(name, |object| is_last || !object.is_shared) {
                    state.objects.remove(&name);
                } else if !state.cells(name).is_empty() {
                    state.object_mut(name).cells.clear();
                }
            }
            _ if self.races(point) => self.skip(point, inst, state, None),
            (Op::Load(access), &[address]) if !access.volatile => {
                let address = offset(address, Span::at(access.offset.into()));
                results[0] = self.load(state, address, body.ty(data.results[0]));
            }
            (Op::Store(access), &[value, address])
                if !access.volatile || address.object().is_none() =>
            {
                let address = offset(address, Span::at(access.offset.into()));
                self.store(point, state, address, body.ty(data.args[0]), value);
            }
            (Op::AtomicRmw(op, _), &[address, operand]) => {
                let ty = body.ty(data.args[1]);
                results[0] = self.load(state, address, ty);
                let new = modified(*op, ty, results[0], operand).unwrap_or_else(|| {
                    state.share(results[0]);
                    state.share(operand);
                    Known::Nothing
                });
                self.store(point, state, address, ty, new);
            }
            (Op::CmpXchg(_), &[address, expected, replacement]) => {
                let (module, ty) = (self.tracker.all.module, body.ty(data.args[1]));
                let old = self.load(state, address, ty);
                match compare(module, state, IntCond::Eq, ty, old, expected) {
                    Some(is_equal) => {
                        self.store(
                            point,
                            state,
                            address,
                            ty,
                            if is_equal { replacement } else { old },
                        );
                        results = [old, Known::Bits(is_equal.into())];
                    }
                    None => self.skip(point, inst, state, None),
                }
            }
            (
                Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset),
                &[.., Known::Bits(0)],
            ) => {}
            (
                Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::Memmove),
                &[to, from, Known::Bits(size)],
            ) => {
                let cells = state.copied_cells(from, size);
                self.write(point, state, to, size, &cells);
            }
            (Op::Intrinsic(Intrinsic::Memset), &[to, Known::Bits(byte), Known::Bits(size)])
                if size <= MAX_FILLED =>
            {
                let word = |start: u64| {
                    let size = (size - start).min(8) as u8;
                    let bits = u64::from_le_bytes([byte as u8; 8]) >> (64 - 8 * size);
                    Cell { offset: start as i64, size, content: Known::Bits(bits) }
                };
                let cells: Vec<Cell> = (0..size).step_by(8).map(word).collect();
                self.write(point, state, to, size, &cells);
            }
            _ => self.skip(point, inst, state, None),
        }
        results
    }

    fn load(&self, state: &mut State, address: Known, ty: Type) -> Known {
        let Known::Symbol(symbol, offset) = address else {
            return match state.load(address, ty.bytes()) {
                Known::Bits(bits) if u128::from(bits) > ty.mask() => Known::Nothing,
                known => known,
            };
        };
        match evaluate::constant_load(self.tracker.all.module, symbol, offset, ty) {
            Some(Const::Bits(bits)) if ty.bits() <= 64 => Known::Bits(bits as u64),
            Some(Const::Symbol(symbol, offset)) => Known::Symbol(symbol, offset),
            _ => Known::Nothing,
        }
    }

    fn store(&mut self, point: Point, state: &mut State, address: Known, ty: Type, content: Known) {
        let cell = Cell { offset: 0, size: ty.bytes() as u8, content };
        self.write(point, state, address, ty.bytes(), &[cell]);
    }

    fn write(
        &mut self,
        point: Point,
        state: &mut State,
        address: Known,
        size: u64,
        cells: &[Cell],
    ) {
        let contents: SmallVec<[Known; 2]> = cells
            .iter()
            .map(|cell| cell.content)
            .filter(|known| known.object().is_some())
            .collect();
        if let Known::Caller { .. } = address {
            self.hand_back(state, &contents);
        }
        self.note_write(point, state, address, &contents);
        if address.object().is_none() {
            let inst = self.facts.body[point.block].insts[point.index];
            self.tracker.budget.spend(state.clobber_shared(inst, &FxHashSet::default()));
        }
        self.tracker.budget.spend(cells.len());
        state.store(address, size, cells);
    }

    /// Applies what the attributes and the points-to analysis say of an instruction that is not interpreted.
    /// `callee` is what it calls, if it is a call.
    pub fn skip(
        &mut self,
        point: Point,
        inst: Inst,
        state: &mut State,
        callee: Option<Option<coro_ir::Name>>,
    ) {
        let (module, body) = (self.tracker.all.module, self.facts.body);
        let args: SmallVec<[Known; 4]> =
            body[inst].args.iter().map(|&value| self.known(state, value)).collect();
        let held_before = self.instances_to_note(state, &args);
        for (position, &known) in args.iter().enumerate() {
            let Known::Pointer(name, offset) = known else { continue };
            let usage = pointer_use(module, body, inst, position);
            let is_pointer = body.ty(body[inst].args[position]) == Type::Ptr;
            let is_captured = usage.captures || usage.forwards || !is_pointer;
            if is_captured || self.races(point) {
                state.share(known);
            }
            let bytes = offset.plus(touched_bytes(module, body, inst, position));
            if usage.reads || usage.writes {
                state.share_contents(name, bytes);
            }
            if usage.writes && !state.is(name, |object| object.is_shared) {
                let writers = state.object(name).writers.clone();
                let mut possible = state.written_by(inst, &writers);
                possible.union(&state.written_async(&writers));
                state.forget(name, &possible.within(bytes));
            }
            if is_captured && self.tracker.keeps_trails && state.is_open_to_all(name) {
                let event = callee.clone().map_or(Event::StoredToMemory, Event::PassedTo);
                self.note(state, &state.instances_ending_with(name), point, event);
            }
        }
        self.tracker.budget.spend(state.clobber_shared(inst, &FxHashSet::default()));
        if !held_before.is_empty() {
            let held: FxHashSet<Name> = state.instances_behind(args).into_iter().collect();
            let lost: Vec<Name> =
                held_before.into_iter().filter(|name| !held.contains(name)).collect();
            self.note(
                state,
                &lost,
                point,
                callee.map_or(Event::LostTrack(None), Event::OwnerPassedTo),
            );
        }
    }
}

/// What an atomic operation leaves in memory, if that is known.
fn modified(op: RmwOp, ty: Type, old: Known, operand: Known) -> Option<Known> {
    let op = match op {
        RmwOp::Xchg => return Some(operand),
        RmwOp::Add => BinaryOp::Add,
        RmwOp::Sub => BinaryOp::Sub,
        RmwOp::And => BinaryOp::And,
        RmwOp::Or => BinaryOp::Or,
        RmwOp::Xor => BinaryOp::Xor,
        _ => return None,
    };
    let (Known::Bits(a), Known::Bits(b), ..=64) = (old, operand, ty.bits()) else { return None };
    Some(Known::Bits(evaluate::binary(op, ty, a.into(), b.into())? as u64))
}

fn offset(pointer: Known, by: Span) -> Known {
    match (pointer, by.exact()) {
        (Known::Pointer(name, offset), _) => Known::Pointer(name, offset.plus(by)),
        (Known::Symbol(symbol, offset), Some(by)) => Known::Symbol(symbol, offset.wrapping_add(by)),
        (Known::Symbol(symbol, _), None) => Known::Within(symbol),
        (Known::Bits(bits), Some(by)) => Known::Bits(bits.wrapping_add(by as u64)),
        (Known::Caller { .. } | Known::Within(_), _) => pointer,
        _ => Known::Nothing,
    }
}

fn compare(
    module: &Module,
    state: &State,
    cond: IntCond,
    ty: Type,
    a: Known,
    b: Known,
) -> Option<bool> {
    let is_not_null = |name: Name| !state.is(name, |object| object.may_be_null);
    // A frame on the heap has two names: its own, and that of the memory that it was made in.
    let is_frame = |known: Known| {
        known.object().is_some_and(|name| state.is(name, |object| object.coroutine.is_some()))
    };
    // The address of an object that is gone may be another's by now.
    let is_start = |known: Known| match known {
        Known::Symbol(_, offset) => offset == 0,
        Known::Pointer(name, offset) => {
            offset == Span::at(0) && is_not_null(name) && !state.is(name, |object| object.is_gone)
        }
        _ => false,
    };
    let is_function =
        |known| matches!(known, Known::Symbol(symbol, _) if module.function(symbol).is_some());
    let differ = match (a, b) {
        (Known::Bits(a), Known::Bits(b)) => {
            return Some(evaluate::compare(cond, ty, a.into(), b.into()));
        }
        (Known::Pointer(a, from), Known::Pointer(b, to)) if a == b && is_not_null(a) => {
            return Some(evaluate::compare_offsets(cond, from.exact()?, to.exact()?));
        }
        (Known::Symbol(a, from), Known::Symbol(b, to)) => {
            return (a == b).then(|| evaluate::compare_offsets(cond, from, to));
        }
        (Known::Bits(0), other) | (other, Known::Bits(0)) => match other {
            Known::Pointer(name, _) => is_not_null(name),
            Known::Symbol(symbol, _) => module[symbol].is_defined(),
            _ => false,
        },
        _ if is_frame(a) != is_frame(b) && !is_function(a) && !is_function(b) => false,
        _ => is_start(a) && is_start(b),
    };
    (differ && matches!(cond, IntCond::Eq | IntCond::Ne)).then_some(cond == IntCond::Ne)
}
