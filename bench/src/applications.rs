//! The speed of generated code against clang -O2's, in programs that also work outside coroutines or use real libraries.

use coro_tests::process::succeed;
use coro_tests::{Program, Result};

use crate::Bench;
use crate::measure::{Series, alternate};
use crate::table::races;

pub fn measure(bench: &Bench) -> Result<String> {
    let mut tables = Vec::new();
    for folder in ["apps", "libraries"] {
        let mut programs = bench.programs(folder);
        if bench.is_quick {
            programs.retain(|program| program.name == "apps/tree_walk");
        }
        let rows: Vec<_> = programs.iter().map(|it| race(bench, it)).collect::<Result<_>>()?;
        if !rows.is_empty() {
            let ratio = format!("÷ {}", bench.clang_name());
            let headings =
                ["CPU time to run", &ratio, "coroc ms: CPU (wall)", "clang ms: CPU (wall)"];
            tables.push(races(headings, &rows));
        }
    }
    Ok(tables.join("\n"))
}

/// A program whose own size is too small to time gives a larger one in its `timed-with` line.
fn race(bench: &Bench, program: &Program) -> Result<(String, Vec<Series>)> {
    eprintln!("running {}", program.name);
    let size = if bench.is_quick { Some("25") } else { program.header("timed-with") };
    let (compilers, objects) = bench.compilers(&bench.clang_for(program).ir(&program.sources[0])?);
    let mut commands = Vec::new();
    for (mut compiler, object) in compilers.into_iter().zip(objects) {
        succeed(&mut compiler)?;
        let mut command = bench.executable(&bench.link(program, &object)?)?;
        command.args(size);
        commands.push(command);
    }
    Ok((program.name.clone(), alternate(&mut commands, bench.rounds)?))
}
