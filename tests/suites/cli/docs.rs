//! The examples in the README and the docs do what they say.

use std::collections::BTreeSet;

use coro_tests::{read, root_dir};
use serde_json::Value;

use crate::{Expectations, LOCAL, PARKED, SUBCOMMANDS, Sandbox};

/// The fenced blocks of a page that are in this language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Runs each `$` line of the page's `console` blocks, and compares all that it prints.
fn check_sessions(name: &str) {
    let path = root_dir().join(name);
    let (page, sandbox) = (read(&path).unwrap(), Sandbox::new());
    sandbox
        .shell(&format!(
            "cp -r '{0}/examples' . && mkdir tests && cp -r '{0}/tests/corpus' tests",
            root_dir().display()
        ))
        .ok();
    let mut count = 0;
    for block in blocks(&page, "console") {
        for example in format!("\n{block}").split("\n$ ").skip(1) {
            let lines: Vec<&str> = example.lines().collect();
            let command = lines[0].replace("cargo run --release -q --", "coroc");
            let printed = sandbox.shell(&format!("exec 2>&1; {command}")).stdout;
            let actual: Vec<&str> = printed.lines().collect();
            if lines[1..] != actual {
                assert!(
                    std::env::var_os("UPDATE_EXPECT").is_some(),
                    "{name}: `{command}` prints:\n{printed}"
                );
                let old = format!("$ {}\n", example.trim_end());
                let updated =
                    read(&path).unwrap().replacen(&old, &format!("$ {}\n{printed}", lines[0]), 1);
                std::fs::write(&path, updated).unwrap();
            }
            count += 1;
        }
    }
    assert!(count > 0, "{name} has no examples");
}

#[test]
fn readme() {
    check_sessions("README.md");
}

#[test]
fn cli_page() {
    check_sessions("docs/cli.md");
}

#[test]
fn builds_page() {
    check_sessions("docs/builds.md");
}

#[test]
fn cpp_page() {
    check_sessions("docs/cpp.md");
}

#[test]
fn clif_page() {
    check_sessions("docs/clif.md");
}

#[test]
fn targets_page() {
    check_sessions("docs/targets.md");
}

#[test]
fn gate_page() {
    check_sessions("docs/gate.md");
}

#[test]
fn checking_page() {
    check_sessions("docs/checking.md");
    let page = read(&root_dir().join("docs/checking.md")).unwrap();
    for code in coro_interp::FaultCode::ALL {
        assert!(page.contains(&format!("| `{}` |", code.word())), "{code:?} is not in the manual");
    }
}

#[test]
fn diagnostics_page() {
    check_sessions("docs/diagnostics.md");
}

#[test]
fn every_flag_is_in_the_manual() {
    let (manual, sandbox) = (read(&root_dir().join("docs/cli.md")).unwrap(), Sandbox::new());
    for subcommand in SUBCOMMANDS {
        let help = sandbox.coroc(&format!("{subcommand} -h"));
        let lines = help.ok().lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        for line in lines.filter(|line| !line.contains("--help")) {
            let flag = line
                .split([' ', ',', '['])
                .take(3)
                .filter(|word| word.starts_with('-'))
                .last()
                .unwrap();
            assert!(
                manual.contains(&format!("`{flag}")),
                "docs/cli.md lacks {flag} of {subcommand}"
            );
        }
    }
}

#[test]
fn every_json_field_is_in_the_manual() {
    fn keys<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
        value.as_array().into_iter().flatten().for_each(|item| keys(item, found));
        for (key, item) in value.as_object().into_iter().flatten() {
            found.insert(key);
            keys(item, found);
        }
    }
    let page = read(&root_dir().join("docs/diagnostics.md")).unwrap();
    let section = page.split_once("\n## JSON").unwrap().1.split("\n## ").next().unwrap();
    let sandbox = Sandbox::with("a.coro", [LOCAL, PARKED].concat());
    let outputs = ["explain", "layout"]
        .map(|it| sandbox.coroc(&format!("{it} --as-object --format json a.coro")).json());
    let mut written = BTreeSet::new();
    outputs.iter().for_each(|output| keys(output, &mut written));
    for key in &written {
        let spellings = [format!("{key}`"), format!("\"{key}\"")];
        assert!(spellings.iter().any(|it| section.contains(it)), "`{key}` is not in the manual");
    }
    let first_cells = section.lines().filter_map(|row| row.strip_prefix("| `")?.split('|').next());
    for field in first_cells.flat_map(|cell| cell.split('`').step_by(2)).filter(|it| !it.is_empty())
    {
        assert!(written.contains(field.rsplit('.').next().unwrap()), "`{field}` is not written");
    }
}

#[test]
fn each_proof_has_an_example_that_gets_it() {
    let page = read(&root_dir().join("docs/elision.md")).unwrap();
    let prelude = blocks(&page, "coro").next().unwrap();
    for (title, proof) in [
        ("`destroyed`, by post-dominance", "destroyed"),
        ("`destroyed`, by paths", "destroyed"),
        ("`completes`", "completes"),
        ("`confined`", "confined"),
        ("`promised`", "promised"),
    ] {
        let section = page.split_once(&format!("\n### {title}\n")).unwrap().1;
        let example = blocks(section, "coro").next().unwrap();
        let explained = Sandbox::with("a.coro", format!("{prelude}{example}"))
            .coroc("explain --format json a.coro")
            .json();
        assert_eq!(explained["sites"][0]["proof"], proof, "{title}");
        assert_eq!(
            explained["sites"][0]["post_dominance"],
            title.contains("post-dominance"),
            "{title}"
        );
    }
}

/// Each reason's section has a diff: its old side gets that reason, and its new side is elided.
#[test]
fn each_reason_has_an_example_whose_fix_works() {
    let page = read(&root_dir().join("docs/diagnostics.md")).unwrap();
    let prelude = blocks(&page, "coro").next().unwrap();
    for code in [
        "escapes",
        "not-destroyed",
        "unwinds",
        "overlaps",
        "recursive",
        "too-large",
        "returned",
        "unknown-callee",
        "no-alloc-guard",
    ] {
        let section =
            page.split_once(&format!("\n### `{code}`\n")).unwrap().1.split("\n##").next().unwrap();
        assert!(blocks(section, "diff").next().is_some(), "{code} has no example");
        for diff in blocks(section, "diff") {
            let reasons = |left_out: char| {
                let lines = diff.lines().filter(|line| !line.starts_with(left_out));
                let side: String =
                    lines.map(|line| format!("{}\n", line.get(1..).unwrap_or(""))).collect();
                let sandbox = Sandbox::with("a.coro", format!("{prelude}{side}"));
                let explained =
                    sandbox.coroc("explain --no-side-stack --format json a.coro").json();
                let reason = |site: &serde_json::Value| {
                    site["reason"].as_str().unwrap_or("elided").to_owned()
                };
                explained["sites"].as_array().unwrap().iter().map(reason).collect::<Vec<_>>()
            };
            let (before, after) = (reasons('+'), reasons('-'));
            assert!(
                before.iter().any(|reason| reason == code),
                "the example of {code} gets {before:?}"
            );
            assert!(
                !after.is_empty() && after.iter().all(|r| r == "elided"),
                "the fix of {code} gets {after:?}"
            );
        }
    }
}
