//! Turns one function's instructions into constraints, in no particular order.
//!
//! A pointer may travel as an `i64`, as atomics and AArch64's calling convention have it. Any arithmetic on such an
//! integer lets its targets escape, and the result may point to anything that has escaped.

use coro_ir::{
    Body, CastOp, Const, Effects, Inst, Intrinsic, Module, Op, RmwOp, SecondaryMap, Slot, Type,
    Value,
};
use rustc_hash::FxHashMap;

use super::solver::{Kind, Node, Rule, Solver, Target, Variable};
use super::summary::Summaries;
use crate::analysis::library::{self, HeapRole};
use crate::analysis::operands::{is_lifetime_marker, pointer_use, touched_bytes};
use crate::analysis::span::Span;
use crate::analysis::walk::{Point, points};
use crate::elide::facts::Facts;

/// A longer copy is one load and one store of all its bytes, which mixes its fields.
const MAX_COPIED_BY_WORD: u64 = 256;
const WORD: u64 = 8;
/// A larger offset, such as a tag in a pointer's top bits, counts as unknown. The solver's ranges do not go so far.
const MAX_STRIDE: i64 = 1 << 32;
/// A smaller constant is a count or a sentinel. No object lies in the first page.
const LOWEST_ADDRESS: u128 = 4096;

/// A variable's targets, moved by an offset. Constant arithmetic so needs no variable of its own.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub variable: Variable,
    pub offset: Span,
}

impl From<Variable> for Pointer {
    fn from(variable: Variable) -> Self {
        Self { variable, offset: Span::at(0) }
    }
}

impl Pointer {
    pub fn plus(self, offset: Span) -> Self {
        Self { offset: self.offset.plus(offset), ..self }
    }
}

/// When an effect happens.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// The instruction that causes it.
    pub inst: Inst,
    /// It may happen after the call of this function has returned, in a resume or a destroy.
    pub is_later: bool,
    /// It may happen while the function is at some other instruction: it is a callee's resumed code, or exposed code.
    pub is_async: bool,
}

/// An effect that moves no pointer, and so is looked at only once the constraints are solved.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    Write(Span),
    /// A resume or destroy that returns to the code that asked for it, unlike a transfer.
    Resume,
    Destroy,
}

pub(super) struct Constraints {
    pub solver: Solver,
    /// A variable whose one target is the world.
    pub world: Variable,
    pub values: SecondaryMap<Value, Option<Pointer>>,
    pub slots: SecondaryMap<Slot, Option<Node>>,
    pub own_frame: Option<Node>,
    pub params: Vec<Node>,
    pub results: Vec<Variable>,
    pub effects: Vec<(Pointer, Effect, Timing)>,
    /// Whoever can reach the first can cause the second to be used, without being able to read a pointer to it.
    pub holds: Vec<(Variable, Variable)>,
    /// The objects that each call makes, by their node in the callee. An allocation has none there.
    pub made: FxHashMap<(Inst, Option<Node>), Node>,
    /// The calls that were replaced by their callee's summary.
    pub summarized: Vec<Inst>,
}

pub(super) struct Builder<'a> {
    module: &'a Module,
    facts: &'a Facts<'a>,
    pub body: &'a Body,
    pub constraints: Constraints,
    /// The integers that go into arithmetic.
    is_number: SecondaryMap<Value, bool>,
    slot_variables: SecondaryMap<Slot, Option<Variable>>,
    /// Of the instruction that is being read.
    pub timing: Timing,
}

/// Once it has taken `max_steps`, further calls count as unknown code.
pub(super) fn build(
    module: &Module,
    facts: &Facts,
    summaries: &Summaries,
    max_steps: usize,
) -> Constraints {
    let body = facts.body;
    let mut builder = Builder::new(module, facts);
    builder.enter();
    for (point, inst) in points(body, &facts.cfg) {
        let is_later = facts.is_resumed(point);
        builder.timing = Timing { inst, is_later, is_async: facts.shape.is_exposed(point) };
        match summaries.of_call(module, body, inst) {
            Some(summary) if builder.constraints.solver.steps < max_steps => {
                builder.instantiate(summary);
            }
            _ => builder.instruction(point, inst),
        }
        for edge in &body[inst].edges {
            for (&value, &param) in edge.args.iter().zip(&body[edge.block].params) {
                let pointer = builder.pointer(value);
                builder.assign(param, pointer);
            }
        }
    }
    builder.constraints
}

