//! Global value numbering (GVN), with constant folding and store-to-load forwarding in the same walk.
//!
//! **Algorithm.** One preorder walk of the dominator tree. Each instruction has its operands replaced by what is known
//! of them, is folded (`fold`), is looked up among the computations so far, and last is shown to `store_forwarding`.
//!
//! **State.** A table from each operation and its operands to its result, and one from values to the constants that a
//! branch has shown them to equal. Each entry has the block from which it holds.
//!
//! **Invariant.** An entry is used only in blocks that its own block dominates, so nothing has to be removed when the
//! walk leaves a subtree.
//!
//! **Soundness.** Only instructions that touch no memory are merged, and the one that is kept has run on every path to
//! the other. A fact is learnt only in a block whose one way in is the branch's edge. In a coroutine, nothing is reused
//! that may differ after a resume, that exposed code computed, or that was computed before `coro.begin`.
//!
//! **Bound.** Each instruction is visited once, and folding looks only a fixed depth into its operands.

use coro_ir::cfg::Cfg;
use coro_ir::dominators::Dominators;
use coro_ir::{
    Annotation, Block, Body, Const, Effects, Guarantees, Inst, InstData, IntCond, Intrinsic, Op,
    Type, Value, Values,
};
use rustc_hash::FxHashMap;

use super::annotations::Tags;
use super::store_forwarding::{Forwarded, KnownMemory};
use super::{Context, fold};
use crate::analysis::coroutine::Shape;
use crate::analysis::evaluate;
use crate::analysis::kept_cfg::KeptCfg;

/// The table of computations starts with room for one in this many instructions, which spares it growing.
const INSTS_PER_ENTRY: usize = 4;

/// Whether a value became a constant or a load was forwarded, which may give the other passes more to do.
pub(crate) fn run(context: &Context, body: &mut Body, cfg: &KeptCfg) -> bool {
    debug_assert!(cfg.describes(body));
    let dominators = cfg.dominators(body);
    let shape = Shape::of(body, cfg, context.is_coroutine);
    let mut memory = KnownMemory::new(context, body, cfg, &shape);
    let mut gvn = Gvn {
        context,
        dominators,
        computed: FxHashMap::with_capacity_and_hasher(
            body.insts.len() / INSTS_PER_ENTRY,
            Default::default(),
        ),
        facts: FxHashMap::default(),
        tags: Tags::new(body),
        has_begun: !context.is_coroutine,
    };
    gvn.learn_from_signature(body);
    let mut changed = false;
    // A Spectre guard is there for when the processor has taken the wrong edge.
    let is_guard = |callee: coro_ir::Symbol| context.module[callee].is_spectre_guard();
    let trusts_edges =
        !body.live_insts().any(|inst| body.direct_callee(inst).is_some_and(is_guard));
    for &block in dominators.preorder() {
        if trusts_edges {
            gvn.learn_from_edge(body, cfg, block);
        }
        memory.enter(body, block);
        let mut kept = 0;
        for position in 0..body[block].insts.len() {
            let inst = body[block].insts[position];
            body.resolve_uses(inst);
            changed |= gvn.apply_facts(body, block, inst);
            let equal = match gvn.visit(body, block, inst, shape.has_exposed_code(block)) {
                Some(value) => Some(value),
                None => match memory.visit(body, inst) {
                    Forwarded::No => None,
                    Forwarded::RedundantStore => continue,
                    Forwarded::Value(value) => Some(value),
                },
            };
            if let Some(value) = equal {
                changed |= body.as_const(value).is_some() || matches!(body[inst].op, Op::Load(_));
                gvn.tags.replace(body, body.result(inst), value);
            } else {
                body[block].insts[kept] = inst;
                kept += 1;
            }
        }
        body[block].insts.truncate(kept);
        memory.leave(block);
    }
    body.resolve_aliases();
    changed
}

struct Gvn<'a> {
    context: &'a Context<'a>,
    dominators: &'a Dominators,
    computed: FxHashMap<(Op, Type, Values), (Block, Value)>,
    /// Constants that values are equal to, in a block and all that it dominates.
    facts: FxHashMap<Value, (Block, Value)>,
    tags: Tags,
    /// A slot's address changes at `coro.begin`, so nothing from before it is reused.
    has_begun: bool,
}

