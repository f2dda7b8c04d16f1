//! Runs programs four ways: on x86-64 and on AArch64, in the JIT and as an object. AArch64 runs under qemu.

mod crashes;
mod libraries;
mod machine_code;
mod operations;
mod refusals;
mod signatures;
mod ways;

use std::path::{Path, PathBuf};

use coro_tests::{Program, Result, entries, has_extension, profile_dir, read, tests_dir};
use libtest_mimic::{Arguments, Trial};
use ways::{Arch, Output, Way};

/// The programs of the corpus that run on AArch64 even without `COROC_EMULATE_ALL`.
const ALWAYS_EMULATED: [&str; 15] = [
    "elide/01_",
    "elide/14_",
    "elide/17_",
    "elide/26_",
    "elide/34_",
    "elide/37_",
    "examples/task",
    "frames/",
    "hazards/byval_params",
    "hazards/nested_tasks",
    "hazards/outlives_via_throw",
    "hazards/overaligned_locals",
    "hazards/symmetric_transfer_depth",
    "hazards/tls_across_suspend",
    "ir/keep_conditional",
];

fn main() {
    let mut trials = refusals::trials();
    add_corpus(&mut trials);
    trials.extend(libraries::trials());
    for way in Way::ALL {
        for source in entries(&tests_dir().join("native")) {
            if has_extension(&source, &["cpp"]) {
                let name = source.file_stem().unwrap_or_default().display().to_string();
                trials.push(way.trial(&name, move || {
                    run_with_peer(way, &source, &read(&source.with_extension("out"))?)
                }));
            }
        }
        trials.push(way.trial("operations", move || operations::agree_with_clang(way)));
        trials.push(way.trial("signatures", move || signatures::agree_with_clang(way)));
        trials.extend(match way.output {
            Output::Jit => crashes::trials(way),
            Output::Object => machine_code::trials(way),
        });
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn add_corpus(trials: &mut Vec<Trial>) {
    let emulates_all = std::env::var_os("COROC_EMULATE_ALL").is_some();
    let is_wanted = |it: &Program| !it.is_timed() && it.suits(&Arch::X86_64.clang());
    for program in Program::all().into_iter().filter(is_wanted) {
        let is_emulated =
            emulates_all || ALWAYS_EMULATED.iter().any(|start| program.name.starts_with(start));
        let is_portable = program.suits(&Arch::Aarch64.clang())
            && (program.is_cpp()
                || program
                    .sources
                    .iter()
                    .all(|it| read(it).is_ok_and(|text| !text.contains("x86_64"))));
        // The `programs` suite has the x86-64 JIT.
        for way in
            Way::ALL.into_iter().skip(1).filter(|way| way.arch == Arch::X86_64 || is_portable)
        {
            let own = program.clone();
            let trial = way.trial(&program.name, move || run_program(way, &own));
            let is_left_out = trial.has_ignored_flag() || way.arch == Arch::Aarch64 && !is_emulated;
            trials.push(trial.with_ignored_flag(is_left_out));
        }
    }
}

/// The program is right, and allocates as often as it does on x86-64.
fn run_program(way: Way, program: &Program) -> Result {
    let allocations = |way: Way| -> Result<Option<i64>> {
        let finished = way.run(&program.inputs(&way.arch.clang())?, &[], &[])?;
        Ok(program.judge(&finished)?.map(|probe| probe.allocs))
    };
    let own = allocations(way)?;
    if own.is_some() && way.arch != Arch::X86_64 {
        let on_x86 = allocations(Way { arch: Arch::X86_64, ..way })?;
        expect(own == on_x86, || format!("{own:?} allocations, and {on_x86:?} on x86-64"))?;
    }
    Ok(())
}

/// Clang makes a shared library of the source with `PEER` defined, and coroc compiles it without.
fn run_with_peer(way: Way, source: &Path, expected: &str) -> Result {
    let clang = way.arch.clang();
    let peer = clang.compile(source, &["-DPEER", "-shared", "-fPIC"], "so")?;
    expect_output(&way.run(&[clang.ir(source)?], &[peer], &[])?, expected)
}

fn expect_output(run: &coro_tests::process::Finished, expected: &str) -> Result {
    expect(run.status.success() && run.stdout == expected, || {
        format!(
            "ended with {} and printed:\n{}{}\nexpected:\n{expected}",
            run.status, run.stdout, run.stderr
        )
    })
}

fn expect(holds: bool, complaint: impl FnOnce() -> String) -> Result {
    if holds { Ok(()) } else { Err(complaint()) }
}

/// Saves generated text under a fixed name, so that clang's output for it stays cached.
fn save(name: &str, text: &str) -> Result<PathBuf> {
    let write = || {
        let folder = profile_dir().join("generated-sources");
        std::fs::create_dir_all(&folder)?;
        let partial = tempfile::NamedTempFile::new_in(&folder)?;
        std::fs::write(&partial, text)?;
        partial.persist(folder.join(name))?;
        std::io::Result::Ok(folder.join(name))
    };
    write().map_err(|error| format!("{name}: {error}"))
}
