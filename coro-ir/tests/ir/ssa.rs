//! SSA construction against random walks that keep the variable in a plain cell.

use std::collections::HashMap;

use coro_ir::cfg::Cfg;
use coro_ir::ssa::{Variable, repair_dominance};
use coro_ir::{
    Block, Body, Const, Definition, Function, Inst, Intrinsic, Linkage, Loc, Module, Op, Type,
    Value,
};
use fastrand::Rng;

use crate::dominators::random_flow;

/// Puts a `freeze` of `operand` before the block's terminator.
fn freeze(body: &mut Body, block: Block, operand: Value) -> Inst {
    let op = Op::Intrinsic(Intrinsic::Freeze);
    let inst = body.make_inst(op, &[operand], &[Type::I32], Loc::default());
    let last = body[block].insts.len() - 1;
    body[block].insts.insert(last, inst);
    inst
}

/// Walks the body. Each of `reads` must see the step at which one of `writes` last ran.
fn check(body: Body, reads: &[Inst], writes: &[Inst], rng: &mut Rng) {
    let (mut steps, mut latest, mut block) = (HashMap::new(), None, body.entry());
    for step in 0..200 {
        for &inst in &body[block].insts {
            if reads.contains(&inst) {
                assert_eq!(steps.get(&body[inst].args[0]).copied().flatten(), latest);
            } else if writes.contains(&inst) {
                latest = Some(step);
                steps.insert(body.result(inst), latest);
            }
        }
        let edge = rng.choice(body.edges(block)).unwrap();
        let passed: Vec<_> =
            edge.args.iter().map(|arg| steps.get(arg).copied().flatten()).collect();
        block = edge.block;
        steps.extend(body[block].params.iter().copied().zip(passed));
    }
    let mut module = Module::default();
    let function = Function { body: Some(Box::new(body)), ..Function::default() };
    module.add("f", Linkage::External, Definition::Function(function));
    coro_ir::verify(&module).unwrap();
}

#[test]
fn a_variable_holds_its_last_assignment() {
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let mut body = random_flow(rng);
        let cfg = Cfg::new(&body);
        body.remove_unreachable_blocks(&cfg);
        let undef = body.constant(Type::I32, Const::Undef);
        let (mut variable, mut reads, mut writes) =
            (Variable::new(Type::I32, None), vec![], vec![]);
        for &block in cfg.order() {
            if rng.bool() {
                reads.push((block, freeze(&mut body, block, undef)));
            }
            if rng.u8(..4) == 0 {
                let write = freeze(&mut body, block, undef);
                variable.assign(block, body.result(write));
                writes.push(write);
            }
        }
        rng.shuffle(&mut reads);
        for &(block, read) in &reads {
            body[read].args[0] = variable.on_entry(&mut body, &cfg, block);
        }
        let reads: Vec<Inst> = reads.into_iter().map(|(_, read)| read).collect();
        check(body, &reads, &writes, rng);
    }
}

#[test]
fn repair_gives_each_use_the_latest_definition() {
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let mut body = random_flow(rng);
        let (blocks, zero) = (Cfg::new(&body).order().to_vec(), body.int(Type::I32, 0));
        let write = freeze(&mut body, *rng.choice(&blocks).unwrap(), zero);
        let value = body.result(write);
        let users = blocks.into_iter().filter(|_| rng.bool());
        let reads: Vec<Inst> = users.map(|block| freeze(&mut body, block, value)).collect();
        repair_dominance(&mut body);
        check(body, &reads, &[write], rng);
    }
}
