//! `range`, `filter` and `map` as generators of the builder, against Rust's iterators.
//!
//! Each contender is this executable, run again with `--pipeline`.

use std::hint::black_box;
use std::process::Command;

use clap::ValueEnum;
use coroc::builder::Type::{I64, Ptr};
use coroc::builder::{Func, FunctionBuilder, IntCond, Linkage, ModuleBuilder, Signature, Value};
use coroc::{Host, Module, Options};

use crate::Bench;
use crate::measure::alternate;
use crate::table::races;

const ITEMS: u64 = 300_000_000;
const QUICK_ITEMS: u64 = 1000;

#[derive(Clone, Copy, ValueEnum)]
pub enum Contender {
    Builder,
    Rust,
}

pub fn measure(bench: &Bench) -> coro_tests::Result<String> {
    let executable = std::env::current_exe().map_err(|error| error.to_string())?;
    let mut commands = ["builder", "rust"].map(|contender| {
        let mut command = Command::new(&executable);
        command.args(["--pipeline", contender]).args(bench.is_quick.then_some("--quick"));
        command
    });
    let row = ("range, filter and map".to_owned(), alternate(&mut commands, bench.rounds)?);
    Ok(races(["CPU time to run", "÷ Rust", "coroc ms: CPU (wall)", "Rust ms: CPU (wall)"], &[row]))
}

/// Prints the sum of the squares of the numbers below a limit that three does not divide.
pub fn run(contender: Contender, is_quick: bool) -> coroc::Result<()> {
    let limit = black_box(if is_quick { QUICK_ITEMS } else { ITEMS });
    let total = match contender {
        Contender::Rust => {
            (0..limit).filter(|n| n % 3 != 0).map(|n| n.wrapping_mul(n)).fold(0, u64::wrapping_add)
        }
        Contender::Builder => {
            let jit = pipeline()?.jit(&Options::default(), &Host::new())?;
            // SAFETY: the code only does arithmetic, and divides by a constant.
            unsafe { jit.function::<u64, u64>("sum")? }.call(limit)
        }
    };
    println!("{total}");
    Ok(())
}

fn pipeline() -> coroc::Result<Module> {
    let mut module = ModuleBuilder::new();
    let range = range(&mut module)?;
    let filter = adaptor(&mut module, "filter", |b, item| {
        let (keep, skip) = (b.create_block(), b.create_block());
        let (three, zero) = (b.iconst(I64, 3), b.iconst(I64, 0));
        let rest = b.urem(item, three);
        let is_wanted = b.icmp(IntCond::Ne, rest, zero);
        b.brif(is_wanted, keep, &[], skip, &[]);
        b.switch_to_block(keep);
        b.yield_(item);
        b.jump(skip, &[]);
        b.switch_to_block(skip);
    })?;
    let map = adaptor(&mut module, "map", |b, item| {
        let square = b.imul(item, item);
        b.yield_(square);
    })?;

    let sum = module.declare("sum", Linkage::Export, &Signature::function(&[I64], &[I64]))?;
    let mut b = module.define(sum);
    let (mut source, total) = (b.param(0), b.declare_var("total", I64));
    for stage in [range, filter, map] {
        source = b.call(stage, &[source])[0];
        b.defer_destroy(source);
    }
    for_each(&mut b, source, |b, item| {
        let before = b.use_var(total);
        let after = b.iadd(before, item);
        b.def_var(total, after);
    });
    let result = b.use_var(total);
    b.return_(&[result]);
    b.finish()?;
    module.finish()
}

fn range(module: &mut ModuleBuilder) -> coroc::Result<Func> {
    let range = module.declare("range", Linkage::Export, &Signature::generator(&[I64], I64))?;
    let mut b = module.define(range);
    let [test, body, exit] = [(); 3].map(|()| b.create_block());
    let (limit, counter) = (b.param(0), b.declare_var("counter", I64));
    b.jump(test, &[]);

    b.switch_to_block(test);
    let number = b.use_var(counter);
    let is_below = b.icmp(IntCond::Ult, number, limit);
    b.brif(is_below, body, &[], exit, &[]);

    b.switch_to_block(body);
    b.yield_(number);
    let one = b.iconst(I64, 1);
    let next = b.iadd(number, one);
    b.def_var(counter, next);
    b.jump(test, &[]);

    b.switch_to_block(exit);
    b.return_(&[]);
    b.finish()?;
    Ok(range)
}

/// A generator that borrows another, and runs `step` for each of its items.
fn adaptor(
    module: &mut ModuleBuilder,
    name: &str,
    step: impl FnOnce(&mut FunctionBuilder, Value),
) -> coroc::Result<Func> {
    let adaptor = module.declare(name, Linkage::Export, &Signature::generator(&[Ptr], I64))?;
    let mut b = module.define(adaptor);
    let source = b.param(0);
    for_each(&mut b, source, step);
    b.return_(&[]);
    b.finish()?;
    Ok(adaptor)
}

fn for_each(
    b: &mut FunctionBuilder,
    source: Value,
    step: impl FnOnce(&mut FunctionBuilder, Value),
) {
    let (round, exit) = (b.create_block(), b.create_block());
    b.jump(round, &[]);
    b.switch_to_block(round);
    let item = b.next(source, I64, exit);
    step(b, item);
    b.jump(round, &[]);
    b.switch_to_block(exit);
}
