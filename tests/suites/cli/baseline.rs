//! `--write-baseline` and `--baseline`.

use crate::gate::TASK;
use crate::{Expectations, LOCAL, PARKED, Sandbox, assert_contains};

const PARK_AGAIN: &str = "  %again = call @count(8)\n  store %again, @parked volatile\n  return";

fn program() -> String {
    [LOCAL, PARKED].concat().replace("@main", "@start")
}

fn recorded() -> Sandbox {
    let sandbox = Sandbox::with("src/a.coro", program());
    sandbox.coroc("explain --write-baseline ci.txt src/a.coro").ok();
    sandbox
}

fn sites(sandbox: &Sandbox, name: &str) -> Vec<String> {
    let text = String::from_utf8(sandbox.read(name)).unwrap();
    text.lines().filter(|line| line.contains('\t')).map(str::to_owned).collect()
}

#[test]
fn only_a_new_site_fails() {
    let sandbox = recorded();
    assert_eq!(sites(&sandbox, "ci.txt"), ["src/a.coro\tpark\tcount\tescapes"]);
    let check = || sandbox.coroc("explain --baseline ci.txt src/a.coro");
    sandbox.write(
        "src/a.coro",
        format!("\n\n; moved\n{}", program().replace("park()", "park(%n: i32)")),
    );
    assert_eq!(check().ok().lines().count(), 1);
    assert_eq!(check().stderr, "");

    let another = PARKED.replace("@parked", "@other").replace("@park", "@abandon");
    sandbox.write("src/a.coro", program() + &another);
    let checked = check();
    checked.fails(1, "a heap site is not in the baseline `ci.txt`");
    assert_contains(&checked.stderr, "stored to the global `other`");
    assert!(!checked.stderr.contains("parked"));
    // Filters choose what is shown, and not what is checked.
    let filtered = "explain --baseline ci.txt --only elided --name start src/a.coro";
    sandbox.coroc(filtered).fails(1, "not in the baseline");
    let json = sandbox.coroc("explain --baseline ci.txt --format json src/a.coro").stdout;
    assert_eq!(json.matches("\"error\": true").count(), 1);
}

#[test]
fn repeats_count_and_what_is_gone_is_mentioned() {
    let sandbox = recorded();
    let twice = program().replace("volatile\n  return", &format!("volatile\n{PARK_AGAIN}"));
    sandbox.write("src/a.coro", twice);
    let check = || sandbox.coroc("explain --baseline ci.txt src/a.coro");
    check().fails(1, "of the 2 sites of `count` in `park`, the baseline accepts 1");
    sandbox.coroc("explain --write-baseline ci.txt src/a.coro").ok();
    assert_eq!(sites(&sandbox, "ci.txt").len(), 2);
    check().ok();

    sandbox.write("src/a.coro", program());
    let checked = check();
    checked.ok();
    assert_contains(&checked.stderr, "lists 1 site no longer on the heap");
    assert_contains(&checked.stderr, "src/a.coro: `count` in `park`");
}

#[test]
fn a_changed_reason_or_line_end_makes_nothing_new() {
    let sandbox = recorded();
    let text = String::from_utf8(sandbox.read("ci.txt")).unwrap();
    sandbox.write("ci.txt", text.replace("escapes", "unwinds").replace('\n', "\r\n"));
    let checked = sandbox.coroc("explain --baseline ci.txt src/a.coro");
    checked.ok();
    assert_eq!(checked.stderr, "");
}

#[test]
fn it_holds_in_another_checkout_and_folder_and_after_a_new_lambda() {
    let source = |more: &str| {
        format!(
            "#include <task.h>\n#include <outside.h>\nvoid use() {{ {more} outside();\n\
             keep([]() -> Task {{ co_return; }}()); }}"
        )
    };
    let sandbox = Sandbox::with("system/task.h", TASK);
    sandbox.write(
        "system/outside.h",
        "inline Task far() { co_return; }\ninline void outside() { keep(far()); }",
    );
    sandbox.write("one/src/a.cpp", source(""));
    sandbox
        .shell("cd one; mkdir ci; coroc explain -I../system --write-baseline ci/known src/a.cpp")
        .ok();
    let lines = sites(&sandbox, "one/ci/known");
    let files: Vec<_> = lines.iter().map(|line| line.split('\t').next().unwrap()).collect();
    assert_eq!(files, [".../outside.h", "src/a.cpp"]);

    sandbox.shell("mkdir deeper; mv one deeper/two").ok();
    sandbox.write("deeper/two/src/a.cpp", source("[] {}();\n"));
    let checked =
        sandbox.coroc("explain -Isystem --baseline deeper/two/ci/known deeper/two/src/a.cpp");
    checked.ok();
    assert_eq!(checked.stderr, "");
}

#[test]
fn a_new_export_or_call_across_files_fails() {
    let sandbox = Sandbox::with("task.h", TASK);
    let old = "#include \"task.h\"\nTask far();\nvoid use() { far(); }\n";
    sandbox.write("a.cpp", old);
    sandbox.coroc("explain --write-baseline known a.cpp").ok();
    for (more, error) in
        [("void more() { far(); }", "[imported]"), ("Task more() { co_return; }", "[exported]")]
    {
        sandbox.write("a.cpp", [old, more].concat());
        sandbox.coroc("explain --baseline known a.cpp").fails(1, error);
    }
}

#[test]
fn a_bad_baseline_is_refused_with_its_place() {
    let sandbox = recorded();
    let good = String::from_utf8(sandbox.read("ci.txt")).unwrap();
    for (text, error) in [
        (String::new(), "is not a baseline"),
        (good.replace("baseline 1", "baseline 2"), "another version"),
        (good.replace("root .", ""), "expected `root FOLDER`"),
        (good.clone() + "<<<<<<< HEAD\n", "bad.txt:6"),
    ] {
        sandbox.write("bad.txt", text);
        sandbox.coroc("explain --baseline bad.txt src/a.coro").fails(1, error);
    }
    sandbox.coroc("explain --baseline missing src/a.coro").fails(1, "cannot read `missing`");
    sandbox
        .coroc("explain --baseline ci.txt --write-baseline b src/a.coro")
        .fails(2, "cannot be used");
    sandbox.coroc("explain --write-baseline src/a.coro src/a.coro").fails(1, "would be replaced");
    assert_eq!(sandbox.read("src/a.coro"), program().as_bytes());
}
