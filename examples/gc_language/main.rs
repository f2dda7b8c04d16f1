//! A subset of Python with a moving collector, on cranelift-frontend and coroc's markers.
//!
//!     cargo run --release --example gc_language
//!
//! `clif` has the markers, `jit` the stack maps and the walk of the stack, and `heap` the collector. The language has
//! generators, async functions, async generators and `try`, with these additions:
//!
//! | Form | Meaning |
//! |---|---|
//! | `f(x)` | If `f` is a routine, a heap object owns it. |
//! | `with owned(f(x)) as g:` | The scope owns it, and destroys it without closing it. |
//! | `yield from owned(f(x))`, `await owned(f(x))` | The expression owns it. |
//! | `with deferred(x):` | Prints `x` as the scope is left, or as its routine is destroyed. |
//! | `await pause()` | Is pending once. |
//! | `poll(t)`, `interrupt(t, error)`, `cancel(t)` | A task's `send(None)`, `throw` and `close`, outside async functions. |
//! | `collect()` | Destroys the routines that are unreachable. |
//! | `backtrace(t)`, `survivors()` | Print where a routine waits, and which integers are alive. |
//! | `number(x)` | An integer's last two digits, and 0 for any other value. |

mod clif;
mod heap;
mod jit;
mod lower;
mod runtime;
mod syntax;
mod target;

use std::error::Error;
use std::fmt::Write;

use coroc::{Options, Verdict};

fn demo() -> Result<String, Box<dyn Error>> {
    let mut options = Options::default();
    options.remarks = true;
    let compiled = jit::Compiled::new("demo.toy", include_str!("demo.toy"), &options)?;
    let remarks = &compiled.report.remarks;
    let elided = remarks.iter().filter(|it| matches!(it.verdict, Verdict::Elided { .. })).count();
    let (sites, roots) = (remarks.len(), Box::new(compiled.stack_maps.clone()));
    // SAFETY: the demo has no type errors, and these are its stack maps.
    let trace = unsafe { compiled.run(roots) };

    let mut text = trace.output;
    writeln!(text, "finalised: {}", trace.finalised.join(", "))?;
    writeln!(text, "{} collections; {elided} of {sites} sites elided", trace.survivors.len())?;
    Ok(text)
}

fn main() -> Result<(), Box<dyn Error>> {
    print!("{}", demo()?);
    Ok(())
}

#[test]
fn the_demo_runs() {
    let expected = "\
10 11 13
cleanup accumulate
20 25
cleanup accumulate
[13, 25]
5 4 3
count ends at 3
the task waits
  in serve at demo.toy:37
  in fetch at demo.toy:33
  in read at demo.toy:29
cleanup serve
StopIteration(42)
finalised: cleanup accumulate
65 collections; 5 of 9 sites elided
";
    assert_eq!(demo().unwrap(), expected);
}
