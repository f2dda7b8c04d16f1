//! What delegation costs: a step of a deep chain against one of a short chain, and a recursive walk of a tree against
//! Rust's boxed iterators. Rust steps the routines, and all run in this process.

use std::fmt::Write;
use std::hint::black_box;

use coroc::builder::Type::{I64, Ptr};
use coroc::builder::{IntCond, Linkage, ModuleBuilder, Signature};
use coroc::routine::{Outcome, Routine, RoutineType};
use coroc::{Host, Jit, Options};

use crate::Bench;
use crate::measure::Spread;

/// How many routines the deep chain has. The short one has one.
const DEPTH: i64 = 10_000;
const STEPS: u64 = 30_000_000;
const TREE_HEIGHT: u32 = 20;

#[repr(C)]
struct Node {
    left: Option<Box<Node>>,
    right: Option<Box<Node>>,
    value: u64,
}

fn tree(height: u32, next: &mut u64) -> Option<Box<Node>> {
    let left = tree(height.checked_sub(1)?, next);
    *next += 1;
    Some(Box::new(Node { left, value: *next, right: tree(height - 1, next) }))
}

fn boxed_walk(node: &Node) -> Box<dyn Iterator<Item = u64> + '_> {
    let [left, right] = [&node.left, &node.right]
        .map(|child| child.as_deref().map(boxed_walk).into_iter().flatten());
    Box::new(left.chain([node.value]).chain(right))
}

pub fn measure(bench: &Bench) -> coro_tests::Result<String> {
    let jit = compile().map_err(|error| error.to_string())?;
    // SAFETY: `chain` touches no memory, and `walk` only reads the tree, which outlives it.
    let (chain, walk) = unsafe {
        let chain =
            jit.routine::<i64, u64, (), (), ()>("chain").map_err(|error| error.to_string())?;
        (
            chain,
            jit.routine::<*const Node, u64, (), (), ()>("walk")
                .map_err(|error| error.to_string())?,
        )
    };
    let (steps, height) = if bench.is_quick { (100, 4) } else { (STEPS, TREE_HEIGHT) };
    let (mut deep, mut short, mut nodes) = (chain.call(DEPTH), chain.call(1), 0);
    let root = tree(height, &mut nodes).expect("it has a height");
    let step = |routine: &mut Routine<u64>| {
        (0..steps).map(|_| u64::from(matches!(routine.send(()), Outcome::Yielded(_)))).sum()
    };
    // Mixing each item in makes the result depend on their order.
    let digest = |digest: u64, item: u64| digest.rotate_left(1) ^ item;
    let rows = [
        (
            format!("a step at depth {DEPTH} ÷ one at depth 1"),
            race(bench, steps, [&mut || step(&mut deep), &mut || step(&mut short)])?,
        ),
        (
            format!("a walk of {nodes} nodes ÷ Rust's boxed iterators"),
            race(
                bench,
                nodes,
                [
                    &mut || walk.call(&raw const *root).into_iter().flatten().fold(0, digest),
                    &mut || boxed_walk(black_box(&root)).fold(0, digest),
                ],
            )?,
        ),
    ];
    let mut table =
        "| CPU time | Ratio | ns for each item | The other's ns |\n|---|---|---|---|\n".to_owned();
    for (name, [ratio, own, other]) in rows {
        _ = writeln!(table, "| {name} | {ratio} | {:.1} | {:.1} |", own.median, other.median);
    }
    Ok(table)
}

/// Runs both in each round. Gives the ratio of their times, and the nanoseconds of each for one item.
fn race(
    bench: &Bench,
    items: u64,
    mut contenders: [&mut dyn FnMut() -> u64; 2],
) -> coro_tests::Result<[Spread; 3]> {
    let mut rounds = Vec::new();
    for _ in 0..bench.rounds {
        let [(own, result), (other, expected)] = contenders.each_mut().map(|run| {
            let (start, result) = (cpu_nanoseconds(), run());
            ((cpu_nanoseconds() - start) / items as f64, result)
        });
        if result != expected {
            return Err(format!("one contender gives {result}, and the other {expected}"));
        }
        rounds.push([own / other, own, other]);
    }
    Ok([0, 1, 2].map(|column| Spread::of(rounds.iter().map(|round| round[column]).collect())))
}

fn cpu_nanoseconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

fn compile() -> coroc::Result<Jit> {
    let (mut module, ty) = (ModuleBuilder::new(), RoutineType::new().yields([I64]));

    // def chain(n): if n > 1: yield from chain(n - 1); while True: yield n
    let chain = module.declare("chain", Linkage::Export, &Signature::routine(&[I64], &ty))?;
    let mut b = module.define(chain);
    let (n, one, [deeper, forever]) =
        (b.param(0), b.iconst(I64, 1), [(); 2].map(|()| b.create_block()));
    let has_more = b.icmp(IntCond::Sgt, n, one);
    b.brif(has_more, deeper, &[], forever, &[]);
    b.switch_to_block(deeper);
    let less = b.isub(n, one);
    let child = b.call(chain, &[less])[0];
    b.delegate(child, &ty);
    b.jump(forever, &[]);
    b.switch_to_block(forever);
    b.yield_(n);
    b.jump(forever, &[]);
    b.finish()?;

    // def walk(node): if node.left: yield from walk(node.left); yield node.value; if node.right: yield from walk(node.right)
    let walk = module.declare("walk", Linkage::Export, &Signature::routine(&[Ptr], &ty))?;
    let mut b = module.define(walk);
    let node = b.param(0);
    for offset in [std::mem::offset_of!(Node, left), std::mem::offset_of!(Node, right)] {
        let (subtree, null) = (b.load(Ptr, node, offset as i32), b.iconst(Ptr, 0));
        let (exists, [descend, rest]) =
            (b.icmp(IntCond::Ne, subtree, null), [(); 2].map(|()| b.create_block()));
        b.brif(exists, descend, &[], rest, &[]);
        b.switch_to_block(descend);
        let child = b.call(walk, &[subtree])[0];
        b.delegate(child, &ty);
        b.jump(rest, &[]);
        b.switch_to_block(rest);
        if offset == std::mem::offset_of!(Node, left) {
            let value = b.load(I64, node, std::mem::offset_of!(Node, value) as i32);
            b.yield_(value);
        }
    }
    b.return_(&[]);
    b.finish()?;
    module.finish()?.jit(&Options::default(), &Host::new())
}
