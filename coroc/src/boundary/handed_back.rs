//! Finds the calls to other files that hand back a handle which this module goes on to destroy.
//!
//! It is a backward, flow-insensitive slice from the operand of each `coro.destroy`, over the whole module. A fact says
//! that a value is such a handle, or that the memory at a constant offset from a base holds one:
//!
//! ```text
//! call @work($task)    ; 3. `$task` is this call's result in memory, and `@work` has no body: found
//! %h = load $task      ; 2. so `$task` holds a handle
//! coro.destroy %h      ; 1. `%h` is a handle
//! ```
//!
//! Destroying is the sign of ownership: a scheduler also resumes handles that it gets from elsewhere, but makes none.
//! Pointers that are loaded from memory are not followed, so a call can be missed. No proof rests on this.

use std::collections::{HashMap, HashSet};

use coro_ir::{Abi, Block, Body, Inst, Intrinsic, Module, Op, Slot, Symbol, Value, ValueDef};

/// Offsets beyond this are not followed, or a recursion that steps through an array would make facts without end.
const LARGEST_OFFSET: i64 = 4096;
/// The longest chain of additions that an address is followed through. Unreachable code may hold a cycle of them.
const MOST_ADDITIONS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base {
    Slot(Slot),
    Value(Value),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fact {
    IsHandle(Value),
    HoldsHandle(Base, i64),
}

/// Each call, with the function that it is in.
pub(super) fn calls(ir: &Module) -> HashSet<(Symbol, Inst)> {
    let mut slice = Slice::default();
    for (function, body) in ir.bodies() {
        for inst in body.live_insts() {
            slice.index(function, body, inst);
        }
    }
    while let Some((function, fact)) = slice.worklist.pop() {
        let Some(body) = ir.body(function).filter(|_| slice.seen.insert((function, fact))) else {
            continue;
        };
        match fact {
            Fact::IsHandle(value) => slice.follow_value(ir, function, body, value),
            Fact::HoldsHandle(base, offset) if (0..=LARGEST_OFFSET).contains(&offset) => {
                slice.follow_memory(ir, function, body, base, offset);
            }
            Fact::HoldsHandle(..) => {}
        }
    }
    slice.found
}

#[derive(Default)]
struct Slice {
    callers: HashMap<Symbol, Vec<(Symbol, Inst)>>,
    /// The terminators that lead to each block.
    jumps: HashMap<(Symbol, Block), Vec<Inst>>,
    /// The instructions that may write to each base, with the offset at which they start.
    writers: HashMap<(Symbol, Base), Vec<(Inst, i64)>>,
    worklist: Vec<(Symbol, Fact)>,
    seen: HashSet<(Symbol, Fact)>,
    found: HashSet<(Symbol, Inst)>,
}

impl Slice {
    fn index(&mut self, function: Symbol, body: &Body, inst: Inst) {
        let data = &body[inst];
        for edge in data.edges.iter().filter(|edge| !edge.args.is_empty()) {
            self.jumps.entry((function, edge.block)).or_default().push(inst);
        }
        let written = match &data.op {
            Op::Intrinsic(Intrinsic::CoroDestroy) => {
                self.worklist.push((function, Fact::IsHandle(data.args[0])));
                None
            }
            Op::Store(_) => Some(data.args[1]),
            Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::Memmove) => Some(data.args[0]),
            Op::Call(call) => {
                if let Some(callee) = body.direct_callee(inst) {
                    self.callers.entry(callee).or_default().push((function, inst));
                }
                let first = call.signature.params.first();
                first.filter(|param| param.abi == Abi::StructReturn).map(|_| data.args[1])
            }
            _ => None,
        };
        if let Some((base, offset)) = written.map(|pointer| address(body, pointer)) {
            self.writers.entry((function, base)).or_default().push((inst, offset));
        }
    }

    fn follow_value(&mut self, ir: &Module, function: Symbol, body: &Body, value: Value) {
        let is_handle = |&value: &Value| (function, Fact::IsHandle(value));
        let inst = match body.values[value].def {
            ValueDef::Result(inst) => inst,
            ValueDef::Param(_) => {
                return self.follow_param(ir, function, body, value, |_, arg| Fact::IsHandle(arg));
            }
            _ => return,
        };
        let data = &body[inst];
        match data.op {
            Op::Load(_) => self.worklist.push((function, holds_handle(body, data.args[0], 0))),
            Op::Cast(_) | Op::Annotate(..) => self.worklist.extend(data.args.iter().map(is_handle)),
            Op::Select => self.worklist.extend(data.args[1..].iter().map(is_handle)),
            Op::Call(_) => {
                let Some((callee, inside)) = self.enter(ir, function, body, inst) else { return };
                let position = data.results.iter().position(|&result| result == value);
                for exit in inside.live_blocks().map(|block| &inside[inside.terminator(block)]) {
                    let returned = position.filter(|_| exit.op == Op::Return);
                    if let Some(&result) = returned.and_then(|position| exit.args.get(position)) {
                        self.worklist.push((callee, Fact::IsHandle(result)));
                    }
                }
            }
            _ => {}
        }
    }

    fn follow_memory(
        &mut self,
        ir: &Module,
        function: Symbol,
        body: &Body,
        base: Base,
        offset: i64,
    ) {
        if let Base::Value(pointer) = base {
            self.follow_param(ir, function, body, pointer, |at, arg| holds_handle(at, arg, offset));
        }
        for (inst, start) in self.writers.get(&(function, base)).cloned().unwrap_or_default() {
            let Some(inner) = offset.checked_sub(start).filter(|&it| it >= 0) else { continue };
            let data = &body[inst];
            match data.op {
                Op::Store(_) if inner == 0 => {
                    self.worklist.push((function, Fact::IsHandle(data.args[0])));
                }
                Op::Intrinsic(_)
                    if body.as_bits(data.args[2]).is_some_and(|size| size > inner as u128) =>
                {
                    self.worklist.push((function, holds_handle(body, data.args[1], inner)));
                }
                Op::Call(_) => {
                    if let Some((callee, inside)) = self.enter(ir, function, body, inst)
                        && let Some(&result) = inside[inside.entry()].params.first()
                    {
                        self.worklist.push((callee, holds_handle(inside, result, inner)));
                    }
                }
                _ => {}
            }
        }
    }

    /// If the value is a parameter of a block or of the function, adds a fact about each argument that is passed for it.
    fn follow_param(
        &mut self,
        ir: &Module,
        function: Symbol,
        body: &Body,
        value: Value,
        fact: impl Fn(&Body, Value) -> Fact,
    ) {
        let ValueDef::Param(block) = body.values[value].def else { return };
        let Some(position) = body[block].params.iter().position(|&it| it == value) else { return };
        for &jump in self.jumps.get(&(function, block)).into_iter().flatten() {
            for edge in body[jump].edges.iter().filter(|edge| edge.block == block) {
                self.worklist.extend(edge.args.get(position).map(|&it| (function, fact(body, it))));
            }
        }
        let calls = self.callers.get(&function).filter(|_| block == body.entry());
        for &(caller, call) in calls.into_iter().flatten() {
            // A call's first operand is its callee.
            if let Some(outer) = ir.body(caller)
                && let Some(&arg) = outer[call].args.get(position + 1)
            {
                self.worklist.push((caller, fact(outer, arg)));
            }
        }
    }

    /// The callee of a call that hands back a handle. If it has no body, the call is what we look for.
    fn enter<'a>(
        &mut self,
        ir: &'a Module,
        function: Symbol,
        body: &Body,
        call: Inst,
    ) -> Option<(Symbol, &'a Body)> {
        let callee = body.direct_callee(call)?;
        if ir.body(callee).is_none() {
            self.found.insert((function, call));
        }
        Some((callee, ir.body(callee)?))
    }
}

fn holds_handle(body: &Body, pointer: Value, offset: i64) -> Fact {
    let (base, start) = address(body, pointer);
    Fact::HoldsHandle(base, start.wrapping_add(offset))
}

fn address(body: &Body, mut pointer: Value) -> (Base, i64) {
    let mut offset = 0i64;
    for _ in 0..MOST_ADDITIONS {
        let addition = body.defining_inst(pointer).filter(|data| data.op == Op::PtrAdd);
        let Some(data) = addition else { break };
        let Some(step) = body.as_bits(data.args[1]) else { break };
        (pointer, offset) = (data.args[0], offset.wrapping_add(step as i64));
    }
    match body.as_slot(pointer) {
        Some((slot, start)) => (Base::Slot(slot), start.wrapping_add(offset)),
        None => (Base::Value(pointer), offset),
    }
}
