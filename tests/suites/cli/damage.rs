//! Real LLVM IR, CLIF or `.coro` text with one line damaged gets a result or an error with its place, and never a panic.

use std::panic::catch_unwind;

use coro_tests::{Clang, read, tests_dir};
use coroc::{Module, Options};
use fastrand::Rng;

use crate::Sandbox;

/// How many damaged copies of each file are tried, unless `$COROC_DAMAGE` says.
const COPIES: u64 = 150;

const EXTREMES: &[&str] = &[
    "0",
    "-1",
    "255",
    "4294967296",
    "18446744073709551615",
    "undef",
    "poison",
    "null",
    "none",
    "void",
    "i1",
    "i7",
    "i128",
    "i129",
    "half",
    "token",
    "ptr",
    "{}",
    "<3 x i1>",
    "[0 x i8]",
    "%0",
    "!0",
    "\"",
    "(",
    "}",
    "\u{e9}",
];

fn damaged(text: &str, rng: &mut Rng) -> String {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let at = rng.usize(..lines.len());
    let near = (at + rng.usize(..24)).saturating_sub(12).min(lines.len() - 1);
    let pieces = |line: &str| -> Vec<String> {
        let spaced = line.split_inclusive([' ', '(']).flat_map(|piece| {
            let (word, end) = piece.split_at(piece.trim_end_matches([' ', ',', '(', ')']).len());
            [word.to_owned(), end.to_owned()]
        });
        spaced.filter(|piece| !piece.is_empty()).chain([String::new()]).collect()
    };
    let (mut own, other) = (pieces(&lines[at]), pieces(&lines[near]));
    let place = rng.usize(..own.len());
    match rng.u8(..8) {
        0 => own.clear(),
        1 => own.extend(["\n".to_owned(), lines[near].clone()]),
        2 => own = vec![std::mem::replace(&mut lines[near], own.concat())],
        3 => own.truncate(place),
        4 => own[place] = rng.choice(EXTREMES).unwrap().to_string(),
        5 => own[place] = rng.choice(other).unwrap(),
        // A name or a number in place of another is the likeliest to be accepted.
        _ => {
            let kind = |piece: &str| {
                piece.chars().next().map(|first| if first.is_ascii_digit() { '0' } else { first })
            };
            let alike = other.iter().filter(|piece| kind(piece) == kind(&own[place]));
            own[place] = rng.choice(alike.collect::<Vec<_>>()).cloned().unwrap_or_default();
        }
    }
    lines[at] = own.concat();
    lines.join("\n")
}

fn check(name: &str, clang: &Clang) {
    let source = tests_dir().join("corpus").join(name);
    let text =
        read(&if name.ends_with(".ll") { source } else { clang.ir(&source).unwrap() }).unwrap();
    check_copies(name, &text, |text| Module::import_llvm(text, "damaged.ll"));
}

/// What parses must also read back from its printed form.
fn check_coro(name: &str) {
    let text = read(&coro_tests::root_dir().join(name)).unwrap();
    let code = text.lines().filter_map(|line| line.split(';').next().filter(|it| !it.is_empty()));
    check_copies(name, &code.collect::<Vec<_>>().join("\n"), |text| {
        let module = Module::parse(text, "damaged.coro")?;
        let printed = module.to_string();
        assert_eq!(Module::parse(&printed, "printed.coro").unwrap().to_string(), printed);
        Ok(module)
    });
}

fn copies() -> u64 {
    std::env::var("COROC_DAMAGE").map_or(COPIES, |count| count.parse().unwrap())
}

fn check_copies(name: &str, text: &str, read: fn(&str) -> coroc::Result<Module>) {
    let copies = copies();
    let (mut compiled, mut faults) = (0, Vec::new());
    for seed in 0..copies {
        let text = damaged(text, &mut Rng::with_seed(seed));
        let compile = || read(&text)?.object(&Options::default());
        let fault = match catch_unwind(compile) {
            Ok(Ok(_)) => {
                compiled += 1;
                continue;
            }
            Ok(Err(error)) if !is_internal(&error) => continue,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "a panic".into(),
        };
        let kept =
            coro_tests::profile_dir().join(format!("damaged-{seed}-{}", name.replace('/', "-")));
        std::fs::write(&kept, text).unwrap();
        faults.push(format!("{}: {fault}", kept.display()));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(0 < compiled && compiled < copies, "{compiled} of {copies} compiled");
}

/// Whether an error is coroc's own failure, and not the input's.
fn is_internal(error: &coroc::Error) -> bool {
    error.location().is_none() || error.to_string().contains("Cranelift")
}

#[test]
fn intrinsics() {
    check("features/intrinsics.ll", &Clang::v22());
}

#[test]
fn handwritten_coroutines() {
    check("features/handwritten_coroutines.ll", &Clang::v22());
}

#[test]
fn clang_19s_exceptions() {
    check("features/unhandled_rethrow.cpp", &Clang::v19());
}

#[test]
fn debug_information() {
    check("hazards/runs_off_the_end.cpp", &Clang::v22().with(&["-gline-tables-only"]));
}

#[test]
fn coro_text() {
    ["coro-ir/tests/files/tour.coro", "examples/generator.coro", "examples/task.coro"]
        .into_iter()
        .for_each(check_coro);
}

/// Only the command line reads these.
#[test]
fn clif_text() {
    let (sandbox, mut compiled, mut faults) = (Sandbox::new(), 0, Vec::new());
    let text = read(&tests_dir().join("corpus/ir/cranelift_tour.clif")).unwrap();
    for seed in 0..copies() {
        sandbox.write("a.clif", damaged(&text, &mut Rng::with_seed(seed)));
        let built = sandbox.coroc("build a.clif");
        let is_refused = built.status.code() == Some(1)
            && built.stderr.starts_with("error")
            && built.stderr.contains("--> a.clif:");
        compiled += u64::from(built.status.success());
        if !built.status.success() && !is_refused {
            faults.push(format!("seed {seed}: {}", built.stderr));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(0 < compiled && compiled < copies(), "{compiled} compiled");
}
