//! Runs each `.coro` and `.ll` file below tests/filetests in the mode that its first line picks.
//!
//! tests/README.md describes the modes.

use std::fmt::Write;
use std::path::Path;

use coro_ir::text::{self, PrintOptions};
use coro_ir::{Module, SourceError};
use coro_passes::remark::{Remark, Verdict};
use coro_passes::{Options, Pass, Report};
use coro_tests::process::{finish, succeed};
use coro_tests::stability::verdicts_are_stable;
use coro_tests::{MODES, Result, coroc, files_below, has_extension, headers, read, tests_dir};
use filecheck::{CheckerBuilder, NO_VARIABLES};
use libtest_mimic::{Arguments, Trial};

fn main() {
    let folder = tests_dir().join("filetests");
    let files =
        files_below(&folder).into_iter().filter(|path| has_extension(path, &["coro", "ll"]));
    let trials = files.map(|path| {
        let name = path.strip_prefix(&folder).unwrap_or(&path).display().to_string();
        Trial::test(name, move || Ok(test(&path)?))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

fn test(path: &Path) -> Result {
    let source = read(path)?;
    match source.lines().next().unwrap_or_default().trim_end() {
        "; run" => run(path, &source),
        "; fails" => fails(path, &source),
        line => match line.strip_prefix("; passes:") {
            Some(passes) => check(&source, &after_passes(path, &source, passes)?),
            None => Err("the first line is not `; passes: ...`, `; run` or `; fails`".to_owned()),
        },
    }
}

fn flags(source: &str) -> impl Iterator<Item = &str> {
    headers(source, "flags").flat_map(str::split_whitespace)
}

/// Matches the file's directives against an output.
fn check(source: &str, output: &str) -> Result {
    let checker = CheckerBuilder::new().text(source).map_err(|error| error.to_string())?.finish();
    if checker.is_empty() {
        return Err(format!(
            "the file has no directive, so it checks nothing. The output is:\n{output}"
        ));
    }
    match checker.explain(output, NO_VARIABLES).map_err(|error| error.to_string())? {
        (true, _) => Ok(()),
        (false, explanation) => Err(explanation),
    }
}

fn run(path: &Path, source: &str) -> Result {
    let mut first_output = None;
    for (mode, mode_flags) in MODES {
        let mut command = coroc();
        command.args(["run", "--verify-each"]).args(mode_flags).args(flags(source)).arg(path);
        let output = succeed(&mut command)?.stdout;
        check(source, &output).map_err(|fault| format!("with {mode}:\n{fault}"))?;
        if *first_output.get_or_insert_with(|| output.clone()) != output {
            return Err(format!("with {mode} the output is another:\n{output}"));
        }
    }
    for expected in headers(source, "frames") {
        let stats = succeed(coroc().args(["run", "--stats"]).args(flags(source)).arg(path))?.stderr;
        if !format!(" {stats}").contains(&format!(" {expected}")) {
            return Err(format!("expected {expected}, but:\n{stats}"));
        }
    }
    Ok(())
}

/// The error has to be on the line that ends in `; error: TEXT`, and to contain that text.
fn fails(path: &Path, source: &str) -> Result {
    let marked =
        (1..).zip(source.lines()).find_map(|(n, line)| Some((n, line.split_once("; error: ")?.1)));
    let (line, expected) = marked.ok_or("no line ends in `; error: ...`")?;
    let finished = finish(coroc().args(["build", "-o", "-"]).args(flags(source)).arg(path), b"")?;
    let (message, rest) = finished.stderr.split_once('\n').unwrap_or_default();
    let place = rest.lines().next().unwrap_or_default();
    if finished.status.code() == Some(1)
        && message.contains(expected)
        && place.contains(&format!(":{line}:"))
    {
        return Ok(());
    }
    Err(format!(
        "expected `{expected}` at line {line}, but got {}:\n{}",
        finished.status, finished.stderr
    ))
}

/// The remarks, the frames and the IR, as the directives see them.
fn after_passes(path: &Path, source: &str, passes: &str) -> Result<String> {
    let read = if has_extension(path, &["ll"]) { coro_llvm::import } else { text::parse };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut module = read(source, &name).map_err(|error| error.to_string())?;
    let mut options = Options { explain: true, verify: true, ..Options::default() };
    for flag in flags(source) {
        match flag.split_once('=').unwrap_or((flag, "")) {
            ("-O0", "") => options.optimize = false,
            ("--no-elide", "") => options.elide = false,
            ("--no-side-stack", "") => options.side_stack = false,
            ("--stats", "") => options.count_frames = true,
            ("--whole-program", "") => {
                coro_ir::link::internalize(&mut module, |s| &*s.name == "main")
            }
            ("--max-elided-size", bytes) => {
                options.max_elided_size = bytes.parse().map_err(|_| flag)?
            }
            _ => return Err(format!("unknown flag {flag}")),
        }
    }
    let passes: Vec<Pass> = match passes.trim() {
        "none" => Vec::new(),
        "all" => Pass::pipeline(&options),
        words => {
            let pass =
                |word: &str| Pass::from_word(word.trim()).ok_or(format!("unknown pass {word}"));
            words.split(',').map(pass).collect::<Result<_>>()?
        }
    };

    if passes.contains(&Pass::Elide) {
        verdicts_are_stable(&module, &passes, &options)?;
    }
    let mut soundness = verify_and_round_trip(&module, "reading");
    let report = coro_passes::run_passes(&mut module, &passes, &options, &mut |pass, module| {
        if soundness.is_ok() {
            soundness = verify_and_round_trip(module, pass.word());
        }
    });
    soundness?;
    let report = report.map_err(|error| error.to_string())?;
    Ok(describe(&report) + &text::print(&module, &PrintOptions::default()))
}

fn verify_and_round_trip(module: &Module, stage: &str) -> Result {
    let printed = text::print(module, &PrintOptions::default());
    let fault = |error: SourceError| format!("after {stage}: {error}\n{printed}");
    coro_ir::verify(module).map_err(fault)?;
    let parsed = text::parse(&printed, "printed").map_err(fault)?;
    coro_ir::verify(&parsed).map_err(fault)?;
    let again = text::print(&parsed, &PrintOptions::default());
    if again != printed {
        return Err(format!("after {stage} this:\n{printed}\nreads back as this:\n{again}"));
    }
    Ok(())
}

fn describe(report: &Report) -> String {
    let mut text: String = report.remarks.iter().map(describe_remark).collect();
    for layout in &report.layouts {
        _ = write!(
            text,
            "frame {}: size {}, align {};",
            layout.coroutine, layout.size, layout.align
        );
        for field in &layout.fields {
            let what = field.name.as_deref().map_or_else(|| kebab(&field.kind), str::to_owned);
            _ = write!(text, " {what}@{}", field.offset);
        }
        text.push('\n');
    }
    text
}

fn describe_remark(remark: &Remark) -> String {
    let verdict = match remark.verdict {
        Verdict::Elided { placement, proof } => {
            format!("elided {} {}", kebab(&placement), kebab(&proof))
        }
        Verdict::Heap(reason) => format!("heap {}", kebab(&reason)),
    };
    let steps: String =
        remark.steps.iter().map(|step| format!(" {}", kebab(&step.event))).collect();
    let how = if remark.by_post_dominance { "; by post-dominance" } else { "" };
    format!("remark {} in {}: {verdict};{steps}{how}\n", remark.coroutine, remark.caller)
}

/// A variant's name, as in `not-destroyed`.
fn kebab(variant: &impl std::fmt::Debug) -> String {
    let mut name = String::new();
    for c in format!("{variant:?}").chars().take_while(char::is_ascii_alphabetic) {
        name.extend((c.is_ascii_uppercase() && !name.is_empty()).then_some('-'));
        name.push(c.to_ascii_lowercase());
    }
    name
}
