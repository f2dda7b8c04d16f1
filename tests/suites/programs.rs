//! Runs every program of the corpus with elision, without and at -O0, and from each front end's IR.

use std::process::Command;

use coro_tests::process::{Finished, finish, succeed};
use coro_tests::{Clang, MODES, Probe, Program, Result};
use libtest_mimic::{Arguments, Trial};
use serde_json::Value;

/// Whether a run has to reach the program's ideal, or only be right.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Right,
    Ideal,
}

/// The folders that also go through `coroc cc`. The others have programs that LLVM's own passes get wrong.
const LAUNCHED: [&str; 3] = ["elide", "keep", "ownership"];

type Test = Box<dyn Fn(&Program, &Clang) -> Result + Send>;

fn main() {
    let mut front_ends = vec![
        ("clang-19", Clang::v19(), Goal::Right),
        ("clang-22-g", Clang::v22().with(&["-g"]), Goal::Ideal),
        ("clang-22-O0", Clang::v22().with(&["-O0"]), Goal::Right),
        ("clang-22-libc++", Clang::v22().with(&["-stdlib=libc++"]), Goal::Right),
    ];
    front_ends.extend(Clang::v23().map(|clang| ("clang-23", clang, Goal::Ideal)));

    let mut trials = Vec::new();
    for program in Program::all() {
        let mut add = |way: &str, clang: &Clang, test: Test| {
            let (program, clang) = (program.clone(), clang.clone());
            if program.suits(&clang) {
                let name = format!("{}::{way}", program.name);
                trials.push(Trial::test(name, move || Ok(test(&program, &clang)?)));
            }
        };
        let is_long = program.is_timed();
        let usual = Some(Clang::v22()).filter(|clang| program.suits(clang)).or_else(Clang::v23);
        if let Some(usual) = usual {
            for (mode, flags) in MODES.into_iter().take(if is_long { 1 } else { MODES.len() }) {
                let goal = if flags.is_empty() { Goal::Ideal } else { Goal::Right };
                add(mode, &usual, Box::new(move |program, clang| run(program, clang, flags, goal)));
            }
            if !is_long {
                add("verdicts", &usual, Box::new(verdicts_agree_with_the_run));
                add("check", &usual, Box::new(check_finds_nothing));
            }
        }
        if LAUNCHED.contains(&&*program.folder) && program.is_cpp() && program.sources.len() == 1 {
            add("cc-g", &Clang::v22().with(&["-g"]), Box::new(through_the_launcher));
            if let Some(clang) = Clang::v23().filter(|_| program.folder == "elide") {
                add("cc-23", &clang, Box::new(through_the_launcher));
            }
        }
        for &(name, ref clang, goal) in front_ends.iter().filter(|_| program.is_cpp() && !is_long) {
            add(name, clang, Box::new(move |program, clang| run(program, clang, &[], goal)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn judged(program: &Program, clang: &Clang, flags: &[&str]) -> Result<(Finished, Option<Probe>)> {
    let mut command = program.command(&[&["run"], flags].concat(), clang)?;
    let finished = finish(&mut command, b"")?;
    let probe = program.judge(&finished).map_err(|fault| format!("{command:?}\n{fault}"))?;
    Ok((finished, probe))
}

fn run(program: &Program, clang: &Clang, flags: &[&str], goal: Goal) -> Result {
    match judged(program, clang, flags)? {
        (_, Some(probe)) if goal == Goal::Ideal => program.judge_allocations(probe),
        _ => Ok(()),
    }
}

/// Those of `elide/` have to be ideal. A warning would mean that clang compiled the file alone.
fn through_the_launcher(program: &Program, clang: &Clang) -> Result {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let (mut build, path) =
        (clang.launched(&program.sources[0], &["-pthread"])?, folder.path().join("program"));
    let built = succeed(build.arg("-o").arg(&path))?;
    if !built.stderr.is_empty() {
        return Err(format!("{build:?}\n{}", built.stderr));
    }
    let run = finish(Command::new(path).env("LD_LIBRARY_PATH", clang.library_dir()?), b"")?;
    match program.judge(&run).map_err(|fault| format!("{build:?}\n{fault}"))? {
        Some(probe) if program.folder == "elide" => program.judge_allocations(probe),
        _ => Ok(()),
    }
}

/// `check` finds no fault, and its interpreter runs the program to the end unless a `check-stops` line says why not.
fn check_finds_nothing(program: &Program, clang: &Clang) -> Result {
    let expected = program.header("check-stops").and_then(|line| line.split_whitespace().next());
    // A program that is known to outlast the fuel need not burn all of it.
    let fuel = if expected == Some("out-of-fuel") { "--fuel=100000" } else { "--fuel=5000000" };
    let mut command = program.command(&["check", fuel], clang)?;
    let finished = finish(&mut command, b"")?;
    program.judge(&finished).map_err(|fault| format!("{command:?}\n{fault}"))?;
    let stops = ["not-modelled", "out-of-fuel", "over-limit"];
    let found = stops.into_iter().find(|code| finished.stderr.contains(&format!("[{code}]")));
    if found != expected {
        return Err(format!("it should stop as {expected:?}: {command:?}\n{}", finished.stderr));
    }
    Ok(())
}

/// The totals that `--stats` printed: frames on the heap, frames elided, and how many of those were on a side stack.
fn frames(stderr: &str) -> Result<(i64, i64, i64)> {
    let line =
        stderr.lines().find(|line| line.starts_with("frames: ")).ok_or("no totals on stderr")?;
    match line.split(' ').filter_map(|word| word.parse().ok()).collect::<Vec<i64>>()[..] {
        [heap, stack, parent] => Ok((heap, stack + parent, 0)),
        [heap, stack, parent, side] => Ok((heap, stack + parent + side, side)),
        _ => Err(format!("not three or four totals: {line}")),
    }
}

/// Every heap frame belongs to a site that `explain` put on the heap, and elision changes no count of frames. If the
/// program counts its allocations, they fall by exactly the frames that were elided, less the side stack's chunks.
fn verdicts_agree_with_the_run(program: &Program, clang: &Clang) -> Result {
    let explained =
        succeed(&mut program.command(&["explain", "--format=json", "--only=heap"], clang)?)?;
    let explained: Value =
        serde_json::from_str(&explained.stdout).map_err(|error| error.to_string())?;
    let heap_sites = explained["sites"].as_array().ok_or("no sites")?;
    let (run, probe) = judged(program, clang, &["--stats", "--verify-each"])?;
    let (on_heap, elided, on_side_stack) = frames(&run.stderr)?;

    let mut accounted = 0;
    for row in run.stderr.lines().skip_while(|line| !line.starts_with("frames: ")).skip(2) {
        let is_this_row = |site: &Value| {
            let at = &site["location"];
            let place = format!("{}:{}", at["file"].as_str().unwrap_or_default(), at["line"]);
            let reason = site["reason"].as_str().unwrap_or("no reason");
            row.contains(reason) && (row.contains(&place) || reason == "unknown-callee")
        };
        if !(heap_sites.iter().any(is_this_row)
            || (on_side_stack > 0 && row.contains("side-stack-busy")))
        {
            return Err(format!(
                "no heap verdict explains this row of --stats:\n{row}\n{explained:#}"
            ));
        }
        accounted += row.split_whitespace().next().and_then(|n| n.parse::<i64>().ok()).unwrap_or(0);
    }
    if accounted != on_heap {
        return Err(format!("the sites add up to {accounted}:\n{}", run.stderr));
    }

    let (unelided_run, unelided_probe) = judged(program, clang, &["--stats", "--no-elide"])?;
    let all = frames(&unelided_run.stderr)?;
    if all != (on_heap + elided, 0, 0) {
        return Err(format!("{on_heap} + {elided} frames, but {all:?} without elision"));
    }
    if let Some((probe, unelided)) = probe.zip(unelided_probe) {
        let hidden = program.number("hidden-frames").unwrap_or(0);
        let chunks = elided - hidden - (unelided.allocs - probe.allocs);
        if !(0..=on_side_stack).contains(&chunks) {
            return Err(format!(
                "{elided} frames are called elided, but {unelided:?} became {probe:?}"
            ));
        }
    }
    Ok(())
}
