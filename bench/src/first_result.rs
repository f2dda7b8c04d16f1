//! From source text to the first result: the generator example, against the same program under `lli`.

use std::process::Command;

use coro_tests::process::succeed;
use coro_tests::{Result, coroc, root_dir};

use crate::Bench;
use crate::measure::{CPU, WALL, alternate};
use crate::table::table;

/// These runs take milliseconds, so it takes more of them to get a steady median.
const RUNS_PER_ROUND: usize = 5;

pub fn measure(bench: &Bench) -> Result<String> {
    let (llvm_ir, split) = (root_dir().join("bench/generator.ll"), bench.scratch("split.ll"));
    // lli cannot split a coroutine. It is timed behind opt, and also with that work done for it.
    succeed(Command::new("opt-22").args(["-O2", "-S"]).arg(&llvm_ir).arg("-o").arg(&split))?;
    let mut commands = [coroc(), Command::new("lli-22"), Command::new("sh")];
    commands[0].arg("run").arg(root_dir().join("examples/generator.coro"));
    commands[1].arg(&split);
    commands[2].args(["-c", "opt-22 -O2 \"$0\" | lli-22"]).arg(&llvm_ir);
    let series = alternate(&mut commands, bench.rounds * RUNS_PER_ROUND)?;

    let names =
        ["`coroc run`", "`lli` 22, on IR that is already split", "`opt -O2` piped into `lli`"];
    let mut rows = vec![vec![names[0].to_owned(), series[0].milliseconds()]];
    rows.extend(names.iter().zip(&series).skip(1).map(|(&name, theirs)| {
        let [cpu, wall] =
            [CPU, WALL].map(|quantity| series[0].ratio_to(theirs, quantity).to_string());
        vec![name.to_owned(), theirs.milliseconds(), cpu, wall]
    }));
    Ok(table(&["command", "ms: CPU (wall)", "coroc's CPU ÷ this", "coroc's wall ÷ this"], &rows))
}
