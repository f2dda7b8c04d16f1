//! What ten times the input costs, in each way that an input can grow.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;

use coro_tests::process::succeed;
use coro_tests::{Result, coroc, profile_dir};

use crate::measure::{CPU, MEMORY, alternate};
use crate::shapes::{self, Shape};
use crate::table::table;
use crate::{Bench, cpp_shapes};

pub fn measure(bench: &Bench) -> Result<String> {
    let mut rows = Vec::new();
    let shapes = shapes::SHAPES.iter().chain(cpp_shapes::SHAPES);
    for shape in shapes.filter(|shape| shape.name.contains(&bench.only)) {
        eprintln!("growing {}", shape.name);
        let size = if bench.is_quick { 4 } else { shape.size };
        let mut commands = [builder(bench, shape, size)?, builder(bench, shape, 10 * size)?];
        let series = alternate(&mut commands, bench.rounds)?;
        let (small, large) = (&series[0], &series[1]);
        rows.push(vec![
            shape.name.to_owned(),
            format!("{size} → {}", 10 * size),
            format!("{:.1}", large.ratio_to(small, CPU)),
            format!("{:.1}", large.ratio_to(small, MEMORY)),
            format!("{} → {}", small.milliseconds(), large.milliseconds()),
            format!("{:.0} → {:.0}", small.median(MEMORY), large.median(MEMORY)),
        ]);
    }
    Ok(table(
        &["ten times the", "size", "CPU grows", "memory grows", "ms: CPU (wall)", "MiB"],
        &rows,
    ))
}

/// Writes the program, sees that it runs rightly, and gives the command that builds it.
fn builder(bench: &Bench, shape: &Shape, size: u64) -> Result<Command> {
    // Under a steady name, clang's IR is cached.
    let mut source = profile_dir().join(format!("{}-{size}.{}", shape.name, shape.extension));
    // A child's peak memory counts from this process's, so the text is never held whole.
    let write = || {
        let mut file = BufWriter::new(File::create(&source)?);
        let expected = (shape.write)(&mut file, size)?;
        file.flush().map(|()| expected)
    };
    let expected = write().map_err(|error| format!("{}: {error}", source.display()))?;
    if shape.extension == "cpp" {
        source = bench.clang.ir(&source)?;
    }
    let printed = succeed(coroc().arg("run").arg(&source))?.stdout;
    if printed.trim() != expected.to_string() {
        return Err(format!("{} at size {size} printed {printed}, not {expected}", shape.name));
    }
    let mut command = coroc();
    command.arg("build").arg(&source).arg("-o").arg(bench.scratch("grown.o"));
    Ok(command)
}
