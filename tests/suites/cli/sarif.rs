//! What GitHub's code scanning requires of SARIF.

use serde_json::{Value, json};

use crate::gate::TASK;
use crate::{Expectations, LOCAL, PARKED, Sandbox, assert_contains};

fn run_of(sandbox: &Sandbox, rest: &str) -> Value {
    sandbox.coroc(&format!("explain --as-object --format sarif {rest}")).json()["runs"][0].take()
}

fn results(run: &Value) -> &[Value] {
    let results = run["results"].as_array().unwrap();
    assert!(!results.is_empty());
    results
}

#[test]
fn rules_are_described_and_every_result_has_a_region() {
    let sandbox = Sandbox::with("a.coro", [LOCAL, PARKED].concat());
    sandbox.write("task.h", TASK);
    sandbox.write(
        "a.cpp",
        "#include \"task.h\"\nTask work() { co_return; }\nvoid f() { keep(work()); }",
    );
    sandbox.shell("$CLANGXX -std=c++20 -O2 -Xclang -disable-llvm-passes -S -emit-llvm a.cpp").ok();
    for file in ["a.coro", "a.cpp", "a.ll"] {
        let run = run_of(&sandbox, file);
        for result in results(&run) {
            let rule =
                &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
            assert_eq!(rule["id"], result["ruleId"]);
            for part in ["shortDescription", "fullDescription", "help"] {
                assert!(!rule[part]["text"].as_str().unwrap().is_empty());
            }
            let place = &result["locations"][0]["physicalLocation"];
            assert_eq!(place["artifactLocation"]["uri"], file);
            let at = |key: &str| place["region"][key].as_u64().unwrap();
            assert!(at("startLine") > 0 && at("endLine") == at("startLine"));
            assert!(at("startColumn") > 0 && at("endColumn") > at("startColumn"));
        }
    }
}

#[test]
fn columns_count_characters_and_brackets_are_plain() {
    let sandbox = Sandbox::with("task.h", TASK);
    let source = "#include \"task.h\"\nstruct S { Task operator[](int) { co_return; } };\n\
                  static Task work(int) { co_return; }\n\
                  void f() { /*é*/ keep(work(1)); }\nvoid g(S s) { keep(s[0]); }";
    sandbox.write("a.cpp", source);
    let run = run_of(&sandbox, "a.cpp");
    assert_eq!(
        results(&run)[0]["locations"][0]["physicalLocation"]["region"],
        json!({ "startLine": 4, "startColumn": 23, "endLine": 4, "endColumn": 30 })
    );
    assert_contains(results(&run)[1]["message"]["text"].as_str().unwrap(), "`S::operator[]`");
}

#[test]
fn fingerprints_differ_between_results_and_survive_a_move() {
    let again = "volatile\n  %again = call @count(8)\n  store %again, @parked volatile\n";
    let text = [LOCAL, &PARKED.replace("volatile\n", again)].concat();
    let fingerprints = |text: &str| -> Vec<String> {
        let run = run_of(&Sandbox::with("a.coro", text), "a.coro");
        let of = |it: &Value| it["partialFingerprints"]["primaryLocationLineHash"].to_string();
        results(&run).iter().map(of).collect()
    };
    let before = fingerprints(&text);
    assert_eq!(before.iter().collect::<std::collections::HashSet<_>>().len(), 3);
    assert_eq!(fingerprints(&format!("\n; moved\n{text}")), before);
}

#[test]
fn a_site_outside_the_repository_is_shown_at_the_call_that_leads_there() {
    let sandbox = Sandbox::with("system/task.h", TASK);
    let library =
        "#include <task.h>\ninline Task far() { co_return; }\ninline void start() { keep(far()); }";
    sandbox.write("system/library.h", library);
    sandbox.write("repo/a.cpp", "#include <library.h>\nvoid f() { start(); }");
    let log = sandbox.shell("cd repo; coroc explain -I../system --format sarif a.cpp").json();
    let result = &results(&log["runs"][0])[0];
    let uri = |at: &Value| at[0]["physicalLocation"]["artifactLocation"]["uri"].to_string();
    assert_eq!(uri(&result["locations"]), "\"a.cpp\"");
    assert_contains(&uri(&result["relatedLocations"]), "library.h");
}
