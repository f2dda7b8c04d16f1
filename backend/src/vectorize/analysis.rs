//! Decides whether a loop can be vectorised, and says how each of its values changes from one iteration to the next.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Type, Value, types};
use rustc_hash::{FxHashMap, FxHashSet};

use super::VECTOR_BYTES;
use crate::insts::{Access, PLAIN, as_access, as_iconst, is_pure};

/// Bounds the code that is added for one loop.
const MAX_INSTS: usize = 96;
/// Each store is checked against every other access at run time, so this bounds those checks.
const MAX_ACCESSES: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evolution {
    /// It changes by this stride in each iteration, wrapping in its type. An invariant has the stride zero.
    Affine(i64),
    /// It has to be computed for each lane.
    Varying,
}
use Evolution::{Affine, Varying};

const INVARIANT: Evolution = Affine(0);

/// The loop goes on while `counter` and `limit` compare as `cond` says: not equal, or less.
pub(super) struct Exit {
    pub cond: IntCC,
    pub counter: Value,
    pub limit: Value,
    /// A power of two.
    pub stride: i64,
}

pub(super) struct Param {
    pub value: Value,
    /// What it is in the next iteration.
    pub next: Value,
    /// The operation, if it is a reduction. Otherwise it is affine.
    pub reduction: Option<Opcode>,
}

pub(super) struct Plan {
    pub block: Block,
    pub params: Vec<Param>,
    /// Without the branch and its comparison.
    pub insts: Vec<Inst>,
    pub exit: Exit,
    /// The size of every varying value.
    pub lane_bytes: i64,
    evolutions: FxHashMap<Value, Evolution>,
}

impl Plan {
    pub fn evolution(&self, value: Value) -> Evolution {
        self.evolutions.get(&value).copied().unwrap_or(INVARIANT)
    }
}

pub(super) fn plan(function: &Function, block: Block) -> Option<Plan> {
    let dfg = &function.dfg;
    let branch = function.layout.last_inst(block)?;
    let InstructionData::Brif { arg: test, blocks: edges, .. } = dfg.insts[branch] else {
        return None;
    };
    let goes_back = edges.map(|edge| edge.block(&dfg.value_lists) == block);
    if goes_back[0] == goes_back[1] || function.layout.is_cold(block) {
        return None;
    }
    let compare = dfg.value_def(test).inst()?;
    let InstructionData::IntCompare { cond, args: [a, b], .. } = dfg.insts[compare] else {
        return None;
    };
    let insts: Vec<Inst> = function
        .layout
        .block_insts(block)
        .filter(|&inst| inst != branch && inst != compare)
        .collect();
    let uses = || insts.iter().flat_map(|&inst| dfg.inst_args(inst)).copied();
    if insts.len() > MAX_INSTS || uses().any(|value| value == test) {
        return None;
    }
    let passed = edges[usize::from(goes_back[1])].args(&dfg.value_lists);
    let nexts: Vec<Value> = passed.map(|arg| arg.as_value()).collect::<Option<_>>()?;
    if nexts.contains(&test) {
        return None;
    }

    let mut classifier = Classifier { function, evolutions: FxHashMap::default() };
    let own = dfg.block_params(block);
    classifier.classify_all(own, &nexts, &insts);
    let mut params = Vec::new();
    for (&value, &next) in own.iter().zip(&nexts) {
        let reduction = match classifier.of(value) {
            own if own != classifier.of(next) => return None,
            Affine(_) => None,
            Varying => {
                // The lanes hold partial results, so nothing else in the loop may see them.
                let count =
                    |wanted| uses().chain(nexts.iter().copied()).filter(|&it| it == wanted).count();
                let step = dfg.value_def(next).inst().filter(|it| insts.contains(it))?;
                let opcode = dfg.insts[step].opcode();
                let is_associative = is_word(dfg.value_type(value))
                    && matches!(opcode, Opcode::Iadd | Opcode::Band | Opcode::Bor | Opcode::Bxor);
                let is_private =
                    count(value) == 1 && count(next) == 1 && dfg.inst_args(step).contains(&value);
                Some((is_associative && is_private).then_some(opcode)?)
            }
        };
        params.push(Param { value, next, reduction });
    }
    let exit = classifier.exit(if goes_back[0] { cond } else { cond.complement() }, a, b)?;
    let lane_bytes = classifier.lane_bytes(&insts)?;
    Some(Plan { block, params, insts, exit, lane_bytes, evolutions: classifier.evolutions })
}

struct Classifier<'a> {
    function: &'a Function,
    /// A value from outside the loop has no entry.
    evolutions: FxHashMap<Value, Evolution>,
}

