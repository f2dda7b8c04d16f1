//! Makes the vector loop of a plan, and the checks that guard it.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, Opcode, Type, Value, types,
};
use rustc_hash::FxHashMap;

use super::VECTOR_BYTES;
use super::analysis::Evolution::{Affine, Varying};
use super::analysis::Plan;
use crate::insts::as_access;

/// Fewer vectors do not pay for the checks.
const MIN_VECTORS: i64 = 2;
/// The scalar loop does any further iterations. This keeps their product with a 32-bit stride from overflowing.
const MAX_ITERATIONS: i64 = 1 << 31;

/// What the loop's values are in one iteration. A value from outside the loop has no entry.
#[derive(Default)]
struct Iteration(FxHashMap<Value, Value>);

impl Iteration {
    fn get(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }
}

struct Emitter<'a> {
    cursor: FuncCursor<'a>,
    plan: &'a Plan,
    lanes: i64,
    /// The parameters with which the loop is entered.
    starts: Vec<Value>,
}

/// Gives the block that takes the scalar loop's place for the edges from outside.
pub(super) fn vector_loop(function: &mut Function, plan: &Plan) -> Block {
    let place = function.srcloc(plan.insts[0]);
    let [entry, check, setup, body, finish] = [(); 5].map(|()| {
        let block = function.dfg.make_block();
        function.layout.insert_block(block, plan.block);
        block
    });
    let dfg = &mut function.dfg;
    let starts = plan
        .params
        .iter()
        .map(|it| dfg.append_block_param(entry, dfg.value_type(it.value)))
        .collect();
    let cursor = FuncCursor::new(function).with_srcloc(place).at_bottom(entry);
    let mut out = Emitter { cursor, plan, lanes: VECTOR_BYTES / plan.lane_bytes, starts };
    let unchanged = block_args(&out.starts);

    let first = out.scalars(out.starts.clone(), None);
    let count = out.count(&first);
    let least = MIN_VECTORS * out.lanes;
    let is_long = out.cursor.ins().icmp_imm_s(IntCC::UnsignedGreaterThanOrEqual, count, least);
    out.cursor.ins().brif(is_long, check, &[], plan.block, &unchanged);

    out.cursor.goto_bottom(check);
    let is_safe = out.checks(&first, count);
    out.cursor.ins().brif(is_safe, setup, &[], plan.block, &unchanged);

    let vectors = out.vector_body(&first, count, [setup, body, finish]);
    out.cursor.goto_bottom(finish);
    let mut ends = out.params_after(count);
    for (end, param) in ends.iter_mut().zip(&plan.params) {
        let Some(opcode) = param.reduction else { continue };
        for lane in 0..out.lanes {
            let partial = out.cursor.ins().extractlane(vectors[&param.next], lane as u8);
            *end = out.binary(opcode, *end, partial);
        }
    }
    out.cursor.ins().jump(plan.block, &block_args(&ends));
    entry
}

fn block_args(values: &[Value]) -> Vec<BlockArg> {
    values.iter().map(|&value| value.into()).collect()
}

