//! C++ programs with any number of creation sites in one function. Each prints one number.

use std::io::{Result, Write};

use crate::shapes::Shape;

pub const SHAPES: &[Shape] = &[
    Shape { name: "C++ loops over generators", extension: "cpp", size: 50, write: loops },
    Shape { name: "C++ awaits", extension: "cpp", size: 50, write: awaits },
    Shape { name: "C++ sites that escape", extension: "cpp", size: 200, write: escapes },
    Shape { name: "C++ generators alive at once", extension: "cpp", size: 50, write: alive },
];

fn prelude(out: &mut dyn Write) -> Result<()> {
    let include = coro_tests::tests_dir().join("corpus/include");
    for header in ["generator.h", "task.h"] {
        writeln!(out, "#include \"{}\"", include.join(header).display())?;
    }
    writeln!(
        out,
        "#include <cstdio>
[[gnu::noinline]] long opaque(long x) {{ static volatile long cell; cell = x; return cell; }}
Generator<long> twice(long x) {{ for (int i = 0; i < 2; ++i) co_yield opaque(x); }}
Task<long> once(long x) {{ co_return opaque(x); }}
Generator<long> kept;
[[gnu::noinline]] long keep(Generator<long> new_one) {{ kept.swap(new_one); return kept.next(); }}"
    )
}

/// A `main` that runs `statements` and prints `sum`.
fn main_of(out: &mut dyn Write, statements: impl IntoIterator<Item = String>) -> Result<()> {
    writeln!(out, "int main(int one, char**) {{\n  long sum = 0;")?;
    statements.into_iter().try_for_each(|statement| writeln!(out, "  {statement}"))?;
    writeln!(out, "  std::printf(\"%ld\\n\", sum);\n}}")
}

fn loops(out: &mut dyn Write, size: u64) -> Result<u64> {
    prelude(out)?;
    main_of(out, (0..size).map(|i| format!("for (long x : twice(one + {i})) sum += x;")))?;
    Ok(2 * (1..=size).sum::<u64>())
}

fn awaits(out: &mut dyn Write, size: u64) -> Result<u64> {
    prelude(out)?;
    writeln!(out, "Task<long> all(long one) {{\n  long sum = 0;")?;
    (0..size).try_for_each(|i| writeln!(out, "  sum += co_await once(one + {i});"))?;
    writeln!(out, "  co_return sum;\n}}")?;
    main_of(out, ["sum = sync_wait(all(one));".to_owned()])?;
    Ok((1..=size).sum())
}

fn escapes(out: &mut dyn Write, size: u64) -> Result<u64> {
    prelude(out)?;
    main_of(out, (0..size).map(|i| format!("sum += keep(twice(one + {i}));")))?;
    Ok((1..=size).sum())
}

/// Each site has as many ways out as there are sites, since any later one may throw.
fn alive(out: &mut dyn Write, size: u64) -> Result<u64> {
    prelude(out)?;
    let made = (0..size).map(|i| format!("auto g{i} = twice(one + {i});"));
    main_of(out, made.chain((0..size).map(|i| format!("sum += g{i}.next();"))))?;
    Ok((1..=size).sum())
}
