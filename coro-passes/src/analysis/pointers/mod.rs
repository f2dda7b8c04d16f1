//! The local pointer analysis: what the pointers of one function point into, and which addresses escape.
//!
//! SROA, alias analysis, slot liveness and the inference of parameter attributes all ask it.
//!
//! **Algorithm.** An inclusion-based points-to analysis in Andersen's style, field-sensitive and flow-insensitive.
//! One scan turns each use of a pointer into a constraint, and a worklist applies each constraint once to each
//! target of that pointer. Addresses are followed through memory, as long as that memory is a slot which does not
//! escape. A generator's frame points into itself, and the frames of a pipeline point to one another, so if every
//! stored address escaped, all of them would stay in memory.
//!
//! ```text
//! store $a, $b         ; the cell at offset 0 of $b may hold $a
//! %p = load ptr $b     ; so %p points to $a, and nowhere else
//! store i64 1, %p      ; neither slot has escaped
//! call @f($b)          ; $b escapes, $a with it, and %p may now point anywhere
//! ```
//!
//! **State.** A set of [`Target`]s for each pointer value, and for each *cell*: eight bytes of a slot that are loaded
//! or stored as a pointer at a constant offset. For each slot and parameter, whether it escapes.
//!
//! **Invariant.** Whenever a value or cell points into a slot, either its set has that slot with a span that contains
//! the offset, or the slot escapes and the set has [`Target::Unknown`] or a parameter. Nothing but these values and
//! cells holds the address of a slot that does not escape. The same goes for the parameters that are followed.
//!
//! **Soundness.** An address is copied only by an instruction or along an edge. Each such copy is either a constraint,
//! which adds the source's targets to the destination's, or makes the source's targets escape. A cell can also be
//! reached by an access that is no load or store of that very pointer, such as a `memcpy`, a wider integer or a callee.
//! If that access reads, what the cell holds escapes; if it writes, the cell may hold anything. Control flow is
//! ignored, so the result holds at every point of the function. The one exception is a resume that is reached only if its
//! handle is not a certain slot's address: it does not let that address escape.
//!
//! **Bound.** A set holds at most [`MAX_TARGETS`] known targets, and any further one escapes. Each use of a pointer
//! therefore costs a constant number of steps.

mod solver;

use coro_ir::cfg::Cfg;
use coro_ir::{
    Body, Effects, Inst, InstData, Intrinsic, Module, Op, SecondaryMap, Slot, Type, Value, ValueDef,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use self::solver::Solver;
use super::coroutine::Shape;
use super::guards::Guards;
use super::span::Span;
use super::spills::Spills;

/// Bounds how often a constraint is applied.
const MAX_TARGETS: usize = 8;

/// Something that a pointer may point into. Undef has no target, since nothing is reached through it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    /// A slot, at one of these offsets.
    Slot(Slot, Span),
    /// Whatever the function's parameter at this position points into.
    Param(usize),
    /// Any memory but the slots that do not escape.
    Unknown,
    /// Null, or an offset from it. Nothing is reached through it, but an access may be meant to trap there.
    Null,
}

/// The index of a value's or cell's set of targets.
type Node = u32;

#[derive(Clone, Default)]
struct SlotFacts {
    escapes: bool,
    /// The address is selected, passed along an edge or stored.
    is_copied: bool,
    /// The bytes that something other than a plain load or store at a constant address may touch.
    indirect_bytes: Vec<Span>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ParamFacts {
    pub escapes: bool,
    /// The function may write through it. This says nothing of a parameter that escapes.
    pub is_written: bool,
}

#[derive(Default)]
pub(crate) struct Pointers {
    /// A pointer that is no constant and has no node has the one target [`Target::Unknown`].
    nodes: SecondaryMap<Value, Option<Node>>,
    targets: Vec<SmallVec<[Target; 2]>>,
    /// The slot from whose constant address a value is derived by arithmetic alone.
    bases: SecondaryMap<Value, Option<Slot>>,
    slots: SecondaryMap<Slot, SlotFacts>,
    params: Vec<ParamFacts>,
    /// For each resume and its lookup, the slots that earlier tests have shown its handle not to be.
    guards: FxHashMap<Inst, Guards>,
}

impl Pointers {
    /// Follows the addresses of the slots. A slot of the frame that exposed code touches counts as escaped, because no
    /// edge shows when that code runs.
    pub fn of_slots(
        module: &Module,
        body: &Body,
        cfg: &Cfg,
        shape: &Shape,
        spills: &Spills,
    ) -> Self {
        if body.slots.is_empty() {
            return Self::default();
        }
        Solver::new(module, body, spills).solve(cfg, shape)
    }

    /// The same as if a resume did nothing with a frame that fills a slot. That is false, so the result is only a guess.
    pub fn ignoring_resumes(
        module: &Module,
        body: &Body,
        cfg: &Cfg,
        shape: &Shape,
        spills: &Spills,
    ) -> Self {
        Solver::new(module, body, spills).ignoring_resumes().solve(cfg, shape)
    }

    /// Follows the pointer parameters of a plain function, and gives the facts of each parameter.
    pub fn of_params(module: &Module, body: &Body, cfg: &Cfg) -> Vec<ParamFacts> {
        let spills = Spills::default();
        Solver::new(module, body, &spills).with_params().solve(cfg, &Shape::default()).params
    }

