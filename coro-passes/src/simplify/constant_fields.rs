//! Conditional constant propagation through the fields of elided frames.
//!
//! A promise may keep a tag that never changes in this function, and code for its other values that seems to write the
//! tag. The pessimistic passes can fold neither before the other:
//!
//! ```text
//! store i8 0, $frame+32
//! loop(%p):  %tag = load i8 %p+32          ; %p is $frame, if the branch is never taken
//!            branch %tag == 1, other, done ; and it is never taken, if %p is $frame
//! ```
//!
//! **Algorithm.** Wegman and Zadeck's optimistic propagation, by sweeps in reverse postorder. A narrow field of a frame is one
//! more variable, which every store at that constant address assigns. Other writes are *assumed* to miss it. The result is
//! applied to a copy of the function, and the copy is kept if it bears the assumptions out.
//!
//! **State.** The blocks that can run, and for each value and field: nothing yet, one constant, or varying.
//!
//! **Invariant and soundness.** While the assumed fields hold their constants, the function does what the copy does. The
//! pointer analysis shows that only plain accesses at constant addresses reach those fields in the copy, and each such
//! store writes the constant. So by induction over a run they always hold it, or are still undefined.
//!
//! **Bound.** At most [`MAX_ATTEMPTS`] attempts of [`MAX_SWEEPS`] sweeps. A slot that fails is left out of the next.

use std::collections::BTreeMap;

use coro_ir::cfg::Cfg;
use coro_ir::{Body, Const, Inst, Intrinsic, Op, SecondaryMap, Slot, Type, Value, ValueDef};

use super::{Context, fold};
use crate::analysis::coroutine::Shape;
use crate::analysis::evaluate;
use crate::analysis::operands::frame_in;
use crate::analysis::span::Span;
use crate::analysis::walk::BlockSet;
use crate::edit::{make_jump, remove_unreachable};

const MAX_ATTEMPTS: usize = 3;
/// Each level of nested loops can take one more sweep. Beyond this the pass gives up, which keeps the time linear.
const MAX_SWEEPS: usize = 12;
/// In bytes. Accesses that start this far apart cannot overlap.
const WIDEST_ACCESS: i64 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Lattice {
    #[default]
    Unseen,
    Constant(Value),
    Varying,
}

impl Lattice {
    /// Lowers this to what it has in common with `other`, and says whether that changed it.
    fn meet(&mut self, other: Self) -> bool {
        let met = match (*self, other) {
            (Self::Unseen, only) | (only, Self::Unseen) => only,
            (a, b) if a == b => a,
            _ => Self::Varying,
        };
        std::mem::replace(self, met) != met
    }
}

type Field = (Slot, i64, Type);

pub(super) fn run(context: &Context, body: &mut Body, cfg: &Cfg) -> bool {
    let mut is_followed = SecondaryMap::<Slot, bool>::new();
    for slot in body.slots.keys() {
        is_followed[slot] =
            frame_in(context.module, body, slot).is_some() && !context.is_on_stack(body, slot);
    }
    for _ in 0..MAX_ATTEMPTS {
        if !is_followed.values().any(|&it| it) {
            break;
        }
        let Some(solution) = Propagation::solve(context, body, cfg, &is_followed) else { break };
        if solution.reached.members().len() == cfg.order().len() {
            break;
        }
        let mut copy = body.clone();
        let assumed = solution.apply(&mut copy, cfg);
        let failed = failed_slots(context, &mut copy, &assumed);
        if failed.is_empty() {
            *body = copy;
            return true;
        }
        for slot in failed {
            is_followed[slot] = false;
        }
    }
    false
}

/// Follows no field, and so assumes nothing.
pub(super) fn run_on_values(context: &Context, body: &mut Body, cfg: &Cfg) -> bool {
    let is_followed = SecondaryMap::new();
    let solution = Propagation::solve(context, body, cfg, &is_followed);
    let useful = solution.filter(|it| it.reached.members().len() < cfg.order().len());
    useful.map(|solution| solution.apply(body, cfg)).is_some()
}

struct Propagation<'a> {
    context: &'a Context<'a>,
    is_followed: &'a SecondaryMap<Slot, bool>,
    reached: BlockSet,
    values: SecondaryMap<Value, Lattice>,
    fields: BTreeMap<Field, Lattice>,
    /// The field that each load reads, for as long as its address is constant.
    loads: SecondaryMap<Inst, Option<Field>>,
}