impl Classifier<'_> {
    fn of(&self, value: Value) -> Evolution {
        self.evolutions.get(&value).copied().unwrap_or(INVARIANT)
    }

    fn ty(&self, value: Value) -> Type {
        self.function.dfg.value_type(value)
    }

    fn constant(&self, value: Value) -> Option<i64> {
        Some(wrap(as_iconst(self.function, value)?, self.ty(value)))
    }

    /// The counters come first. Any other parameter that is passed an affine value is then guessed to have that stride,
    /// and `emit` checks that it starts accordingly.
    fn classify_all(&mut self, params: &[Value], nexts: &[Value], insts: &[Inst]) {
        let dfg = &self.function.dfg;
        for (&param, &next) in params.iter().zip(nexts) {
            let step = dfg.value_def(next).inst().and_then(|inst| match dfg.insts[inst] {
                InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] } if a == param => {
                    self.constant(b)
                }
                _ => None,
            });
            self.evolutions.insert(param, step.map_or(Varying, Affine));
        }
        self.classify(insts);
        for (&param, &next) in params.iter().zip(nexts) {
            if is_word(self.ty(param)) {
                self.evolutions.insert(param, self.of(next));
            }
        }
        self.classify(insts);
    }

    fn classify(&mut self, insts: &[Inst]) {
        for &inst in insts {
            if let &[result] = self.function.dfg.inst_results(inst) {
                let evolution = self.stride(inst, result).map_or(Varying, Affine);
                self.evolutions.insert(result, evolution);
            }
        }
    }

    /// A load from an invariant address counts as invariant, and an extension as exact. `emit` checks both.
    fn stride(&self, inst: Inst, result: Value) -> Option<i64> {
        let (opcode, args) =
            (self.function.dfg.insts[inst].opcode(), self.function.dfg.inst_args(inst));
        if args.iter().all(|&arg| self.of(arg) == INVARIANT) {
            return Some(0);
        }
        let stride = |position: usize| match self.of(args[position]) {
            Affine(stride) => Some(stride),
            Varying => None,
        };
        let ty = Some(self.ty(result)).filter(|&ty| is_word(ty))?;
        let stride = match opcode {
            Opcode::Iadd => stride(0)?.wrapping_add(stride(1)?),
            Opcode::Isub => stride(0)?.wrapping_sub(stride(1)?),
            Opcode::Imul => stride(0)?.wrapping_mul(self.constant(args[1])?),
            Opcode::Ishl => stride(0)? << (self.constant(args[1])? as u32 % ty.bits()),
            Opcode::Ireduce => stride(0)?,
            Opcode::Sextend | Opcode::Uextend if ty == types::I64 => stride(0)?,
            _ => return None,
        };
        Some(wrap(stride, ty))
    }

    fn exit(&self, cond: IntCC, a: Value, b: Value) -> Option<Exit> {
        let (cond, counter, limit) =
            if self.of(b) == INVARIANT { (cond, a, b) } else { (cond.swap_args(), b, a) };
        let Affine(stride @ 1..) = self.of(counter) else { return None };
        let is_counted =
            matches!(cond, IntCC::NotEqual | IntCC::SignedLessThan | IntCC::UnsignedLessThan)
                && self.of(limit) == INVARIANT
                && stride.count_ones() == 1;
        is_counted.then_some(Exit { cond, counter, limit, stride })
    }

    /// The size of a lane, if each instruction can either run before the loop or has a vector form of that size.
    fn lane_bytes(&self, insts: &[Inst]) -> Option<i64> {
        let dfg = &self.function.dfg;
        let accesses: Vec<Access> =
            insts.iter().filter_map(|&it| as_access(self.function, it)).collect();
        let stepping = accesses.iter().find(|access| self.of(access.address) != INVARIANT)?;
        let bytes = i64::from(self.ty(stepping.value).bytes());
        let is_lane = |value: Value| {
            let ty = self.ty(value);
            (is_word(ty) || ty == types::F32 || ty == types::F64) && i64::from(ty.bytes()) == bytes
        };
        // An invariant load runs before the checks, so its address must not come from one that follows a store.
        let (mut has_stored, mut unchecked) = (false, FxHashSet::default());
        for &inst in insts {
            let (opcode, args) = (dfg.insts[inst].opcode(), dfg.inst_args(inst));
            let is_unchecked = args.iter().any(|arg| unchecked.contains(arg));
            let is_supported = match (as_access(self.function, inst), dfg.inst_results(inst)) {
                (Some(access), _) if access.flags != PLAIN => false,
                (Some(access), _) if !access.is_store && self.of(access.address) == INVARIANT => {
                    unchecked.extend(has_stored.then_some(access.value));
                    !is_unchecked
                }
                (Some(access), _) => {
                    has_stored |= access.is_store;
                    self.of(access.address) == Affine(bytes) && is_lane(access.value)
                }
                (None, &[result]) if self.of(result) == Varying => {
                    is_lane(result) && self.has_vector_form(opcode, args, bytes)
                }
                (None, &[result]) => {
                    unchecked.extend(is_unchecked.then_some(result));
                    is_pure(opcode)
                }
                (None, _) => false,
            };
            if !is_supported {
                return None;
            }
        }
        (accesses.len() <= MAX_ACCESSES && bytes < VECTOR_BYTES).then_some(bytes)
    }

    /// Only forms that take a few instructions on every processor.
    fn has_vector_form(&self, opcode: Opcode, args: &[Value], lane_bytes: i64) -> bool {
        use Opcode::*;
        match opcode {
            Iadd | Isub | Band | Bor | Bxor | Fadd | Fsub | Fmul | Fdiv => true,
            Imul => matches!(lane_bytes, 2 | 4),
            Ishl | Ushr => lane_bytes > 1 && self.of(args[1]) == INVARIANT,
            Sshr => matches!(lane_bytes, 2 | 4) && self.of(args[1]) == INVARIANT,
            _ => false,
        }
    }
}

fn is_word(ty: Type) -> bool {
    ty.is_int() && ty.bits() <= 64
}

/// The signed number that has the same bits in this type.
fn wrap(number: i64, ty: Type) -> i64 {
    let unused = 64 - ty.bits();
    number << unused >> unused
}
