//! `coroc cc clang++ -O2` against `clang++ -O2`: how fast the code runs, and what the build costs.

use std::path::Path;

use coro_tests::process::succeed;
use coro_tests::{Program, Result};

use crate::Bench;
use crate::measure::{Series, alternate};
use crate::table::races;

/// A program, with its samples through the launcher and then with clang alone.
type Row = (String, Vec<Series>);

pub fn measure(bench: &Bench) -> Result<String> {
    let is_wanted = |program: &Program| match bench.is_quick {
        true => program.name == "bench/task_chain",
        false => program.name.contains(&bench.only),
    };
    let timed: Vec<Program> =
        Program::all().into_iter().filter(|it| it.is_timed() && is_wanted(it)).collect();
    let runs: Vec<Row> = timed.iter().map(|program| run(bench, program)).collect::<Result<_>>()?;

    let programs = if bench.is_quick { timed } else { bench.programs("libraries") };
    let builds: Vec<Row> = programs.iter().map(|it| build(bench, it)).collect::<Result<_>>()?;
    Ok(format!("{}\n{}", summary(bench, "run", &runs), summary(bench, "build", &builds)))
}

fn run(bench: &Bench, program: &Program) -> Result<Row> {
    eprintln!("running {}", program.name);
    let (source, clang) = (&program.sources[0], bench.clang.clone().with(&["-DNO_PROBE"]));
    let ours = bench.scratch("launched");
    succeed(clang.launched(source, &[])?.arg("-o").arg(&ours))?;
    let command = |path: &Path| -> Result<_> {
        let mut command = bench.executable(path)?;
        command.args(bench.is_quick.then_some("25"));
        Ok(command)
    };
    let mut commands = [command(&ours)?, command(&clang.compile(source, &[], "exe")?)?];
    Ok((program.name.clone(), alternate(&mut commands, bench.rounds)?))
}

fn build(bench: &Bench, program: &Program) -> Result<Row> {
    eprintln!("compiling {}", program.name);
    let (source, clang) = (&program.sources[0], bench.clang_for(program));
    let mut commands = [clang.launched(source, &["-c"])?, clang.command(source, &["-c"])?];
    for command in &mut commands {
        command.arg("-o").arg(bench.scratch("built.o"));
    }
    Ok((program.name.clone(), alternate(&mut commands, bench.rounds)?))
}

fn summary(bench: &Bench, what: &str, rows: &[Row]) -> String {
    let (first, second) = (format!("CPU time to {what}"), format!("÷ {}", bench.clang_name()));
    races([&first, &second, "`coroc cc` ms: CPU (wall)", "clang ms: CPU (wall)"], rows)
}
