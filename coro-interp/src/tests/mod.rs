//! Small programs, each with the output that it gives or the fault that ends it.

mod coroutines;
mod faults;
mod library;
mod values;

use crate::{Config, End, Outcome};

/// What the programs may use without declaring it.
const PRELUDE: &str = r#"
fn @printf(ptr, ...) -> i32 nounwind
fn @malloc(i64) -> ptr nounwind
fn @free(ptr) nounwind
fn @__cxa_allocate_exception(i64) -> ptr nounwind
fn @__cxa_throw(ptr, ptr, ptr) noreturn
fn @__cxa_begin_catch(ptr) -> ptr nounwind
fn @__cxa_end_catch()
global @_ZTIi size 16
global @cell = i64 0
fn @throw(%code: i32) {
  %e = call @__cxa_allocate_exception(4)
  store %code, %e
  call @__cxa_throw(%e, @_ZTIi, null)
  unreachable
}
coro @count(%limit: i32) {
  $promise = slot i32
  jump loop(0)
loop(%i: i32):
  %more = icmp slt %i, %limit
  branch %more, yield, done
yield:
  store %i, $promise
  suspend
  %next = add %i, 1
  jump loop(%next)
done:
  suspend final
}
"#;

fn run_with(source: &str, config: &Config) -> Outcome {
    let module = coro_ir::text::parse(&format!("{source}\n{PRELUDE}"), "test.coro");
    let module = module.unwrap_or_else(|error| panic!("{error}\n{source}"));
    coro_ir::verify(&module).unwrap_or_else(|error| panic!("{error}\n{source}"));
    crate::run(&module, config)
}

fn run(source: &str) -> Outcome {
    run_with(source, &Config::default())
}

/// A program whose `main` is these lines.
fn main_of(lines: &str) -> String {
    format!("fn @main() {{\n{}\nreturn\n}}", lines.replace(" | ", "\n"))
}

/// The program exits with 0, leaks nothing, and prints these words.
#[track_caller]
fn check_output(source: &str, words: &str) {
    let outcome = run(source);
    assert_eq!((outcome.end, outcome.leaks), (End::Exited(0), vec![]));
    let output = String::from_utf8_lossy(&outcome.stdout);
    assert_eq!(output.lines().collect::<Vec<_>>().join(" "), words);
}

/// The program ends with the fault that a comment `; fault: CODE` names, on that comment's line.
#[track_caller]
fn check_fault(source: &str) -> crate::Fault {
    let marked = |(index, line): (usize, &str)| {
        Some((index as u32 + 1, line.split_once("; fault: ")?.1.to_owned()))
    };
    let expected = source.lines().enumerate().find_map(marked).expect("a marked line");
    let end = run(source).end;
    let End::Fault(fault) = end else { panic!("{end:?}\n{source}") };
    assert_eq!((fault.at[0].1.line, fault.code.word().to_owned()), expected, "{fault:?}\n{source}");
    fault
}