impl Emitter<'_> {
    fn ty(&self, value: Value) -> Type {
        self.cursor.func.dfg.value_type(value)
    }

    fn constant(&mut self, ty: Type, number: i64) -> Value {
        let mask = u64::MAX >> (64 - ty.bits());
        self.cursor.ins().iconst(ty, number & mask as i64)
    }

    fn binary(&mut self, opcode: Opcode, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let (inst, dfg) = self.cursor.ins().Binary(opcode, ty, a, b);
        dfg.first_result(inst)
    }

    fn with_constant(&mut self, opcode: Opcode, a: Value, number: i64) -> Value {
        let b = self.constant(self.ty(a), number);
        self.binary(opcode, a, b)
    }

    fn splat(&mut self, value: Value) -> Value {
        let ty = self.vector_type(value);
        self.cursor.ins().splat(ty, value)
    }

    fn vector_type(&self, value: Value) -> Type {
        self.ty(value).by(self.lanes as u32).expect("each type of lane has a 128-bit vector")
    }

    /// The affine parameters after so many iterations, and the others as they start.
    fn params_after(&mut self, iterations: Value) -> Vec<Value> {
        let mut values = self.starts.clone();
        for (value, param) in values.iter_mut().zip(&self.plan.params) {
            if let Affine(stride) = self.plan.evolution(param.value) {
                let mut distance = self.with_constant(Opcode::Imul, iterations, stride);
                if let ty @ (types::I8 | types::I16 | types::I32) = self.ty(*value) {
                    distance = self.cursor.ins().ireduce(ty, distance);
                }
                *value = self.binary(Opcode::Iadd, *value, distance);
            }
        }
        values
    }

    /// Computes the affine values from these parameters. What is loaded is taken from an `earlier` iteration, if any.
    fn scalars(&mut self, params: Vec<Value>, earlier: Option<&Iteration>) -> Iteration {
        let mut values =
            Iteration(self.plan.params.iter().map(|it| it.value).zip(params).collect());
        for &inst in &self.plan.insts {
            let dfg = &mut self.cursor.func.dfg;
            let &[result] = dfg.inst_results(inst) else { continue };
            let value = match (self.plan.evolution(result), earlier) {
                (Varying, _) => continue,
                (_, Some(earlier)) if dfg.insts[inst].opcode().can_load() => earlier.get(result),
                _ => {
                    let copy = dfg.clone_inst(inst);
                    let args: Vec<Value> =
                        dfg.inst_args(inst).iter().map(|&arg| values.get(arg)).collect();
                    dfg.overwrite_inst_values(copy, args.into_iter());
                    let value = dfg.first_result(copy);
                    self.cursor.insert_inst(copy);
                    value
                }
            };
            values.0.insert(result, value);
        }
        values
    }

    /// How many iterations the vector loop takes over, as an `i64`.
    fn count(&mut self, first: &Iteration) -> Value {
        let exit = &self.plan.exit;
        let (counter, limit) = (first.get(exit.counter), first.get(exit.limit));
        let (gap, zero) =
            (self.binary(Opcode::Isub, limit, counter), self.constant(self.ty(limit), 0));
        let goes_on = self.cursor.ins().icmp(exit.cond, counter, limit);
        let mut gap = self.cursor.ins().select(goes_on, gap, zero);
        if self.ty(gap) != types::I64 {
            gap = self.cursor.ins().uextend(types::I64, gap);
        }
        let count = self.with_constant(Opcode::Ushr, gap, exit.stride.trailing_zeros().into());
        // Taking the low bits never gives more than there are.
        self.with_constant(Opcode::Band, count, MAX_ITERATIONS - self.lanes)
    }

    /// Whether all that the analysis has taken for granted holds for `count` iterations.
    fn checks(&mut self, first: &Iteration, count: Value) -> Value {
        let plan = self.plan;
        let steps = self.with_constant(Opcode::Iadd, count, -1);
        let params = self.params_after(steps);
        let last = self.scalars(params, Some(first));
        let mut holds = Vec::new();
        for param in &plan.params {
            if let Affine(stride) = plan.evolution(param.value) {
                let expected = self.with_constant(Opcode::Iadd, first.get(param.value), stride);
                holds.push(self.cursor.ins().icmp(IntCC::Equal, first.get(param.next), expected));
            }
        }
        for &inst in &plan.insts {
            let dfg = &self.cursor.func.dfg;
            if matches!(dfg.insts[inst].opcode(), Opcode::Sextend | Opcode::Uextend)
                && let result = dfg.first_result(inst)
                && let Affine(stride) = plan.evolution(result)
                && stride != 0
            {
                let moved = self.binary(Opcode::Isub, last.get(result), first.get(result));
                let expected = self.with_constant(Opcode::Imul, steps, stride);
                holds.push(self.cursor.ins().icmp(IntCC::Equal, moved, expected));
            }
        }
        self.check_overlaps(first, count, &mut holds);
        let always = self.constant(types::I8, 1);
        holds.into_iter().fold(always, |all, one| self.binary(Opcode::Band, all, one))
    }

    fn check_overlaps(&mut self, first: &Iteration, count: Value, holds: &mut Vec<Value>) {
        let function = &*self.cursor.func;
        let accesses: Vec<_> =
            self.plan.insts.iter().filter_map(|&it| as_access(function, it)).collect();
        let addresses: Vec<Value> = accesses
            .iter()
            .map(|it| self.with_constant(Opcode::Iadd, first.get(it.address), it.offset.into()))
            .collect();
        for store in (0..accesses.len()).filter(|&index| accesses[index].is_store) {
            for (index, other) in accesses.iter().enumerate() {
                if other.is_store && index <= store {
                    continue;
                }
                let distance = self.binary(Opcode::Isub, addresses[index], addresses[store]);
                holds.push(if self.plan.evolution(other.address) == Affine(0) {
                    let stored = self.with_constant(Opcode::Imul, count, self.plan.lane_bytes);
                    self.are_apart(distance, self.ty(other.value).bytes().into(), stored)
                } else {
                    let stored = self.constant(types::I64, VECTOR_BYTES);
                    let are_apart = self.are_apart(distance, VECTOR_BYTES, stored);
                    let is_in_place = self.cursor.ins().icmp_imm_s(IntCC::Equal, distance, 0);
                    self.binary(Opcode::Bor, are_apart, is_in_place)
                });
            }
        }
    }

    /// Whether `size` bytes from `distance` on miss the `length` bytes from zero on.
    fn are_apart(&mut self, distance: Value, size: i64, length: Value) -> Value {
        let [end, width] =
            [distance, length].map(|it| self.with_constant(Opcode::Iadd, it, size - 1));
        self.cursor.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, end, width)
    }

    /// Fills in the loop and the block before it. Gives the vector that stands for each scalar in its last iteration.
    fn vector_body(
        &mut self,
        first: &Iteration,
        count: Value,
        [setup, body, finish]: [Block; 3],
    ) -> FxHashMap<Value, Value> {
        let plan = self.plan;
        let varying: Vec<Inst> =
            plan.insts.iter().copied().filter(|&it| self.is_varying(it)).collect();
        let mut vectors = FxHashMap::default();
        // The loop's own parameters: the offset of every access, the affine operands, and the partial results.
        let offset = self.cursor.func.dfg.append_block_param(body, types::I64);
        self.cursor.goto_bottom(setup);
        let end = self.with_constant(Opcode::Imul, count, plan.lane_bytes);
        let (mut initial, mut steps) = (vec![self.constant(types::I64, 0)], Vec::new());
        let operands: Vec<Value> = varying.iter().flat_map(|&it| self.lane_operands(it)).collect();
        for operand in operands {
            let Affine(stride) = plan.evolution(operand) else { continue };
            if vectors.contains_key(&operand) {
                continue;
            }
            let mut vector = self.splat(first.get(operand));
            if stride != 0 {
                let ramp = self.ramp(operand, stride);
                initial.push(self.binary(Opcode::Iadd, vector, ramp));
                vector = self.add_param(body, operand);
                let step = self.constant(self.ty(operand), stride.wrapping_mul(self.lanes));
                steps.push((vector, self.splat(step)));
            }
            vectors.insert(operand, vector);
        }
        let reductions = || plan.params.iter().filter(|param| param.reduction.is_some());
        for param in reductions() {
            let identity = if param.reduction == Some(Opcode::Band) { -1 } else { 0 };
            let identity = self.constant(self.ty(param.value), identity);
            initial.push(self.splat(identity));
            vectors.insert(param.value, self.add_param(body, param.value));
        }
        self.cursor.ins().jump(body, &block_args(&initial));

        self.cursor.goto_bottom(body);
        for inst in varying {
            self.widen(inst, first, offset, &mut vectors);
        }
        let mut next = vec![self.with_constant(Opcode::Iadd, offset, VECTOR_BYTES)];
        next.extend(
            steps.into_iter().map(|(vector, step)| self.binary(Opcode::Iadd, vector, step)),
        );
        next.extend(reductions().map(|param| vectors[&param.next]));
        let goes_on = self.cursor.ins().icmp(IntCC::NotEqual, next[0], end);
        self.cursor.ins().brif(goes_on, body, &block_args(&next), finish, &[]);
        vectors
    }

    fn add_param(&mut self, block: Block, scalar: Value) -> Value {
        let ty = self.vector_type(scalar);
        self.cursor.func.dfg.append_block_param(block, ty)
    }

    /// The vector whose lanes are zero, one stride, two strides and so on.
    fn ramp(&mut self, scalar: Value, stride: i64) -> Value {
        let size = self.plan.lane_bytes as usize;
        let lane = |index: i64| stride.wrapping_mul(index).to_le_bytes().into_iter().take(size);
        let bytes: Vec<u8> = (0..self.lanes).flat_map(lane).collect();
        let (ty, constant) =
            (self.vector_type(scalar), self.cursor.func.dfg.constants.insert(bytes.into()));
        self.cursor.ins().vconst(ty, constant)
    }

    /// A store has no result, and always varies.
    fn is_varying(&self, inst: Inst) -> bool {
        self.cursor.func.dfg.inst_results(inst).iter().all(|&it| self.plan.evolution(it) == Varying)
    }

    /// The operands that the vector form takes as vectors. They come first.
    fn lane_operands(&self, inst: Inst) -> Vec<Value> {
        let dfg = &self.cursor.func.dfg;
        let count = match dfg.insts[inst].opcode() {
            Opcode::Load => 0,
            Opcode::Store | Opcode::Ishl | Opcode::Ushr | Opcode::Sshr => 1,
            _ => 2,
        };
        dfg.inst_args(inst)[..count].to_vec()
    }

    fn widen(
        &mut self,
        inst: Inst,
        first: &Iteration,
        offset: Value,
        vectors: &mut FxHashMap<Value, Value>,
    ) {
        self.cursor.set_srcloc(self.cursor.func.srcloc(inst));
        if let Some(access) = as_access(self.cursor.func, inst) {
            let address = self.binary(Opcode::Iadd, first.get(access.address), offset);
            if access.is_store {
                self.cursor.ins().store(
                    access.flags,
                    vectors[&access.value],
                    address,
                    access.offset,
                );
            } else {
                let ty = self.vector_type(access.value);
                vectors.insert(
                    access.value,
                    self.cursor.ins().load(ty, access.flags, address, access.offset),
                );
            }
            return;
        }
        let dfg = &self.cursor.func.dfg;
        let (opcode, args, result) =
            (dfg.insts[inst].opcode(), dfg.inst_args(inst), dfg.first_result(inst));
        let is_shift = self.lane_operands(inst).len() == 1;
        let second = if is_shift { first.get(args[1]) } else { vectors[&args[1]] };
        let vector = self.binary(opcode, vectors[&args[0]], second);
        vectors.insert(result, vector);
    }
}
