//! Programs of any size, one for each way to grow. Each prints one number.
//!
//! They start from `argc`, which is 1, so that no compiler can work the number out.

use std::io::{Result, Write};

pub struct Shape {
    pub name: &'static str,
    pub extension: &'static str,
    /// The smaller of the two sizes: large enough that starting the compiler is a small part.
    pub size: u64,
    /// Writes the program, and gives what it prints.
    pub write: fn(&mut dyn Write, u64) -> Result<u64>,
}

pub const SHAPES: &[Shape] = &[
    Shape { name: "suspends", extension: "coro", size: 2000, write: suspends },
    Shape { name: "blocks", extension: "coro", size: 5000, write: blocks },
    Shape { name: "functions", extension: "coro", size: 500, write: functions },
    Shape { name: "creation sites", extension: "coro", size: 500, write: creation_sites },
    Shape { name: "live values", extension: "coro", size: 2000, write: live_values },
    Shape { name: "nested coroutines", extension: "coro", size: 200, write: nested_coroutines },
    Shape { name: "nested loops", extension: "coro", size: 200, write: nested_loops },
];

/// Gives back its argument, in a way that no pass sees through.
const OPAQUE: &str = "
internal global @cell = i64 0
internal fn @opaque(%x: i64) -> i64 noinline {
  store %x, @cell volatile
  %y = load i64 @cell volatile
  return %y
}";

/// Opens a generator of `i64` with the parameter `%x`.
fn open_generator(out: &mut dyn Write, name: &str) -> Result<()> {
    writeln!(out, "internal coro @{name}(%x: i64) {{\n  $promise = slot i64")
}

/// Yields `value` and ends the generator.
fn close_generator(out: &mut dyn Write, value: &str) -> Result<()> {
    writeln!(out, "  store {value}, $promise\n  suspend\n  suspend final\n}}")
}

/// Makes the generator, reads its first value into `%v{id}`, and destroys it.
fn take_first(out: &mut dyn Write, generator: &str, argument: &str, id: u64) -> Result<()> {
    writeln!(out, "  %h{id} = call @{generator}({argument})\n  %p{id} = coro.promise %h{id}, 8")?;
    writeln!(out, "  %v{id} = load i64 %p{id}\n  coro.destroy %h{id}")
}

