//! What each plain instruction does to a state.

use coro_ir::{BinaryOp, CastOp, Const, Inst, IntCond, Intrinsic, Op, RmwOp, Type, Value};

use super::state::{Cell, Known, Life, Name, Path, State};
use super::walk::{Outcomes, Walk};
use crate::analysis::evaluate;
use crate::analysis::span::Span;
use crate::analysis::walk::Point;
use crate::elide::lending::{Loan, Touched};
use crate::remark::Event;

/// A longer `memset` leaves its bytes unknown.
const MAX_FILLED: u64 = 512;

impl Walk<'_, '_> {
    pub fn step(&mut self, point: Point, inst: Inst, mut path: Path) -> Outcomes {
        let data = &self.facts.body[inst];
        self.allow_for_early_resume(point, inst, &mut path);
        match data.op {
            Op::Call(_) => return self.call(point, inst, path),
            Op::Intrinsic(intrinsic) if intrinsic.is_coroutine_operation() => {
                return self.coroutine_operation(point, inst, intrinsic, path);
            }
            _ => {}
        }
        let result = self
            .compute(&mut path.state, inst)
            .unwrap_or_else(|| self.access(point, inst, &mut path));
        let is_handle =
            |&value: &Value| self.known(&path.state, value).object() == Some(Name::Frame);
        if matches!(data.op, Op::Binary(_))
            && result == Known::Nothing
            && data.args.iter().any(is_handle)
        {
            path.note(self.step_at(point, Event::Computed));
        }
        data.results.iter().for_each(|&value| path.state.bind(value, Known::Nothing));
        data.results.first().into_iter().for_each(|&value| path.state.bind(value, result));
        Outcomes::just(path)
    }

    /// None for an instruction that is not arithmetic.
    fn compute(&self, state: &mut State, inst: Inst) -> Option<Known> {
        let (body, data) = (self.facts.body, &self.facts.body[inst]);
        let arg = |position: usize| self.known(state, data.args[position]);
        let bits = |bits: Option<u128>| {
            bits.filter(|_| body.ty(data.results[0]).bits() <= 64)
                .map(|bits| Known::Bits(bits as u64))
        };
        let exact = match data.op {
            Op::ICmp(cond) => {
                return Some(
                    compare(
                        self.tracker.all.module,
                        state,
                        cond,
                        body.ty(data.args[0]),
                        arg(0),
                        arg(1),
                    )
                    .map_or(Known::Nothing, |holds| Known::Bits(holds.into())),
                );
            }
            Op::PtrAdd => match arg(1) {
                Known::Bits(bytes) => Some(offset(arg(0), Span::at(bytes as i64))),
                Known::Pointer(..) => None,
                _ => Some(offset(arg(0), Span::of(body, data.args[1]))),
            },
            Op::Cast(CastOp::PtrToInt | CastOp::IntToPtr)
            | Op::Annotate(..)
            | Op::Intrinsic(Intrinsic::Freeze) => Some(arg(0)),
            Op::Cast(op) if let Known::Bits(value) = arg(0) => bits(evaluate::cast(
                op,
                body.ty(data.args[0]),
                body.ty(data.results[0]),
                value.into(),
            )),
            Op::Binary(op) => match (arg(0), arg(1)) {
                (Known::Bits(a), Known::Bits(b)) => {
                    bits(evaluate::binary(op, body.ty(data.args[0]), a.into(), b.into()))
                }
                (Known::Pointer(a, from), Known::Pointer(b, to))
                    if a == b && op == BinaryOp::Sub =>
                {
                    Some(
                        from.exact()
                            .zip(to.exact())
                            .map_or(Known::Nothing, |(from, to)| Known::Bits((from - to) as u64)),
                    )
                }
                _ => None,
            },
            Op::Select => match (arg(0), arg(1), arg(2)) {
                (Known::Bits(condition), a, b) => Some(if condition != 0 { a } else { b }),
                (_, Known::Pointer(a, first), Known::Pointer(b, second)) if a == b => {
                    Some(Known::Pointer(a, first.hull(second)))
                }
                (_, a, b) => (a == b).then_some(a),
            },
            Op::Intrinsic(intrinsic @ (Intrinsic::UMin | Intrinsic::UMax))
                if let (Known::Bits(a), Known::Bits(b)) = (arg(0), arg(1)) =>
            {
                Some(Known::Bits(if intrinsic == Intrinsic::UMin { a.min(b) } else { a.max(b) }))
            }
            Op::Cast(_) | Op::FCmp(_) | Op::LandingPad(_) => None,
            _ => return None,
        };
        Some(exact.unwrap_or_else(|| {
            data.args.iter().for_each(|&value| state.escape(self.known(state, value)));
            Known::Nothing
        }))
    }

