//! Moves a loop counter's increment down to the branch, after Cranelift's optimiser has put it first.
//!
//! While the old value is still in use, the new one needs a register of its own. The back edge then has a move, and with
//! it a block and a jump.

use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value, ValueDef};

/// Both instructions that move are pure, and nothing between their old place and the new one uses them.
pub(crate) fn sink(function: &mut Function) {
    let branches: Vec<Inst> =
        function.layout.blocks().filter_map(|block| function.layout.last_inst(block)).collect();
    for branch in branches {
        let Some([increment, compare]) = counter_test(function, branch) else { continue };
        let results = [increment, compare].map(|inst| function.dfg.first_result(inst));
        let next = |&inst: &Inst| function.layout.next_inst(inst);
        let mut between = std::iter::successors(Some(increment), next)
            .filter(|&it| it != compare && it != branch);
        if between.any(|inst| function.dfg.inst_values(inst).any(|it| results.contains(&it))) {
            continue;
        }
        for inst in [increment, compare] {
            function.layout.remove_inst(inst);
            function.layout.insert_inst(inst, branch);
        }
    }
}

/// The addition to a parameter and the comparison of its sum that the branch goes by, if its own block has both.
fn counter_test(function: &Function, branch: Inst) -> Option<[Inst; 2]> {
    let (dfg, layout) = (&function.dfg, &function.layout);
    let in_block = |value: Value| {
        dfg.value_def(value)
            .inst()
            .filter(|&inst| layout.inst_block(inst) == layout.inst_block(branch))
    };
    let InstructionData::Brif { arg: test, .. } = dfg.insts[branch] else { return None };
    let compare = in_block(test).filter(|&inst| dfg.insts[inst].opcode() == Opcode::Icmp)?;
    let is_increment = |&inst: &Inst| {
        dfg.insts[inst].opcode() == Opcode::Iadd
            && matches!(dfg.value_def(dfg.inst_args(inst)[0]), ValueDef::Param(..))
    };
    let increment =
        dfg.inst_args(compare).iter().filter_map(|&arg| in_block(arg)).find(is_increment)?;
    Some([increment, compare])
}
