//! What ten times the input costs, in each way that an input can grow.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use coro_tests::process::succeed;
use coro_tests::{Result, coroc, profile_dir};

use crate::measure::{CPU, MEMORY, alternate};
use crate::shapes::{self, Shape};
use crate::table::table;
use crate::{Bench, cpp_shapes};

/// The two sizes under `--quick`, unless a shape's own is smaller.
const QUICK_SIZES: [u64; 2] = [4, 8];

pub fn measure(bench: &Bench) -> Result<String> {
    let mut rows = Vec::new();
    let shapes = shapes::SHAPES.iter().chain(cpp_shapes::SHAPES);
    for shape in shapes.filter(|shape| shape.name.contains(&bench.only)) {
        eprintln!("growing {}", shape.name);
        let sizes = match bench.is_quick {
            true => QUICK_SIZES.map(|size| size.min(shape.size)),
            false => [shape.size, 10 * shape.size],
        };
        let inputs = [input(bench, shape, sizes[0])?, input(bench, shape, sizes[1])?];
        let mut commands = vec![coroc_build(bench, &inputs[0]), coroc_build(bench, &inputs[1])];
        if shape.extension == "cpp" {
            commands.push(clang_build(bench, &inputs[1]));
        }
        let series = alternate(&mut commands, bench.rounds)?;
        let (small, large, clang) = (&series[0], &series[1], series.get(2));
        rows.push(vec![
            shape.name.to_owned(),
            format!("{} → {}", sizes[0], sizes[1]),
            format!("{:.1}", large.ratio_to(small, CPU)),
            format!("{:.1}", large.ratio_to(small, MEMORY)),
            format!("{} → {}", small.milliseconds(), large.milliseconds()),
            format!("{:.0} → {:.0}", small.median(MEMORY), large.median(MEMORY)),
            clang.map_or_else(String::new, |clang| large.ratio_to(clang, CPU).to_string()),
        ]);
    }
    let ratio = format!("larger's CPU ÷ {}", bench.clang_name());
    Ok(table(
        &["ten times the", "size", "CPU grows", "memory grows", "ms: CPU (wall)", "MiB", &ratio],
        &rows,
    ))
}

fn coroc_build(bench: &Bench, input: &Path) -> Command {
    let mut command = coroc();
    command.arg("build").arg(input).arg("-o").arg(bench.scratch("grown.o"));
    command
}

fn clang_build(bench: &Bench, ir: &Path) -> Command {
    let mut command = Command::new(&bench.clang.program);
    command.args(["-O2", "-c", "-w"]).arg(ir).arg("-o").arg(bench.scratch("grown.o"));
    command
}

/// Writes the program, sees that it runs rightly, and gives its `.coro` file or clang's IR of it.
fn input(bench: &Bench, shape: &Shape, size: u64) -> Result<PathBuf> {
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
    let mut run = coroc();
    run.arg("run").arg(&source).env("LD_LIBRARY_PATH", bench.clang.library_dir()?);
    let printed = succeed(&mut run)?.stdout;
    if printed.trim() != expected.to_string() {
        return Err(format!("{} at size {size} printed {printed}, not {expected}", shape.name));
    }
    Ok(source)
}
