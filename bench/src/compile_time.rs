//! `coroc build X.ll` against `clang++ -O2 -c X.ll`, on the IR of real programs.

use std::path::Path;
use std::process::Command;

use coro_tests::process::{finish, succeed};
use coro_tests::{Program, Result, coroc};

use crate::Bench;
use crate::measure::{CPU, MEMORY, alternate, geometric_mean};
use crate::table::table;

pub fn measure(bench: &Bench) -> Result<String> {
    let wanted = |program: &Program| match bench.is_quick {
        true => program.name == "bench/recursive_fib",
        false => {
            program.folder == "real"
                && program.suits(&bench.clang)
                && program.name.contains(&bench.only)
        }
    };
    let (mut rows, mut ratios) = (Vec::new(), Vec::new());
    for program in Program::all().into_iter().filter(wanted) {
        eprintln!("compiling {}", program.name);
        let ir = bench.clang.ir(&program.sources[0])?;
        let objects = ["coroc.o", "clang.o"].map(|name| bench.scratch(name));
        let mut commands = [coroc(), Command::new(&bench.clang.program)];
        commands[0].arg("build");
        commands[1].args(["-O2", "-c", "-w"]);
        for (command, object) in commands.iter_mut().zip(&objects) {
            command.arg(&ir).arg("-o").arg(object);
        }
        let series = alternate(&mut commands, bench.rounds)?;
        objects.iter().try_for_each(|object| check(bench, &program, object))?;

        let (ours, theirs) = (&series[0], &series[1]);
        ratios.push(ours.ratio_to(theirs, CPU).median);
        rows.push(vec![
            program.name.clone(),
            ours.ratio_to(theirs, CPU).to_string(),
            ours.milliseconds(),
            theirs.milliseconds(),
            format!("{:.0}", ours.median(MEMORY)),
            format!("{:.0}", theirs.median(MEMORY)),
            format!("{:.1}", ir.metadata().map_err(|error| error.to_string())?.len() as f64 / 1e6),
        ]);
    }
    rows.push(vec![
        "**geometric mean**".to_owned(),
        format!("**{:.2}**", geometric_mean(ratios.into_iter())),
    ]);
    let ratio = format!("CPU ÷ {}", bench.clang_name());
    let headings = [
        "program",
        &ratio,
        "coroc ms: CPU (wall)",
        "clang ms: CPU (wall)",
        "coroc MiB",
        "clang MiB",
        "IR MB",
    ];
    Ok(table(&headings, &rows))
}

/// A quick compiler whose object is wrong has not won.
fn check(bench: &Bench, program: &Program, object: &Path) -> Result {
    let linked = object.with_extension("exe");
    succeed(Command::new(&bench.clang.program).arg(object).args(["-pthread", "-o"]).arg(&linked))?;
    let run = finish(&mut bench.executable(&linked)?, b"")?;
    program.judge(&run).map(drop).map_err(|fault| format!("{}: {fault}", object.display()))
}
