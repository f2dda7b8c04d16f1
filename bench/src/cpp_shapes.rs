//! C++ programs of any size, most with all their creation sites in one function. Each prints one number.

use std::io::{Result, Write};

use crate::shapes::Shape;

pub const SHAPES: &[Shape] = &[
    Shape { name: "C++ loops over generators", extension: "cpp", size: 50, write: loops },
    Shape { name: "C++ awaits", extension: "cpp", size: 50, write: awaits },
    Shape { name: "C++ sites that escape", extension: "cpp", size: 200, write: escapes },
    Shape { name: "C++ generators alive at once", extension: "cpp", size: 50, write: alive },
    Shape { name: "C++ tasks alive at once", extension: "cpp", size: 100, write: tasks_alive },
    Shape { name: "C++ tasks in a when_all", extension: "cpp", size: 20, write: when_all },
    Shape { name: "C++ futures in a tuple", extension: "cpp", size: 5, write: futures },
    Shape { name: "C++ awaits of an eager owner", extension: "cpp", size: 8, write: eager_owner },
    Shape { name: "C++ locals", extension: "cpp", size: 800, write: locals },
    Shape { name: "C++ children of a tree node", extension: "cpp", size: 1, write: owning_tree },
];

fn prelude(out: &mut dyn Write) -> Result<()> {
    let include = coro_tests::tests_dir().join("corpus/include");
    for header in ["generator.h", "task.h", "when_all.h"] {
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
    for statement in statements {
        writeln!(out, "  {statement}")?;
    }
    writeln!(out, "  std::printf(\"%ld\\n\", sum);\n}}")
}

/// A task that runs `statements` and returns `sum`, and a `main` that prints its result.
fn task_of(out: &mut dyn Write, statements: impl IntoIterator<Item = String>) -> Result<()> {
    writeln!(out, "Task<long> all(long one) {{\n  long sum = 0;")?;
    for statement in statements {
        writeln!(out, "  {statement}")?;
    }
    writeln!(out, "  co_return sum;\n}}")?;
    main_of(out, ["sum = sync_wait(all(one));".to_owned()])
}

fn loops(out: &mut dyn Write, size: u64) -> Result<u64> {
    prelude(out)?;
    main_of(out, (0..size).map(|i| format!("for (long x : twice(one + {i})) sum += x;")))?;
    Ok(2 * (1..=size).sum::<u64>())
}

fn awaits(out: &mut dyn Write, size: u64) -> Result<u64> {
    prelude(out)?;
    task_of(out, (0..size).map(|i| format!("sum += co_await once(one + {i});")))?;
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

/// Each task is a named local of one coroutine, which awaits them after it has made them all.
fn tasks_alive(out: &mut dyn Write, size: u64) -> Result<u64> {
    prelude(out)?;
    let made = (0..size).map(|i| format!("Task<long> t{i} = once(one + {i});"));
    task_of(out, made.chain((0..size).map(|i| format!("sum += co_await t{i};"))))?;
    Ok((1..=size).sum())
}

/// The awaiter of `when_all` owns one more coroutine for each task.
fn when_all(out: &mut dyn Write, size: u64) -> Result<u64> {
    prelude(out)?;
    let made = (0..size).map(|i| format!("Task<long> t{i} = once(one + {i});"));
    let tasks: Vec<String> = (0..size).map(|i| format!("t{i}")).collect();
    let awaited = format!("co_await when_all({});", tasks.join(", "));
    let summed = tasks.iter().map(|task| format!("sum += {task}.result();"));
    task_of(out, made.chain([awaited]).chain(summed))?;
    Ok((1..=size).sum())
}

/// Each future may be moved out of the tuple, and its destructor branches on an atomic, so the
/// number of paths is exponential.
fn futures(out: &mut dyn Write, size: u64) -> Result<u64> {
    out.write_all(include_bytes!("../shapes/futures.h"))?;
    main_of(out, [format!("sum = take_some(one, std::make_integer_sequence<int, {size}>{{}});")])?;
    Ok((0..size).filter(|i| i % 3 == 1).map(|i| 2 * i + 2).sum())
}

/// A coroutine that starts at once owns a handle, and may suspend at each await before it hands
/// the handle on.
fn eager_owner(out: &mut dyn Write, size: u64) -> Result<u64> {
    out.write_all(include_bytes!("../shapes/eager_owner.h"))?;
    writeln!(out, "Job session(Job first, long& sum) {{")?;
    for i in 1..=size {
        writeln!(out, "  if (ready) {{ co_await Io{{}}; sum += {i}; }}")?;
    }
    writeln!(out, "  parked = std::exchange(first.handle, {{}});\n}}")?;
    main_of(out, ["Job job = session(child(), sum);", "parked.destroy();"].map(String::from))?;
    Ok((1..=size).sum())
}

/// One coroutine declares all its locals, and then branches on each.
fn locals(out: &mut dyn Write, size: u64) -> Result<u64> {
    prelude(out)?;
    let declared = (0..size).map(|i| format!("int flag{i} = {};", i % 2));
    task_of(out, declared.chain((0..size).map(|i| format!("if (flag{i}) sum += one;"))))?;
    Ok(size / 2)
}

/// A node owns its children, so its destructor calls itself once for each. Inlining those calls
/// must not grow without bound.
fn owning_tree(out: &mut dyn Write, size: u64) -> Result<u64> {
    prelude(out)?;
    writeln!(out, "#include <memory>\nstruct Node {{\n  long depth;")?;
    for i in 0..size {
        writeln!(out, "  std::unique_ptr<Node> child{i};")?;
    }
    let children = ", tree(depth - 1)".repeat(size as usize);
    writeln!(
        out,
        "}};
std::unique_ptr<Node> tree(long depth) {{
  return std::unique_ptr<Node>(depth == 0 ? nullptr : new Node{{depth{children}}});
}}
Generator<long> depths(const Node* node) {{
  for (; node; node = node->child0.get()) co_yield node->depth;
}}"
    )?;
    let walk = ["auto root = tree(one + 2);", "for (long x : depths(root.get())) sum += x;"];
    main_of(out, walk.map(String::from))?;
    Ok(3 + 2 + 1)
}
