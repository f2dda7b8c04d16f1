//! `coroc build X.ll` against `clang++ -O2 -c X.ll`, on the IR of real programs: the time, and the size of the code.

use std::path::Path;
use std::process::Command;

use coro_tests::process::{finish, succeed};
use coro_tests::{Program, Result};

use crate::Bench;
use crate::measure::{CPU, MEMORY, alternate, geometric_mean};
use crate::table::{mean_row, table};

pub fn measure(bench: &Bench) -> Result<String> {
    let mut programs = Program::in_folder("bench");
    programs.retain(|program| program.name == "bench/recursive_fib");
    if !bench.is_quick {
        programs = [bench.programs("real"), bench.programs("libraries")].concat();
    }
    let (mut times, mut time_ratios) = (Vec::new(), Vec::new());
    let (mut sizes, mut size_ratios) = (Vec::new(), Vec::new());
    for program in programs {
        eprintln!("compiling {}", program.name);
        let ir = bench.clang_for(&program).ir(&program.sources[0])?;
        let (mut commands, objects) = bench.compilers(&ir);
        let series = alternate(&mut commands, bench.rounds)?;

        let (ours, theirs) = (&series[0], &series[1]);
        time_ratios.push(ours.ratio_to(theirs, CPU).median);
        times.push(vec![
            program.name.clone(),
            ours.ratio_to(theirs, CPU).to_string(),
            ours.milliseconds(),
            theirs.milliseconds(),
            format!("{:.0}", ours.median(MEMORY)),
            format!("{:.0}", theirs.median(MEMORY)),
            format!("{:.1}", ir.metadata().map_err(|error| error.to_string())?.len() as f64 / 1e6),
        ]);

        let [ours, theirs] = objects.map(|object| linked_kibibytes(bench, &program, &object));
        let (ours, theirs) = (ours?, theirs?);
        size_ratios.push(ours / theirs);
        sizes.push(vec![
            program.name,
            format!("{:.2}", ours / theirs),
            format!("{ours:.1}"),
            format!("{theirs:.1}"),
        ]);
    }
    times.push(mean_row(geometric_mean(time_ratios.into_iter())));
    sizes.push(mean_row(geometric_mean(size_ratios.into_iter())));
    let [time, size] = ["CPU", "code"].map(|what| format!("{what} ÷ {}", bench.clang_name()));
    let headings = [
        "program",
        &time,
        "coroc ms: CPU (wall)",
        "clang ms: CPU (wall)",
        "coroc MiB",
        "clang MiB",
        "IR MB",
    ];
    let sizes = table(&["program", &size, "coroc KiB", "clang KiB"], &sizes);
    Ok(format!("{}\n{sizes}", table(&headings, &times)))
}

/// The size of the linked program's code. It is run first: a quick compiler whose object is wrong has not won.
fn linked_kibibytes(bench: &Bench, program: &Program, object: &Path) -> Result<f64> {
    let linked = bench.link(program, object)?;
    let run = finish(&mut bench.executable(&linked)?, b"")?;
    program.judge(&run).map_err(|fault| format!("{}: {fault}", object.display()))?;

    let sections = succeed(Command::new("size").arg("-A").arg(&linked))?.stdout;
    let text = sections.lines().find_map(|line| line.strip_prefix(".text "));
    let bytes = text.and_then(|figures| figures.split_whitespace().next()?.parse::<f64>().ok());
    Ok(bytes.ok_or(format!("{} has no code", linked.display()))? / 1024.0)
}