impl<'a> Propagation<'a> {
    /// It only adds constants to the body.
    fn solve(
        context: &'a Context<'a>,
        body: &mut Body,
        cfg: &Cfg,
        is_followed: &'a SecondaryMap<Slot, bool>,
    ) -> Option<Self> {
        let (reached, values, fields, loads) = Default::default();
        let mut this = Self { context, is_followed, reached, values, fields, loads };
        this.reached.insert(body.entry());
        for &param in &body[body.entry()].params {
            this.values[param] = Lattice::Varying;
        }
        for _ in 0..MAX_SWEEPS {
            let mut changed = false;
            for &block in cfg.order() {
                if this.reached.contains(block) {
                    for index in 0..body[block].insts.len() {
                        changed |= this.visit(body, body[block].insts[index]);
                    }
                }
            }
            if !changed {
                return Some(this);
            }
        }
        None
    }

    fn of(&self, body: &Body, value: Value) -> Lattice {
        match body.as_const(value) {
            None => self.values[value],
            Some(Const::Undef | Const::Poison) => Lattice::Varying,
            Some(_) if self.context.is_stack_address(body, value) => Lattice::Varying,
            Some(_) => Lattice::Constant(value),
        }
    }

    fn constant(&self, body: &Body, value: Value) -> Option<Value> {
        if let Lattice::Constant(constant) = self.of(body, value) { Some(constant) } else { None }
    }

    fn bits(&self, body: &Body, value: Value) -> Option<u128> {
        body.as_bits(self.constant(body, value)?)
    }

    /// The one edge that a terminator takes, if its condition is constant.
    fn only_edge(&self, body: &Body, inst: Inst) -> Option<usize> {
        let data = Some(&body[inst]).filter(|it| matches!(it.op, Op::Branch | Op::Switch(_)))?;
        Some(evaluate::taken_edge(&data.op, self.bits(body, data.args[0])?))
    }

    fn visit(&mut self, body: &mut Body, inst: Inst) -> bool {
        let mut changed = false;
        let field = field_of(body, inst, |pointer| self.constant(body, pointer))
            .filter(|&(slot, _, ty)| self.is_followed[slot] && is_tag(ty));
        match (&body[inst].op, field) {
            (Op::Store(_), Some(field)) => {
                let stored = self.of(body, body[inst].args[0]);
                changed |= self.fields.entry(field).or_default().meet(stored);
            }
            (Op::Load(_), _) => self.loads[inst] = field,
            _ => {}
        }
        let result = self.evaluate(body, inst).map_or(Lattice::Varying, Lattice::Constant);
        for &value in &body[inst].results {
            changed |= self.values[value].meet(result);
        }
        let only = self.only_edge(body, inst);
        for (index, edge) in body[inst].edges.iter().enumerate() {
            if only.is_none_or(|only| only == index) {
                changed |= self.reached.insert(edge.block);
                for (&value, &param) in edge.args.iter().zip(&body[edge.block].params) {
                    let passed = self.of(body, value);
                    changed |= self.values[param].meet(passed);
                }
            }
        }
        changed
    }

    /// The constant that an instruction without effects gives. Its operands' definitions have been visited.
    fn evaluate(&self, body: &mut Body, inst: Inst) -> Option<Value> {
        let data = &body[inst];
        let (args, ty) = (&data.args, body.ty(*data.results.first()?));
        let bits = |position: usize| self.bits(body, args[position]);
        let constant = |position: usize| self.constant(body, args[position]);
        let result = match data.op {
            Op::Load(_) => match self.fields.get(&self.loads[inst]?)? {
                &Lattice::Constant(constant) => return Some(constant),
                _ => return None,
            },
            Op::Select => return constant(if bits(0)? != 0 { 1 } else { 2 }),
            Op::Binary(op) if !op.is_float() => {
                Const::Bits(evaluate::binary(op, ty, bits(0)?, bits(1)?)?)
            }
            Op::Cast(op) => Const::Bits(evaluate::cast(op, body.ty(args[0]), ty, bits(0)?)?),
            Op::ICmp(cond) => {
                let holds =
                    fold::decide(self.context.module, body, cond, constant(0)?, constant(1)?)?;
                Const::Bits(holds.into())
            }
            Op::PtrAdd => {
                let (slot, offset) = body.as_slot(constant(0)?)?;
                Const::Slot(slot, offset.wrapping_add(bits(1)? as i64))
            }
            Op::Intrinsic(Intrinsic::CoroFrame) => {
                let (own, _) = fold::coroutine_of(self.context.module, body, constant(0)?)?;
                return constant(0).filter(|_| body.as_symbol(args[1]) == Some(own));
            }
            _ => return None,
        };
        Some(body.constant(ty, result))
    }