/// Opens `main`, with 1 in `%v0`.
fn open_main(out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{OPAQUE}\nfn @main(%argc: i32) -> i32 {{\n  %v0 = zext %argc to i64")
}

fn close_main(out: &mut dyn Write, value: &str) -> Result<()> {
    writeln!(out, "  call @coro_print_i64({value})\n  return 0\n}}")
}

/// A `main` that prints the sum of all that `@values(1)` yields.
fn main_that_sums(out: &mut dyn Write) -> Result<()> {
    open_main(out)?;
    writeln!(
        out,
        "  %h = call @values(%v0)
  jump next(0)
next(%sum: i64):
  %done = coro.done %h
  branch %done, end, more
more:
  %p = coro.promise %h, 8
  %v = load i64 %p
  %new = add %sum, %v
  coro.resume %h
  jump next(%new)
end:
  coro.destroy %h"
    )?;
    close_main(out, "%sum")
}

fn suspends(out: &mut dyn Write, size: u64) -> Result<u64> {
    open_generator(out, "values")?;
    for i in 1..size {
        writeln!(out, "  %y{i} = add %x, {i}\n  store %y{i}, $promise\n  suspend")?;
    }
    close_generator(out, "%x")?;
    main_that_sums(out)?;
    Ok((1..=size).sum())
}

/// A chain of branches in a coroutine, each with a way out to one shared block.
fn blocks(out: &mut dyn Write, size: u64) -> Result<u64> {
    open_generator(out, "values")?;
    writeln!(out, "  %y0 = call @opaque(%x)")?;
    for i in 1..=size {
        writeln!(out, "  %z{i} = add %y{}, 1\n  %y{i} = call @opaque(%z{i})", i - 1)?;
        writeln!(out, "  %c{i} = icmp eq %y{i}, 0\n  branch %c{i}, out({i}), b{i}\nb{i}:")?;
    }
    writeln!(out, "  jump out(%y{size})\nout(%last: i64):")?;
    close_generator(out, "%last")?;
    main_that_sums(out)?;
    Ok(size + 1)
}

/// A chain of functions, each with a generator of its own.
fn functions(out: &mut dyn Write, size: u64) -> Result<u64> {
    writeln!(out, "fn @f0(%x: i64) -> i64 {{\n  return %x\n}}")?;
    for i in 1..=size {
        open_generator(out, &format!("g{i}"))?;
        writeln!(out, "  %y = call @opaque(%x)\n  %z = add %y, {i}")?;
        close_generator(out, "%z")?;
        writeln!(out, "fn @f{i}(%x: i64) -> i64 {{\n  %y = call @f{}(%x)", i - 1)?;
        take_first(out, &format!("g{i}"), "%y", 0)?;
        writeln!(out, "  return %v0\n}}")?;
    }
    open_main(out)?;
    writeln!(out, "  %result = call @f{size}(%v0)")?;
    close_main(out, "%result")?;
    Ok(1 + (1..=size).sum::<u64>())
}

/// One function that makes one generator after another.
fn creation_sites(out: &mut dyn Write, size: u64) -> Result<u64> {
    open_generator(out, "successor")?;
    writeln!(out, "  %y = call @opaque(%x)\n  %z = add %y, 1")?;
    close_generator(out, "%z")?;
    open_main(out)?;
    (1..=size).try_for_each(|i| take_first(out, "successor", &format!("%v{}", i - 1), i))?;
    close_main(out, &format!("%v{size}"))?;
    Ok(size + 1)
}

/// Values that are all live across the same two suspends.
fn live_values(out: &mut dyn Write, size: u64) -> Result<u64> {
    open_generator(out, "values")?;
    (1..=size).try_for_each(|i| writeln!(out, "  %y{i} = call @opaque({i})"))?;
    writeln!(out, "  store %x, $promise\n  suspend\n  suspend\n  %s0 = call @opaque(%x)")?;
    (1..=size).try_for_each(|i| writeln!(out, "  %s{i} = add %s{}, %y{i}", i - 1))?;
    close_generator(out, &format!("%s{size}"))?;
    main_that_sums(out)?;
    Ok(3 + (1..=size).sum::<u64>())
}

/// Each generator holds the next across a suspend, so that frames lie inside frames.
fn nested_coroutines(out: &mut dyn Write, size: u64) -> Result<u64> {
    open_generator(out, "g0")?;
    close_generator(out, "%x")?;
    for i in 1..=size {
        open_generator(out, &if i == size { "values".to_owned() } else { format!("g{i}") })?;
        writeln!(
            out,
            "  %h = call @g{}(%x)
  %p = coro.promise %h, 8
  %v = load i64 %p
  %y = add %v, 1
  store %y, $promise
  suspend destroy cancelled
  coro.resume %h
  coro.destroy %h
  suspend final
cancelled:
  coro.destroy %h
  return
}}",
            i - 1
        )?;
    }
    main_that_sums(out)?;
    Ok(size + 1)
}

/// Loops inside loops, each of which runs once, with a suspend in the innermost.
fn nested_loops(out: &mut dyn Write, size: u64) -> Result<u64> {
    open_generator(out, "values")?;
    for i in 1..=size {
        writeln!(out, "  jump head{i}(0)\nhead{i}(%i{i}: i64):\n  call @opaque(%i{i})")?;
    }
    writeln!(out, "  store %x, $promise\n  suspend")?;
    for i in (1..=size).rev() {
        writeln!(out, "  %n{i} = add %i{i}, 1\n  %c{i} = icmp ult %n{i}, %x")?;
        writeln!(out, "  branch %c{i}, head{i}(%n{i}), after{i}\nafter{i}:")?;
    }
    close_generator(out, "%n1")?;
    main_that_sums(out)?;
    Ok(2)
}