impl Gvn<'_> {
    /// A `nonnull` parameter that is null is poison, so its comparisons with null may give anything.
    fn learn_from_signature(&mut self, body: &mut Body) {
        let entry = body.entry();
        for (param, value) in self.context.signature.params.iter().zip(body[entry].params.clone()) {
            if param.attributes.guarantees.contains(Guarantees::NON_NULL) {
                for (cond, outcome) in [(IntCond::Eq, 0), (IntCond::Ne, 1)] {
                    let test = (Op::ICmp(cond), Type::I1, [value, body.null()][..].into());
                    self.computed.insert(test, (entry, body.int(Type::I1, outcome)));
                }
            }
        }
    }

    fn learn_from_edge(&mut self, body: &mut Body, cfg: &Cfg, block: Block) {
        let &[edge] = cfg.incoming(block) else { return };
        let data = &body[body.terminator(edge.from)];
        let bits = match &data.op {
            Op::Branch => u128::from(edge.index == 0),
            Op::Switch(cases) if edge.index < cases.len() => cases[edge.index],
            _ => return,
        };
        let tested = data.args[0];
        self.learn(body, block, tested, bits);
        let Some(test) = body.defining_inst(tested) else { return };
        let (&Op::ICmp(cond), args) = (&test.op, test.args.clone()) else { return };
        let opposite = body.constant(Type::I1, Const::Bits(bits ^ 1));
        self.computed
            .insert((Op::ICmp(evaluate::inverse(cond)), Type::I1, args.clone()), (block, opposite));
        let shows_equality = matches!((cond, bits), (IntCond::Eq, 1) | (IntCond::Ne, 0));
        if shows_equality && let Some(constant) = body.as_bits(args[1]) {
            self.learn(body, block, args[0], constant);
        }
    }

    fn learn(&mut self, body: &mut Body, block: Block, value: Value, bits: u128) {
        if body.as_const(value).is_none() {
            self.facts.insert(value, (block, body.constant(body.ty(value), Const::Bits(bits))));
        }
    }

    fn fact(&self, block: Block, value: Value) -> Option<Value> {
        self.facts
            .get(&value)
            .filter(|(since, _)| self.dominators.dominates(*since, block))
            .map(|&(_, constant)| constant)
    }

    /// Replaces the operands that a branch has settled. Edge arguments stay as they are: a parameter that gets one value
    /// on all its edges can be removed, and a constant on one of them would hide that.
    fn apply_facts(&mut self, body: &mut Body, block: Block, inst: Inst) -> bool {
        let mut changed = false;
        if !self.facts.is_empty() {
            for position in 0..body[inst].args.len() {
                let value = body[inst].args[position];
                if let Some(known) = self.fact(block, value) {
                    (body[inst].args[position], changed) = (known, true);
                } else if let Some(picked) = self.selected(body, block, value) {
                    let picked = self.tags.stand_in(body, value, picked);
                    (body[inst].args[position], changed) = (picked, true);
                }
            }
        }
        changed
    }

    /// The operand that a select has picked, where a branch has settled its condition. Coroutines are left out: using the
    /// operand as well as the select could make one more value cross a suspend.
    fn selected(&self, body: &Body, block: Block, value: Value) -> Option<Value> {
        let is_select = |data: &&InstData| data.op == Op::Select && !self.context.is_coroutine;
        let args = &body.defining_inst(value).filter(is_select)?.args;
        let holds = body.as_bits(self.fact(block, args[0])?)? != 0;
        Some(args[if holds { 1 } else { 2 }])
    }

    fn visit(
        &mut self,
        body: &mut Body,
        block: Block,
        inst: Inst,
        is_exposed: bool,
    ) -> Option<Value> {
        let data = &body[inst];
        self.has_begun |= data.is(Intrinsic::CoroBegin);
        if let Op::Annotate(kind, tag) = &data.op {
            let annotation =
                Annotation { value: data.args[0], kind: *kind, tag: tag.clone(), loc: data.loc };
            return Some(self.tags.attach(body, annotation));
        }
        if let Some(value) = self.fold(body, inst) {
            return Some(value);
        }
        if !self.is_mergeable(body, inst) {
            return None;
        }
        let (data, result) = (&body[inst], body.result(inst));
        let key = (data.op.clone(), body.ty(result), Values::from_slice(&data.args));
        match self.computed.get(&key) {
            Some(&(home, value)) if self.dominators.dominates(home, block) => return Some(value),
            // What exposed code computes cannot be carried to the resume.
            _ if is_exposed || !self.has_begun => {}
            _ => _ = self.computed.insert(key, (block, result)),
        }
        None
    }

    fn fold(&mut self, body: &mut Body, inst: Inst) -> Option<Value> {
        if self.tags.is_empty() {
            return fold::fold(self.context.module, body, inst);
        }
        self.tags.absorb_constants(body, inst);
        let operands = body[inst].args.clone();
        let folded = fold::fold(self.context.module, body, inst);
        self.tags.inherit(body, inst, &operands, folded);
        folded
    }

    fn is_mergeable(&self, body: &Body, inst: Inst) -> bool {
        let data = &body[inst];
        if data.results.len() != 1
            || data.is_terminator()
            || matches!(data.op, Op::Intrinsic(own) if own.has_identity())
        {
            return false;
        }
        // Split makes these constants, which are better made anew than kept in the frame.
        if data.is(Intrinsic::CoroSizeOf) || data.is(Intrinsic::CoroAlignOf) {
            return false;
        }
        let is_by_value =
            |param: &coro_ir::Param| matches!(param.abi, coro_ir::Abi::ByValue { .. });
        if matches!(&data.op, Op::Call(call) if call.signature.params.iter().any(is_by_value)) {
            return false;
        }
        self.context.module.effects(body, inst).contains(Effects::NO_MEMORY)
            && !self.context.varies_across_suspends(body, inst)
    }
}