    fn access(&mut self, point: Point, inst: Inst, path: &mut Path) -> Known {
        let (body, data) = (self.facts.body, &self.facts.body[inst]);
        let args: smallvec::SmallVec<[Known; 3]> =
            data.args.iter().map(|&value| self.known(&path.state, value)).collect();
        let slot = || body.as_slot(data.args[0]).map(|(slot, _)| slot);
        match (&data.op, &args[..]) {
            (Op::Intrinsic(Intrinsic::LifetimeEnd), _)
                if let Some(slot) = slot().filter(|&slot| !self.facts.restarts(slot)) =>
            {
                path.state.remove(Name::Slot(slot));
            }
            // An address that got out in one life of a slot is still its address in the next.
            (Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd), _) => {
                if let Some(name) =
                    slot().map(Name::Slot).filter(|name| path.state.objects.contains_key(name))
                {
                    path.state.object_mut(name).cells.clear();
                    path.state
                        .objects
                        .retain(|&other, object| other != name || **object != Default::default());
                }
            }
            _ if self.races(point) => self.lend_operands(point, inst, path, None),
            (Op::Load(access), &[address]) if !access.volatile => {
                return self.load(
                    &mut path.state,
                    offset(address, Span::at(access.offset.into())),
                    body.ty(data.results[0]),
                );
            }
            (Op::Store(access), &[value, address])
                if !access.volatile || address.object().is_none() =>
            {
                self.store(
                    point,
                    path,
                    offset(address, Span::at(access.offset.into())),
                    body.ty(data.args[0]),
                    value,
                );
            }
            (Op::AtomicRmw(op, _), &[address, operand]) => {
                let ty = body.ty(data.args[1]);
                let old = self.load(&mut path.state, address, ty);
                let new = match (op, old, operand) {
                    (RmwOp::Xchg, ..) => operand,
                    (RmwOp::Add, Known::Bits(a), Known::Bits(b)) => {
                        Known::Bits(a.wrapping_add(b) & ty.mask() as u64)
                    }
                    (RmwOp::Sub, Known::Bits(a), Known::Bits(b)) => {
                        Known::Bits(a.wrapping_sub(b) & ty.mask() as u64)
                    }
                    _ => {
                        [old, operand].into_iter().for_each(|known| path.state.escape(known));
                        Known::Nothing
                    }
                };
                self.store(point, path, address, ty, new);
                return old;
            }
            (
                Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset),
                &[.., Known::Bits(0)],
            ) => {}
            (
                Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::Memmove),
                &[to, from, Known::Bits(size)],
            ) => {
                let cells = copied_cells(&mut path.state, from, size);
                self.write(point, path, to, size, &cells);
            }
            (Op::Intrinsic(Intrinsic::Memset), &[to, Known::Bits(byte), Known::Bits(size)])
                if size <= MAX_FILLED =>
            {
                let cell = |start: u64| {
                    let size = (size - start).min(8) as u8;
                    Cell {
                        offset: start as i64,
                        size,
                        content: Known::Bits(
                            u64::from_le_bytes([byte as u8; 8]) >> (64 - 8 * size),
                        ),
                    }
                };
                self.write(
                    point,
                    path,
                    to,
                    size,
                    &(0..size).step_by(8).map(cell).collect::<Vec<_>>(),
                );
            }
            _ => self.lend_operands(point, inst, path, None),
        }
        Known::Nothing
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

    fn store(&mut self, point: Point, path: &mut Path, address: Known, ty: Type, content: Known) {
        self.write(
            point,
            path,
            address,
            ty.bytes(),
            &[Cell { offset: 0, size: ty.bytes() as u8, content }],
        );
    }

    fn write(&mut self, point: Point, path: &mut Path, address: Known, size: u64, cells: &[Cell]) {
        let state = &path.state;
        let contents = || cells.iter().map(|cell| cell.content);
        let event = match address {
            Known::Pointer(name, offset)
                if offset.exact().is_none()
                    && state.leads_to_handle([address])
                    && !state.is_decisive(name) =>
            {
                Some(Event::LostTrack(None))
            }
            _ if !state.leads_to_handle(contents()) => None,
            Known::Pointer(name, offset)
                if name == Name::Frame
                    || (offset.exact().is_some() && state.open(name).written.is_none()) =>
            {
                None
            }
            _ if !contents().filter_map(Known::object).any(|name| state.is_decisive(name))
                && !matches!(address, Known::Caller { .. }) =>
            {
                Some(Event::OwnerStored)
            }
            Known::Symbol(global, _) | Known::Within(global) => {
                Some(Event::StoredToGlobal(self.tracker.all.module[global].name.clone()))
            }
            Known::Caller { is_result } => {
                Some(if is_result { Event::ReturnedInMemory } else { Event::StoredToCaller })
            }
            _ => Some(Event::StoredToMemory),
        };
        if let Some(event) = event {
            self.findings.reaches_caller |= matches!(address, Known::Caller { .. });
            path.note(self.step_at(point, event));
        }
        if let Known::Caller { is_result } = address {
            // A frame is handed back before it turns out to own the instance.
            for name in cells.iter().filter_map(|cell| cell.content.object()) {
                path.state.object_mut(name).stored_to_caller =
                    Some(if is_result { Event::ReturnedInMemory } else { Event::StoredToCaller });
            }
        }
        path.state.store(address, size, cells);
    }

    /// Applies what is known of an instruction without looking into it. `callee` is the function that it calls, if it is a call.
    pub fn lend_operands(
        &mut self,
        point: Point,
        inst: Inst,
        path: &mut Path,
        callee: Option<Option<coro_ir::Name>>,
    ) {
        let (facts, module) = (self.facts, self.tracker.all.module);
        for (position, &value) in facts.body[inst].args.iter().enumerate() {
            let known = self.known(&path.state, value);
            let Some(name) = known.object() else { continue };
            let loan = if facts.body.ty(value) == Type::Ptr {
                self.tracker.loans.of_operand(module, facts, inst, position)
            } else {
                Loan::CAPTURED
            };
            let held_handle =
                path.state.life != Life::Unborn && path.state.leads_to_handle([known]);
            path.state.lend(known, if self.races(point) { loan.at_any_time() } else { loan });
            let event = match (path.state.is_decisive(name), callee.clone()) {
                (true, _) if !loan.is_captured => continue,
                (true, Some(callee)) => Event::PassedTo(callee),
                (true, None) => Event::StoredToMemory,
                _ if !held_handle || path.state.leads_to_handle([known]) => continue,
                (false, Some(callee)) => Event::OwnerPassedTo(callee),
                (false, None) => Event::LostTrack(None),
            };
            path.note(self.step_at(point, event));
        }
    }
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
    module: &coro_ir::Module,
    state: &State,
    cond: IntCond,
    ty: Type,
    a: Known,
    b: Known,
) -> Option<bool> {
    let is_real = |known: Known| {
        known
            .object()
            .is_some_and(|name| !state.objects.get(&name).is_some_and(|object| object.may_be_null))
    };
    let is_start = |known: Known| {
        matches!(known, Known::Symbol(_, 0))
            || (is_real(known) && known.object().map(Known::start_of) == Some(known))
    };
    let differ = match (a, b) {
        (Known::Bits(a), Known::Bits(b)) => {
            return Some(evaluate::compare(cond, ty, a.into(), b.into()));
        }
        (Known::Pointer(a, from), Known::Pointer(b, to)) if a == b => {
            return Some(evaluate::compare_offsets(cond, from.exact()?, to.exact()?));
        }
        (Known::Symbol(a, from), Known::Symbol(b, to)) => {
            return (a == b).then(|| evaluate::compare_offsets(cond, from, to));
        }
        (Known::Bits(0), other) | (other, Known::Bits(0)) => {
            is_real(other)
                || matches!(other, Known::Symbol(symbol, _) if module[symbol].is_defined())
        }
        // A frame on the heap has two names: its own, and that of the memory that it was made in.
        (Known::Pointer(a, _), Known::Pointer(b, _))
            if [a, b]
                .iter()
                .all(|&name| name != Name::Frame && state.open(name) == Touched::ALL) =>
        {
            false
        }
        _ => is_start(a) && is_start(b),
    };
    (differ && matches!(cond, IntCond::Eq | IntCond::Ne)).then_some(cond == IntCond::Ne)
}

/// The known cells among the bytes that a copy reads, with offsets from its start.
pub(super) fn copied_cells(state: &mut State, from: Known, size: u64) -> Vec<Cell> {
    let Known::Pointer(name, offset) = from else { return Vec::new() };
    let bytes = offset.bytes(size);
    let Some(start) = offset.exact().filter(|_| bytes != Span::ANY) else {
        state.disturb(name, Touched { read: Some(bytes), written: None });
        return Vec::new();
    };
    let parts = state.cells(name).iter().map(Cell::bytes).filter(|part| part.overlaps(bytes));
    let parts: Vec<Span> = parts
        .map(|part| Span { low: part.low.max(bytes.low), high: part.high.min(bytes.high) })
        .collect();
    let copy = |part: Span| {
        let size = (part.high - part.low + 1) as u8;
        Cell {
            offset: part.low - start,
            size,
            content: state.load(Known::Pointer(name, Span::at(part.low)), size.into()),
        }
    };
    parts.into_iter().map(copy).collect()
}
