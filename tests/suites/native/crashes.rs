//! A crash in generated code is reported with its function and line, and ends the process by its signal.

use std::os::unix::process::ExitStatusExt;

use libtest_mimic::Trial;

use crate::ways::Way;
use crate::{expect, save};

/// A name, the body of `@victim`, whose first line is to be reported, and the cause.
const CASES: [(&str, &str, &str); 6] = [
    ("trap", "trap\nreturn 0", "trap"),
    ("unreachable", "unreachable", "unreachable code was reached"),
    ("load", "%v = load i32 %null volatile\nreturn %v", "invalid memory access"),
    ("division", "%v = udiv 7, %zero\nreturn %v", "division by zero"),
    ("library", "%v = call @puts(%null)\nreturn %v", "invalid memory access"),
    ("call", "%v = call %null() as () -> i32\nreturn %v", "call to an invalid address"),
];
const PROLOGUE: &str = "fn @puts(ptr) -> i32\nglobal @nothing = i64 0\nfn @main() -> i32 {\n\
    %null = load ptr @nothing volatile\n%zero = load i32 @nothing volatile\n\
    %v = call @victim(%null, %zero)\nreturn %v\n}\nfn @victim(%null: ptr, %zero: i32) -> i32 noinline {\n";
const RECURSION: &str = "%v = call @victim(%null, %zero)\nstore %v, @nothing volatile\nreturn %v";

pub fn trials(way: Way) -> Vec<Trial> {
    let line = Some(PROLOGUE.lines().count() + 1);
    let cases = CASES.map(|(name, body, cause)| (name, body, cause, line));
    // The stack may run out in the prologue or at the call.
    let cases = cases.into_iter().chain([("recursion", RECURSION, "stack overflow", None)]);
    let trial =
        |(name, body, cause, line): (&'static str, &'static str, &'static str, Option<usize>)| {
            way.trial(&format!("crashes/{name}"), move || {
                let source = save(&format!("{name}.coro"), &format!("{PROLOGUE}{body}\n}}\n"))?;
                // The optimiser may drop what is undefined behaviour.
                let run = way.run(&[source], &[], &["-O0"])?;
                let place = format!(
                    "{name}.coro:{}",
                    line.map_or(String::new(), |line| format!("{line}:"))
                );
                let is_told =
                    [cause, "`victim`", &place].iter().all(|part| run.stderr.contains(part));
                expect(is_told && run.status.signal().is_some(), || format!("{run:?}"))
            })
        };
    cases.map(trial).collect()
}