fn can_hold_pointer(ty: Type) -> bool {
    matches!(ty, Type::Ptr | Type::I64)
}

impl<'a> Builder<'a> {
    fn new(module: &'a Module, facts: &'a Facts<'a>) -> Self {
        let body = facts.body;
        let mut is_number = SecondaryMap::new();
        for inst in body.live_insts() {
            let operands = match body[inst].op {
                Op::Cast(CastOp::IntToPtr) => &[][..],
                Op::Binary(_) | Op::Cast(_) | Op::PtrAdd => &body[inst].args,
                _ => &[],
            };
            for &value in operands.iter().filter(|&&value| body.ty(value) == Type::I64) {
                is_number[value] = true;
            }
        }
        let mut solver = Solver::new();
        let constraints = Constraints {
            world: solver.variable_for(Target::WORLD),
            solver,
            values: SecondaryMap::new(),
            slots: SecondaryMap::new(),
            own_frame: None,
            params: Vec::new(),
            results: Vec::new(),
            effects: Vec::new(),
            holds: Vec::new(),
            made: FxHashMap::default(),
            summarized: Vec::new(),
        };
        let timing = Timing { inst: body[body.entry()].insts[0], is_later: false, is_async: false };
        let slot_variables = SecondaryMap::new();
        Self { module, facts, body, constraints, is_number, slot_variables, timing }
    }

    /// Makes the nodes for the parameters, the slots and the function's own frame.
    fn enter(&mut self) {
        let (body, facts) = (self.body, self.facts);
        for (position, &param) in body[body.entry()].params.iter().enumerate() {
            let (node, variable) = self.object(Kind::Param(position));
            self.constraints.params.push(node);
            self.assign(param, Some(variable.into()));
        }
        let function = self.module.function(facts.symbol);
        for _ in function.iter().flat_map(|function| &function.signature.results) {
            let result = self.constraints.solver.variable();
            self.constraints.solver.rule(result, Rule::Reveal);
            self.constraints.results.push(result);
        }
        for slot in body.slots.keys() {
            let (node, variable) = self.object(Kind::Data);
            (self.constraints.slots[slot], self.slot_variables[slot]) =
                (Some(node), Some(variable));
        }
        if facts.is_coroutine {
            let transfers =
                facts.shape.suspends.iter().any(|suspend| facts.transfers(suspend.block));
            let solver = &mut self.constraints.solver;
            let frame = solver.node(Kind::Frame { transfers });
            solver.reveal(frame);
            self.constraints.own_frame = Some(frame);
            if facts.has_aliased_frame() {
                solver.escape(frame);
                let promise =
                    facts.shape.promise(body).and_then(|slot| self.constraints.slots[slot]);
                solver.escape(promise.unwrap_or(frame));
            }
        }
    }

    pub fn object(&mut self, kind: Kind) -> (Node, Variable) {
        let node = self.constraints.solver.node(kind);
        (node, self.constraints.solver.variable_for(Target::start_of(node)))
    }

    fn world(&self) -> Option<Pointer> {
        Some(self.constraints.world.into())
    }

    /// None for a value that points to no object.
    pub fn pointer(&mut self, value: Value) -> Option<Pointer> {
        let ty = self.body.ty(value);
        match self.body.as_const(value) {
            Some(Const::Slot(slot, offset)) => {
                Some(Pointer { variable: self.slot_variables[slot]?, offset: Span::at(offset) })
            }
            Some(Const::Symbol(symbol, _)) if !library::is_inert(self.module, symbol) => {
                self.world()
            }
            Some(Const::Bits(LOWEST_ADDRESS..)) => self.world(),
            Some(_) => None,
            None if !can_hold_pointer(ty) || self.is_number[value] => self.world(),
            None => {
                let solver = &mut self.constraints.solver;
                Some(
                    *self.constraints.values[value].get_or_insert_with(|| solver.variable().into()),
                )
            }
        }
    }

    /// Makes the value point at least where `pointer` does.
    pub fn assign(&mut self, value: Value, pointer: Option<Pointer>) {
        if can_hold_pointer(self.body.ty(value))
            && let (Some(from), Some(to)) = (pointer, self.pointer(value))
        {
            match to.variable == self.constraints.world {
                true => self.escape(Some(from)),
                false => self.copy(from, to.variable),
            }
        }
    }

    /// Like `assign`, for a value that has no other source. Definitions are read before their uses.
    fn define(&mut self, value: Value, pointer: Option<Pointer>) {
        match pointer {
            Some(_) if !self.is_number[value] => self.constraints.values[value] = pointer,
            _ => self.assign(value, pointer),
        }
    }