    /// Puts in the constants and folds the branches. Gives the fields whose loads it has replaced.
    fn apply(&self, body: &mut Body, cfg: &Cfg) -> BTreeMap<Field, Value> {
        let mut assumed = BTreeMap::new();
        for &block in cfg.order().iter().filter(|&&block| self.reached.contains(block)) {
            let last = body.terminator(block);
            if let Some(index) = self.only_edge(body, last) {
                make_jump(body, last, body[last].edges[index].clone());
            }
            let mut insts = std::mem::take(&mut body[block].insts);
            insts.retain(|&inst| {
                let result = body[inst].results.first().copied();
                let Some((result, constant)) =
                    result.zip(result.and_then(|it| self.constant(body, it)))
                else {
                    return true;
                };
                assumed.extend(self.loads[inst].map(|field| (field, constant)));
                body.replace(result, constant);
                false
            });
            body[block].insts = insts;
        }
        body.resolve_aliases();
        // The parameters stay in their blocks, for dead code elimination to remove with their arguments.
        for inst in body.live_insts().collect::<Vec<_>>() {
            let mut data = body[inst].clone();
            for value in data.uses_mut() {
                if matches!(body.values[*value].def, ValueDef::Param(_)) {
                    *value = self.constant(body, *value).unwrap_or(*value);
                }
            }
            body[inst] = data;
        }
        assumed
    }
}

/// Tags and flags are narrow. Wider fields are rarely constant, and each wrong assumption costs an attempt.
fn is_tag(ty: Type) -> bool {
    matches!(ty, Type::I1 | Type::I8 | Type::I16 | Type::I32)
}

/// What a silent load or a plain store reaches, if `resolve` makes its pointer an address in a slot.
fn field_of(body: &Body, inst: Inst, resolve: impl Fn(Value) -> Option<Value>) -> Option<Field> {
    let data = &body[inst];
    let (access, pointer, value) = match data.op {
        Op::Load(access) if access.is_silent() => (access, data.args[0], data.results[0]),
        Op::Store(access) => (access, data.args[1], data.args[0]),
        _ => return None,
    };
    let (slot, offset) = body.as_slot(resolve(pointer)?).filter(|_| access.is_plain())?;
    Some((slot, offset.checked_add(access.offset.into())?, body.ty(value)))
}

/// The slots in which something may write an assumed field with anything but its constant.
fn failed_slots(context: &Context, body: &mut Body, assumed: &BTreeMap<Field, Value>) -> Vec<Slot> {
    let cfg = remove_unreachable(body);
    let pointers = context.pointers(body, &cfg, &Shape::of(body, &cfg, context.is_coroutine));
    let bytes = |&(_, offset, ty): &Field| Span::at(offset).bytes(ty.bytes());
    let touched =
        assumed.keys().filter(|field| pointers.is_touched_indirectly(field.0, bytes(field)));
    let mut failed: Vec<Slot> = touched.map(|field| field.0).collect();
    for store in body.live_insts().filter(|&inst| matches!(body[inst].op, Op::Store(_))) {
        let Some(written) = field_of(body, store, Some) else { continue };
        let (slot, offset, _) = written;
        let near = |distance: i64| (slot, offset.saturating_add(distance), Type::I1);
        let mut nearby = assumed.range(near(-WIDEST_ACCESS)..near(WIDEST_ACCESS));
        let is_spoilt = |(field, &constant): (&Field, &Value)| {
            bytes(field).overlaps(bytes(&written))
                && (*field, constant) != (written, body[store].args[0])
        };
        if nearby.any(is_spoilt) {
            failed.push(slot);
        }
    }
    failed
}