    /// Whether a callee, another thread or a pointer of unknown origin may reach the slot.
    pub fn escapes(&self, slot: Slot) -> bool {
        self.slots[slot].escapes
    }

    /// Whether every pointer into the slot has it as its [`Self::base`], so that each use names the slot for certain.
    pub fn is_direct(&self, slot: Slot) -> bool {
        !self.slots[slot].escapes && !self.slots[slot].is_copied
    }

    /// The slot that a pointer is an address in, or is derived from by arithmetic alone.
    pub fn base(&self, body: &Body, pointer: Value) -> Option<Slot> {
        body.as_slot(pointer).map(|(slot, _)| slot).or(self.bases[pointer])
    }

    /// Whether anything but a plain load or store at a constant address may touch some of these bytes.
    pub fn is_touched_indirectly(&self, slot: Slot, bytes: Span) -> bool {
        let facts = &self.slots[slot];
        facts.escapes || facts.indirect_bytes.iter().any(|span| span.overlaps(bytes))
    }

    /// Whether the analysis has followed the slot's own address to this pointer.
    pub fn may_be_start_of(&self, body: &Body, pointer: Value, slot: Slot) -> bool {
        let start = Target::Slot(slot, Span::at(0));
        body.as_slot(pointer) == Some((slot, 0))
            || self.nodes[pointer].is_some_and(|node| self.targets[node as usize].contains(&start))
    }

    /// Whether tests keep the frame in this slot from a resume or its lookup.
    pub fn is_guarded(&self, inst: Inst, slot: Slot) -> bool {
        self.guards.get(&inst).is_some_and(|guards| guards.contains(&slot))
    }

    /// The one slot and offset that a pointer which is no constant can be dereferenced at. Null counts as another
    /// place if the access `may_trap`, and is otherwise undefined behaviour.
    pub fn only_target(&self, pointer: Value, may_trap: bool) -> Option<(Slot, i64)> {
        let all = &self.targets[self.nodes[pointer]? as usize];
        let mut targets = all.iter().filter(|&&target| may_trap || target != Target::Null);
        match (targets.next()?, targets.next()) {
            (&Target::Slot(slot, offsets), None) => Some((slot, offsets.exact()?)),
            _ => None,
        }
    }
}

/// How the result of an instruction is derived from its first operand, when both point into the same object.
#[derive(Clone, Copy)]
pub(crate) enum Derivation {
    /// It is the same address.
    Same,
    /// It lies this many bytes further on.
    Plus(Value),
    /// It is somewhere in the object. An `annotate` counts as this, so that no use bypasses its tag.
    Within,
}

impl Derivation {
    pub fn of(body: &Body, data: &InstData) -> Option<Self> {
        match data.op {
            Op::PtrAdd => Some(Self::Plus(data.args[1])),
            Op::Intrinsic(Intrinsic::CoroFrame) => Some(Self::Same),
            Op::Annotate(..)
            | Op::Intrinsic(
                Intrinsic::CoroPromise | Intrinsic::CoroFromPromise | Intrinsic::Freeze,
            ) if body.ty(data.args[0]) == Type::Ptr => Some(Self::Within),
            _ => None,
        }
    }
}

/// The slots from whose addresses these values may be computed without going through memory, in order.
///
/// This walks the derivations backwards from the values. Split asks it where a slot has to lie, and there "the address
/// escapes" is no answer, so it has no limit on targets and goes on through integers. It visits each value once.
pub(crate) fn slots_behind(body: &Body, values: impl Iterator<Item = Value>) -> Vec<Slot> {
    let mut worklist: Vec<Value> = values.collect();
    let mut found = Vec::new();
    if worklist.is_empty() || body.slots.is_empty() {
        return found;
    }
    let cfg = std::cell::LazyCell::new(|| Cfg::new(body));
    let mut seen = FxHashSet::default();
    let mut positions = FxHashMap::<Value, usize>::default();
    while let Some(value) = worklist.pop() {
        if !seen.insert(value) {
            continue;
        }
        match body.values[value].def {
            ValueDef::Const(_) => found.extend(body.as_slot(value).map(|(slot, _)| slot)),
            ValueDef::Alias(next) => worklist.push(next),
            ValueDef::Param(block) => {
                if !positions.contains_key(&value) {
                    positions.extend(body[block].params.iter().copied().zip(0..));
                }
                if let Some(&position) = positions.get(&value) {
                    let edges = cfg.incoming(block).iter();
                    worklist.extend(edges.map(|&edge| body.edge(edge).args[position]));
                }
            }
            ValueDef::Result(inst) if may_carry_address(body, &body[inst]) => {
                worklist.extend(&body[inst].args)
            }
            ValueDef::Result(_) => {}
        }
    }
    found.sort_unstable();
    found.dedup();
    found
}

/// Whether an address among the operands may be part of the result, as a pointer or as an integer.
fn may_carry_address(body: &Body, data: &InstData) -> bool {
    match data.op {
        Op::Select | Op::Cast(_) | Op::Binary(_) | Op::Annotate(..) => true,
        Op::Intrinsic(intrinsic) => intrinsic.info().effects.contains(Effects::PURE),
        _ => Derivation::of(body, data).is_some(),
    }
}