    pub fn copy(&mut self, from: Pointer, to: Variable) {
        self.constraints.solver.rule(from.variable, Rule::Copy { to, offset: from.offset });
    }

    pub fn escape(&mut self, pointer: Option<Pointer>) {
        self.rule(pointer, Span::ANY, |_| Rule::Escape);
    }

    /// Adds a rule for bytes that count from the pointer.
    pub fn rule(&mut self, pointer: Option<Pointer>, bytes: Span, rule: impl FnOnce(Span) -> Rule) {
        if let Some(Pointer { variable, offset }) = pointer {
            self.constraints.solver.rule(variable, rule(offset.plus(bytes)));
        }
    }

    fn effect(&mut self, pointer: Option<Pointer>, effect: Effect) {
        self.constraints.effects.extend(pointer.map(|pointer| (pointer, effect, self.timing)));
    }

    pub fn store(&mut self, address: Option<Pointer>, bytes: Span, value: Option<Pointer>) {
        let Some(value) = value else { return };
        if value.variable == self.constraints.world {
            return self.rule(address, bytes, Rule::Clobber);
        }
        let mut from = value.variable;
        if value.offset != Span::at(0) {
            from = self.constraints.solver.variable();
            self.copy(value, from);
        }
        self.rule(address, bytes, |bytes| Rule::Store { from, bytes });
    }

    fn load(&mut self, address: Option<Pointer>, bytes: Span, result: Value) {
        match self.pointer(result).filter(|to| to.variable != self.constraints.world) {
            Some(to) => self.rule(address, bytes, |bytes| Rule::Load { to: to.variable, bytes }),
            None => self.rule(address, bytes, Rule::Leak),
        }
    }

    fn write(&mut self, address: Option<Pointer>, bytes: Span, value: Value) {
        // It may overwrite a part of a pointer, which then points elsewhere.
        if self.body.ty(value).bytes() < WORD {
            self.rule(address, bytes, Rule::Leak);
        }
        let value = self.pointer(value);
        self.store(address, bytes, value);
        self.effect(address, Effect::Write(bytes));
    }

    /// `size` is none if it is not a constant.
    pub fn copy_bytes(&mut self, to: Option<Pointer>, from: Option<Pointer>, size: Option<u64>) {
        let pieces: Vec<Span> = match size {
            Some(size @ ..=MAX_COPIED_BY_WORD) => {
                let word = |start: u64| Span::at(start as i64).bytes(WORD.min(size - start));
                (0..size).step_by(WORD as usize).map(word).collect()
            }
            _ => vec![bytes_of(size)],
        };
        for bytes in pieces {
            let moved = self.constraints.solver.variable();
            self.rule(from, bytes, |bytes| Rule::Load { to: moved, bytes });
            self.store(to, bytes, Some(moved.into()));
        }
    }

