//! The speed of generated code: coroc, clang -O2, g++ -O2, and a plain loop as the limit.

use std::process::Command;

use coro_tests::process::succeed;
use coro_tests::{Program, Result, coroc, root_dir};

use crate::measure::{CPU, Series, alternate, geometric_mean};
use crate::table::table;
use crate::{Bench, chart};

/// The contenders' positions.
const COROC: usize = 0;
const CLANG: usize = 1;
const GCC: usize = 2;
const PLAIN: usize = 3;

/// The tables, and the chart.
pub fn measure(bench: &Bench) -> Result<(String, String)> {
    let mut results: Vec<(String, Vec<Series>)> = Vec::new();
    for program in
        Program::all().iter().filter(|p| p.folder == "bench" && p.name.contains(&bench.only))
    {
        let name = program.name.trim_start_matches("bench/");
        eprintln!("running {name}");
        results.push((
            name.to_owned(),
            alternate(&mut contenders(bench, program, name)?, bench.rounds)?,
        ));
    }

    let clang = bench.clang_name();
    let pairs = [(COROC, CLANG), (COROC, GCC), (COROC, PLAIN)];
    let ratio = |series: &[Series], (own, other): (usize, usize)| {
        Some(series.get(own)?.ratio_to(series.get(other)?, CPU))
    };
    let row = |name: &str, cells: Vec<String>| [vec![name.to_owned()], cells].concat();
    let mut ratios: Vec<_> = results
        .iter()
        .map(|(name, series)| {
            row(name, pairs.iter().filter_map(|&p| Some(ratio(series, p)?.to_string())).collect())
        })
        .collect();
    let means = pairs.map(|pair| {
        let known: Vec<f64> =
            results.iter().filter_map(|(_, series)| Some(ratio(series, pair)?.median)).collect();
        format!("**{:.2}**", geometric_mean(known.into_iter()))
    });
    ratios.push(row("**geometric mean**", means.to_vec()));
    let times: Vec<_> = results
        .iter()
        .map(|(name, series)| row(name, series.iter().map(Series::milliseconds).collect()))
        .collect();
    let markdown = format!(
        "{}\n{}",
        table(
            &["CPU time of coroc's code", &format!("÷ {clang}"), "÷ g++", "÷ plain loop"],
            &ratios
        ),
        table(&["ms: CPU (wall)", "coroc", &clang, "g++", "plain loop"], &times),
    );

    let groups = results.iter().map(|(name, series)| chart::Group {
        name,
        bars: [COROC, GCC, PLAIN].iter().filter_map(|&own| ratio(series, (own, CLANG))).collect(),
    });
    let title = format!("CPU time as a share of {clang} -O2's (shorter is faster)");
    Ok((
        markdown,
        chart::draw(&title, &["coroc", "g++ -O2", "plain loop"], &groups.collect::<Vec<_>>()),
    ))
}

fn contenders(bench: &Bench, program: &Program, name: &str) -> Result<Vec<Command>> {
    let (source, clang) = (&program.sources[0], bench.clang.clone().with(&["-DNO_PROBE"]));
    let (ours, by_gcc) = (bench.scratch(name), bench.scratch(&format!("{name}-gcc")));
    let mut build = coroc();
    build.args(["build", "--emit=exe", "--linker"]).arg(&clang.program);
    succeed(build.arg(clang.ir(source)?).arg("-o").arg(&ours))?;
    succeed(
        Command::new("g++")
            .args(["-std=c++20", "-O2", "-DNO_PROBE"])
            .arg(source)
            .arg("-o")
            .arg(&by_gcc),
    )?;
    let mut executables = vec![ours, clang.compile(source, &[], "exe")?, by_gcc];
    let plain = root_dir().join(format!("bench/plain/{name}.cpp"));
    if plain.exists() {
        executables.push(clang.compile(&plain, &[], "exe")?);
    }
    let command = |path: &std::path::PathBuf| {
        let mut command = bench.executable(path)?;
        command.args(bench.is_quick.then_some("25"));
        Ok(command)
    };
    executables.iter().map(command).collect()
}
