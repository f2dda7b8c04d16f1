//! `coroc cc clang++ -O2` against `clang++ -O2`: how fast the code runs, and what the build costs.

use std::path::Path;

use coro_tests::process::succeed;
use coro_tests::{Clang, Program, Result};

use crate::Bench;
use crate::measure::{CPU, Series, alternate, geometric_mean};
use crate::table::table;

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

    let (programs, clang) = match (bench.is_quick, std::env::var("COROC_LIBRARIES")) {
        (true, _) => (timed, bench.clang.clone()),
        (false, Ok(prefix)) => {
            let clang = bench.clang.clone().with(&["-isystem", &format!("{prefix}/include")]);
            (Program::in_folder("libraries").into_iter().filter(is_wanted).collect(), clang)
        }
        (false, Err(_)) => return Err("timing the builds needs $COROC_LIBRARIES".into()),
    };
    let builds: Vec<Row> =
        programs.iter().map(|it| build(bench, &clang, it)).collect::<Result<_>>()?;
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

fn build(bench: &Bench, clang: &Clang, program: &Program) -> Result<Row> {
    eprintln!("compiling {}", program.name);
    let source = &program.sources[0];
    let mut commands = [clang.launched(source, &["-c"])?, clang.command(source, &["-c"])?];
    for command in &mut commands {
        command.arg("-o").arg(bench.scratch("built.o"));
    }
    Ok((program.name.clone(), alternate(&mut commands, bench.rounds)?))
}

fn summary(bench: &Bench, what: &str, rows: &[Row]) -> String {
    let ratio = |series: &[Series]| series[0].ratio_to(&series[1], CPU);
    let cells = |(name, series): &Row| {
        let times = series.iter().map(Series::milliseconds);
        [name.clone(), ratio(series).to_string()].into_iter().chain(times).collect()
    };
    let mut cells: Vec<Vec<String>> = rows.iter().map(cells).collect();
    let mean = geometric_mean(rows.iter().map(|(_, series)| ratio(series).median));
    cells.push(vec!["**geometric mean**".to_owned(), format!("**{mean:.2}**")]);
    let (first, second) = (format!("CPU time to {what}"), format!("÷ {}", bench.clang_name()));
    table(&[&first, &second, "`coroc cc` ms: CPU (wall)", "clang ms: CPU (wall)"], &cells)
}