    fn instruction(&mut self, point: Point, inst: Inst) {
        let (body, data) = (self.body, &self.body[inst]);
        let args: smallvec::SmallVec<[Option<Pointer>; 3]> =
            data.args.iter().map(|&value| self.pointer(value)).collect();
        let bytes = |position| touched_bytes(self.module, body, inst, position);
        match data.op {
            Op::Load(access) if !access.volatile => self.load(args[0], bytes(0), data.results[0]),
            Op::Store(access) if !access.volatile => self.write(args[1], bytes(1), data.args[0]),
            Op::AtomicRmw(RmwOp::Xchg, _) | Op::CmpXchg(_) => {
                let bytes = bytes(0);
                self.load(args[0], bytes, data.results[0]);
                self.write(args[0], bytes, data.args[data.args.len() - 1]);
            }
            Op::PtrAdd => {
                // An offset from null, or from a constant, may be a whole address.
                let is_absolute = args[0].is_none() && body.as_bits(data.args[0]).is_some();
                let base = if is_absolute { self.world() } else { args[0] };
                let by = Some(Span::of(body, data.args[1]))
                    .filter(|by| by.low.max(-by.high) <= MAX_STRIDE);
                let moved = base.map(|base| base.plus(by.unwrap_or(Span::ANY)));
                self.define(data.results[0], moved);
            }
            Op::Cast(CastOp::PtrToInt) if self.facts.keeps_only_low_bits(data.results[0]) => {
                self.define(data.results[0], self.world());
            }
            Op::Cast(CastOp::IntToPtr) if args[0].is_none() => {
                self.define(data.results[0], self.world());
            }
            Op::Cast(CastOp::PtrToInt | CastOp::IntToPtr)
            | Op::Annotate(..)
            | Op::Intrinsic(Intrinsic::Freeze | Intrinsic::CoroFrame)
                if can_hold_pointer(body.ty(data.results[0])) =>
            {
                self.define(data.results[0], args[0]);
            }
            Op::Select => {
                self.assign(data.results[0], args[1]);
                self.assign(data.results[0], args[2]);
            }
            Op::Return => {
                for (position, pointer) in args.iter().enumerate() {
                    if let Some(pointer) = *pointer {
                        self.copy(pointer, self.constraints.results[position]);
                    }
                }
            }
            Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset) => {
                let size = body.as_bits(data.args[2]).map(|size| size as u64);
                match data.is(Intrinsic::Memset) {
                    true => self.store(args[0], bytes_of(size), args[1]),
                    false => self.copy_bytes(args[0], args[1], size),
                }
                self.effect(args[0], Effect::Write(bytes_of(size)));
            }
            Op::Intrinsic(Intrinsic::CoroBegin) => {
                let frame = Target::start_of(self.constraints.own_frame.unwrap_or(Node::WORLD));
                let handle = self.constraints.solver.variable_for(frame);
                self.define(data.results[0], Some(handle.into()));
                // `coro.free` gives this memory back.
                self.escape(args[1]);
            }
            Op::Intrinsic(Intrinsic::CoroFree) => self.define(data.results[0], self.world()),
            Op::Intrinsic(intrinsic @ (Intrinsic::CoroResume | Intrinsic::CoroDestroy)) => {
                self.rule(args[0], Span::at(0), Rule::Resume);
                let is_resume = intrinsic == Intrinsic::CoroResume;
                self.effect(args[0], if is_resume { Effect::Resume } else { Effect::Destroy });
            }
            Op::Suspend { .. } => {
                self.rule(args[1], Span::at(0), Rule::Resume);
                // In the ramp a transfer is a call, which returns into whoever made the coroutine.
                if self.facts.is_in_ramp(point.block) {
                    self.timing.is_async = false;
                    self.effect(args[1], Effect::Resume);
                }
            }
            Op::Call(_) if let Some(role) = self.heap_role(inst) => {
                if let (HeapRole::Allocates { .. }, &[result]) = (role, &data.results[..]) {
                    let (node, variable) = self.object(Kind::Data);
                    self.constraints.made.insert((inst, None), node);
                    self.define(result, Some(variable.into()));
                }
            }
            Op::Intrinsic(Intrinsic::CoroId | Intrinsic::CoroDead | Intrinsic::CoroNoop)
            | Op::ICmp(_)
            | Op::Switch(_) => {}
            _ if is_lifetime_marker(data) => {}
            _ => self.unknown(inst, &args),
        }
    }

    fn heap_role(&self, call: Inst) -> Option<HeapRole> {
        library::heap_role(self.module, self.body.direct_callee(call)?)
    }

    /// An instruction of which only the attributes are known.
    fn unknown(&mut self, inst: Inst, args: &[Option<Pointer>]) {
        let (module, body) = (self.module, self.body);
        for (position, &pointer) in args.iter().enumerate() {
            if pointer.is_none_or(|pointer| pointer.variable == self.constraints.world) {
                continue;
            }
            let usage = pointer_use(module, body, inst, position);
            if usage.captures || usage.forwards || body.ty(body[inst].args[position]) != Type::Ptr {
                self.escape(pointer);
                continue;
            }
            let bytes = touched_bytes(module, body, inst, position);
            if usage.reads || usage.writes {
                self.rule(pointer, bytes, Rule::Leak);
            }
            if usage.writes {
                self.rule(pointer, bytes, Rule::Clobber);
                self.effect(pointer, Effect::Write(bytes));
            }
            // A `nocapture` callee may still resume or destroy a handle.
            if usage.writes && !module.effects(body, inst).contains(Effects::NO_CALLBACK) {
                self.effect(pointer, Effect::Resume);
                self.effect(pointer, Effect::Destroy);
            }
        }
        for &result in &body[inst].results {
            self.define(result, self.world());
        }
    }
}

/// The bytes from a pointer on.
fn bytes_of(size: Option<u64>) -> Span {
    size.map_or(Span { low: 0, ..Span::ANY }, |size| Span::at(0).bytes(size))
}
