//! Random functions in Cranelift's IR, which must do the same as coroutines as they do compiled by Cranelift alone.
//!
//! docs/checking.md says how to run more of them.

#[path = "../campaign.rs"]
#[expect(dead_code, reason = "this suite shrinks nothing, and its driver compares")]
mod campaign;
mod forms;
mod object;
mod oracle;
mod panics;
mod program;
#[path = "../random.rs"]
#[expect(dead_code, reason = "this suite shrinks nothing")]
mod random;
mod target;

use std::collections::HashSet;

use cranelift_codegen::ir::Opcode;
use libtest_mimic::{Arguments, Failed, Trial};

use crate::campaign::{AGREED, Campaign, Failure};
use crate::object::Object;
use crate::oracle::{DISCARDED, Oracle};
use crate::program::{Program, Version};
use crate::target::Target;

const DEFAULT_PROGRAMS: u64 = 400;
const EXPECTED: &[&str] = &[
    "programs that agreed on x86_64",
    "programs that agreed on aarch64",
    "runs: returned",
    "runs: trapped",
    "runs: caught",
    object::ELIDED,
    object::ON_HEAP,
];

/// The opcodes that no program has on either target, and why.
const LEFT_OUT: &[(Opcode, &str)] = &[
    (Opcode::DynamicStackAddr, "coroc refuses dynamic vectors"),
    (Opcode::ExtractVector, "coroc refuses dynamic vectors"),
    (Opcode::GetExceptionHandlerAddress, "coroc refuses it"),
    (Opcode::StackSwitch, "it needs a second stack, which the driver lacks"),
    (Opcode::SaddOverflowCin, "neither back end compiles it"),
    (Opcode::UaddOverflowCin, "neither back end compiles it"),
    (Opcode::SsubOverflowBin, "neither back end compiles it"),
    (Opcode::UsubOverflowBin, "neither back end compiles it"),
];

fn main() {
    let trials = vec![
        Trial::test("random_clif_functions_agree", random_clif_functions_agree),
        Trial::test("every_opcode_is_generated", every_opcode_is_generated),
        Trial::test("the_driver_tells_programs_apart", the_driver_tells_programs_apart),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn random_clif_functions_agree() -> Result<(), Failed> {
    let oracle = Oracle::new()?;
    let campaign = Campaign { default_programs: DEFAULT_PROGRAMS, expected: EXPECTED };
    let progress = campaign.run(|| |seed| oracle.check(seed), |seed, it, _| report(seed, it))?;
    if progress.count(AGREED) == 0 || progress.count(DISCARDED) > progress.count(AGREED) / 25 {
        return Err("too few programs were checked".into());
    }
    Ok(())
}

fn report(seed: u64, failure: &Failure) -> Result<String, Failed> {
    let summary = failure.summary(seed);
    let Some([versions, lowered]) = oracle::listings(failure) else { return Ok(summary) };
    let path = campaign::failures_dir()?.join(format!("{seed}.clif"));
    std::fs::write(&path, format!("; {summary}\n{versions}{lowered}"))?;
    Ok(format!("{versions}{summary}\n  with what coroc makes of it in {}", path.display()))
}

fn every_opcode_is_generated() -> Result<(), Failed> {
    let mut seen = HashSet::new();
    for target in Target::ALL {
        let mut object = Object::new(target);
        for seed in 0..DEFAULT_PROGRAMS {
            for (_, function) in object.write(&Program::new(seed, target), Version::Plain) {
                let insts = function.layout.blocks().flat_map(|it| function.layout.block_insts(it));
                seen.extend(insts.map(|inst| function.dfg.insts[inst].opcode()));
            }
        }
    }
    let is_left_out = |opcode| LEFT_OUT.iter().any(|it| it.0 == opcode);
    let wrong: Vec<_> =
        Opcode::all().iter().filter(|&&it| seen.contains(&it) == is_left_out(it)).collect();
    if !wrong.is_empty() {
        return Err(format!(
            "these are both or neither generated and listed as left out: {wrong:?}"
        )
        .into());
    }
    Ok(())
}

/// Pairs each program with itself and with the next, since the compiler has no fault to offer.
fn the_driver_tells_programs_apart() -> Result<(), Failed> {
    let target = Target::X86_64;
    let (mut object, isa) = (Object::new(target), target.isa(false));
    let define = |seed| Some(object.define_plain(&Program::new(seed, target), &*isa)?.0);
    let entries: Vec<_> = (0..10).filter_map(define).collect();
    for pair in entries.windows(2) {
        object.add_pair(0, [pair[0], pair[0]]);
        object.add_pair(0, [pair[0], pair[1]]);
    }
    let verdicts = Oracle::new()?.run(target, object).map_err(|failure| failure.detail)?;
    let words: Vec<_> = verdicts.iter().filter_map(|(_, it)| it.split(' ').next()).collect();
    if words.is_empty() || words != ["agrees", "differs"].repeat(entries.len() - 1) {
        return Err(format!("the verdicts are {verdicts:?}").into());
    }
    Ok(())
}
