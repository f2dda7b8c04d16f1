//! `explain`, `layout`, `graph`, `--require-elision` and the ranking of `--stats`.

use coro_tests::process::succeed;
use coro_tests::{Clang, Program, tests_dir};
use expect_test::{expect, expect_file};
use serde_json::json;

use crate::{Expectations, LOCAL, PARKED, Sandbox, assert_contains};

/// One elided site in `main` and one heap site in `park`, which `main` calls twice.
fn mixed() -> Sandbox {
    let main = LOCAL.replace("  return 0", "  call @park()\n  call @park()\n  return 0");
    Sandbox::with("a.coro", main + &PARKED.replace("@park()", "@park() noinline"))
}

#[test]
fn each_kept_frame_is_explained_at_its_line() {
    for program in Program::all().iter().filter(|program| program.folder == "keep") {
        let command = program.command(&["explain"], &Clang::v22().with(&["-g"]));
        let explained = succeed(&mut command.unwrap()).unwrap();
        expect_file![tests_dir().join(format!("snapshots/{}.txt", program.name))]
            .assert_eq(&explained.stdout);
    }
}

#[test]
fn text_shows_the_proof_and_the_witness() {
    expect![[r#"
        elided[destroyed]: the frame of `count` is on the stack of `main`
          --> a.coro:11:3
           |
        11 |   %h = call @count(1)
           |   ^^^^^^^^^^^^^^^^^^^ created here
        12 |   coro.resume %h
        13 |   coro.destroy %h
           |   --------------- destroyed here
           |
           = note: proof: every way out of the caller destroys the coroutine or declares it dead
           = note: post-dominance suffices: those destroys post-dominate the creation
           = note: the frame takes 24 bytes, aligned to 8

        heap[escapes]: the frame of `count` stays on the heap: its handle can outlive `park`
          --> a.coro:22:3
           |
        22 |   %h = call @count(7)
           |   ^^^^^^^^^^^^^^^^^^^ 1. created here
        23 |   store %h, @parked volatile
           |   -------------------------- 2. stored to the global `parked` here
        24 |   return
           |   ------ 3. `park` returns here without a destroy
           |
           = note: the frame takes 24 bytes, aligned to 8
           = help: destroy the coroutine on every path out of `park`, or keep it out of `parked`
           = help: if it is in fact dead when `park` ends, `coro.dead` on its handle promises that nothing
                   resumes, destroys or reads it again (`coroc check` tests the promise)

        2 sites: 1 elided (1 on the stack, 0 inside a parent), 1 on the heap (1 escapes)
    "#]].assert_eq(mixed().coroc("explain a.coro").ok());
}

#[test]
fn json_has_the_documented_shape() {
    let explained = mixed().coroc("explain --format json a.coro").json();
    let at = |line| json!({ "file": "a.coro", "line": line, "column": 3 });
    assert_eq!(explained["schema"], 1);
    let [elided, heap] = &explained["sites"].as_array().unwrap()[..] else {
        panic!("{explained:#}")
    };
    let expected = json!([
        { "coroutine": "count", "caller": "main", "location": at(11), "verdict": "elided",
          "placement": "stack", "proof": "destroyed", "reason": null, "help": null },
        { "coroutine": "count", "caller": "park", "location": at(22), "verdict": "heap",
          "placement": "heap", "proof": null, "reason": "escapes", "inconclusive": false },
    ]);
    for (site, expected) in [elided, heap].into_iter().zip(expected.as_array().unwrap()) {
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(site.get(key), Some(value), "{key}");
        }
        assert_eq!(site["frame"], json!({ "size": 24, "align": 8 }));
    }
    assert_eq!(heap["path"][1]["location"], at(23));
    assert_contains(heap["path"][1]["note"].as_str().unwrap(), "`parked`");
    assert_contains(heap["help"].as_str().unwrap(), "promises");
}

#[test]
fn sarif_has_rules_levels_and_flows() {
    let log = mixed().coroc("explain --format sarif a.coro").json();
    let run = &log["runs"][0];
    assert_eq!(log["version"], "2.1.0");
    assert_eq!(run["tool"]["driver"]["rules"][1]["id"], "escapes");
    let result = &run["results"][1];
    assert_eq!((&result["ruleId"], &result["level"]), (&json!("escapes"), &json!("warning")));
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({ "artifactLocation": { "uri": "a.coro" }, "region": { "startLine": 22, "startColumn": 3, "endLine": 22, "endColumn": 22 } })
    );
    let store = &result["codeFlows"][0]["threadFlows"][0]["locations"][1]["location"];
    assert_eq!(store["physicalLocation"]["region"]["startLine"], 23);
}

#[test]
fn filters_cut_the_list_down() {
    let sandbox = mixed();
    let callers = |flags: &str| {
        let explained = sandbox.coroc(&format!("explain --format json {flags} a.coro")).json();
        let sites = explained["sites"].as_array().unwrap().iter();
        sites.map(|site| site["caller"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(callers("--only heap"), "park");
    assert_eq!(callers("--only elided"), "main");
    assert_eq!(callers("--name c*t"), "main park");
    for flag in ["--name", "--filter", "--function"] {
        assert_eq!(callers(&format!("{flag} ^par")), "park");
    }
    assert_eq!(callers("--name main --only heap"), "");
}

#[test]
fn explain_sees_a_program_as_run_does() {
    let sandbox = Sandbox::with("a.coro", [LOCAL, PARKED].concat());
    sandbox.write("no_main.coro", [LOCAL, PARKED].concat().replace("@main", "@start"));
    assert_contains(sandbox.coroc("explain a.coro").ok(), "1 site: 1 elided");
    assert_contains(sandbox.coroc("explain --as-object a.coro").ok(), "2 sites");
    assert_contains(sandbox.coroc("explain no_main.coro").ok(), "2 sites");
}

#[test]
fn a_required_elision_that_fails_is_an_explained_error() {
    let sandbox = mixed();
    for subcommand in ["run", "build", "explain"] {
        let with = |flag: &str| sandbox.coroc(&format!("{subcommand} {flag} a.coro"));
        for flag in ["--require-elision", "--require-elision=park"] {
            with(flag).fails(1, "stored to the global `parked`");
            assert!(!with(flag).stdout.contains("parked") && !with(flag).stdout.starts_with("1\n"));
        }
        with("--require-elision=main").ok();

        let marked = |call: &str| {
            String::from_utf8(sandbox.read("a.coro"))
                .unwrap()
                .replace(call, &format!("{call} must_elide"))
        };
        sandbox.write("kept.coro", marked("call @count(1)"));
        sandbox.write("broken.coro", marked("call @count(7)"));
        sandbox.coroc(&format!("{subcommand} kept.coro")).ok();
        sandbox.coroc(&format!("{subcommand} broken.coro")).fails(1, "`must_elide` on the call");
    }
}

fn explain_cpp(source: &str) -> serde_json::Value {
    let source =
        format!("#include \"generator.h\"\nGenerator<int> one() {{ co_yield 1; }}\n{source}");
    let include = tests_dir().join("corpus/include");
    let line = format!("explain --only heap --format json a.cpp -I {}", include.display());
    Sandbox::with("a.cpp", source).coroc(&line).json()["sites"][0].take()
}

#[test]
fn a_site_behind_a_function_pointer_in_a_library_leads_to_the_users_line() {
    let site = explain_cpp(
        "#include <functional>\nvoid set(std::function<Generator<int>()>& f) { f = one; }",
    );
    assert_eq!(site["reached_from"]["location"]["line"], 4, "{site:#}");
}

#[test]
fn the_help_for_a_static_owner_names_it() {
    let site = explain_cpp("int next() { static auto kept = one(); return kept.next(); }");
    assert_contains(site["help"].as_str().unwrap(), "keep it out of `next()::kept`");
}

#[test]
fn stats_rank_the_sites() {
    let once = "\nfn @once() noinline {\n  %h = call @count(9)\n  store %h, @parked volatile\n  return\n}\n";
    let sandbox = mixed();
    let text = String::from_utf8(sandbox.read("a.coro")).unwrap();
    sandbox.write("a.coro", text.replace("  coro.resume %h", "  call @once()") + once);
    expect![[r#"
        frames: 3 on the heap, 1 on the stack, 0 inside a parent
          allocations  bytes  reason   coroutine  site
                    2     48  escapes  count      a.coro:22:3
                    1     24  escapes  count      a.coro:28:3
    "#]]
    .assert_eq(&sandbox.coroc("run --stats a.coro").stderr);
}

#[test]
fn layout_names_variables_and_children() {
    let layout = |args: &[&str], program: &str| {
        succeed(coro_tests::coroc().arg("layout").args(args).arg(format!("corpus/{program}.cpp")))
            .unwrap()
    };
    let packed = layout(&[], "frames/packed_arrays");
    expect_file![tests_dir().join("snapshots/frames/packed_arrays.txt")].assert_eq(&packed.stdout);
    // This child's code is inlined, so its frame has become values of the parent's.
    assert_contains(&layout(&["--name=table"], "elide/24_nested_generator").stdout, "row(int)+");
    let frames = layout(&["--format=json"], "elide/37_run_queue").json();
    let fields = frames["frames"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|frame| frame["fields"].as_array().unwrap());
    assert_eq!(fields.filter(|field| field["kind"] == "child").count(), 1, "{frames:#}");
    mixed().coroc("layout --name absent a.coro").fails(1, "no coroutine's name matches");
}

#[test]
fn graphs_colour_the_witness_and_graphviz_reads_them() {
    let text = "
global @parked = ptr null
fn @maybe(%keep: i1) {
  %h = call @count(7)
  store %h, @parked volatile
  branch %keep, kept, dropped
kept:
  call @coro_print_i32(0)
  return
dropped:
  coro.destroy %h
  return
}";
    let sandbox = Sandbox::with("a.coro", [LOCAL, text].concat());
    for kind in ["cfg", "postdom"] {
        let line = format!("coroc graph --as-object --function maybe --kind {kind} a.coro");
        expect_file![tests_dir().join(format!("snapshots/graph/{kind}.dot"))]
            .assert_eq(sandbox.shell(&line).ok());
        assert_eq!(sandbox.shell(&format!("{line} | dot -Tsvg")).stderr, "");
    }
    let others = sandbox.coroc("graph --as-object --function maybe --coroutine other a.coro");
    assert!(!others.ok().contains("created here"));
    sandbox.write(
        "long.coro",
        LOCAL.replace("  return 0", &("  call @coro_print_i32(0)\n".repeat(20) + "  return 0")),
    );
    for (flag, is_cut) in [("", true), ("--full", false)] {
        let drawn = sandbox.coroc(&format!("graph --function main {flag} long.coro"));
        assert_eq!(drawn.ok().contains(" more\\l"), is_cut);
    }
    sandbox.coroc("graph --function absent a.coro").fails(1, "no function `absent`");
    sandbox.coroc("graph --as-object --function ma a.coro").fails(1, "2 functions match");
}

#[test]
fn colour_is_only_for_terminals() {
    let sandbox = mixed();
    let is_coloured = |script: &str| {
        sandbox.shell(&format!("export TERM=xterm; {script}")).stdout.contains("\x1b[1")
    };
    for command in ["coroc explain a.coro", "coroc run absent.coro"] {
        assert!(!is_coloured(&format!("{command} 2>&1")));
        assert!(is_coloured(&format!("{command} --color always 2>&1")));
        assert!(is_coloured(&format!("script -qc '{command}' /dev/null")));
        assert!(!is_coloured(&format!("NO_COLOR=1 script -qc '{command}' /dev/null")));
    }
}

#[test]
fn names_from_the_input_stay_text() {
    let name = "a\"]; b -> c <i>&lt;\\N\x1b[31m\n\u{202e}";
    let spelled = r#"@"a\"]; b -> c <i>&lt;\\N\x1b[31m\n\xe2\x80\xae""#;
    let text = LOCAL.replace("@count", spelled).replace("(1)", "(1) ; \x1b]0;title\x07");
    let sandbox = Sandbox::with("a.coro", text);
    assert_eq!(sandbox.coroc("explain --format json a.coro").json()["sites"][0]["coroutine"], name);
    for line in [
        "explain",
        "explain --format json",
        "explain --format sarif",
        "layout",
        "run --stats -O0",
        "run -O0 --require-elision",
        "graph --function main",
    ] {
        let finished = sandbox.coroc(&format!("{line} a.coro"));
        let shown = finished.stdout + &finished.stderr;
        assert_contains(&shown, "b -> c");
        assert!(!shown.contains(['\x1b', '\x07', '\u{202e}']), "{line}: {shown:?}");
    }
    let drawn = sandbox.shell("coroc graph --function main a.coro | dot -Tsvg");
    assert_eq!(drawn.ok().matches("class=\"node\"").count(), 2);
    assert_contains(drawn.ok(), "&lt;i&gt;&amp;lt;\\N");
}

#[test]
fn a_recursion_is_told_all_the_way_round() {
    let explained = |count: usize| {
        let coroutine = |index: usize| {
            let next = (index + 1) % count;
            format!(
                "coro @c{index}() {{\n  suspend\n  %h = call @c{next}() elide_safe\n  \
                 suspend\n  coro.destroy %h\n  suspend final\n}}\n"
            )
        };
        let text: String = (0..count).map(coroutine).collect();
        Sandbox::with("a.coro", text).coroc("explain --no-side-stack a.coro").ok().to_owned()
    };
    let short = explained(3);
    assert_contains(&short, "as it holds `c1`, which holds `c2`, which holds `c0`\n");
    assert_contains(&short, "3. `c1` holds the frame of `c2`, created here");
    assert_contains(&explained(12), "`c8`, which holds others down to `c11`, which holds `c0`\n");
}

#[test]
fn a_local_copy_can_be_told_from_its_original() {
    let sandbox = Sandbox::with("a.coro", include_str!("../../filetests/elide/local_copy.coro"));
    let explained = sandbox.coroc("explain --format json a.coro").json();
    for site in explained["sites"].as_array().unwrap() {
        let is_elided_child = site["coroutine"] == "child" && site["verdict"] == "elided";
        assert_eq!(site["local_copy"], is_elided_child, "{site}");
    }
    let layouts = sandbox.coroc("layout a.coro");
    assert_contains(
        layouts.ok(),
        "parent, in calls from this module: 24 bytes, aligned to 8, 6 of padding",
    );
    assert_contains(layouts.ok(), "parent: 24 bytes, aligned to 8, 7 of padding");
}

#[test]
fn json_names_the_side_stack() {
    let source = include_str!("../../corpus/side_stack/outlives_its_thread.coro");
    let explained = Sandbox::with("a.coro", source).coroc("explain --format json a.coro").json();
    let sites = explained["sites"].as_array().unwrap();
    assert!(sites.iter().any(|site| site["placement"] == "side-stack"), "{explained:#}");
}
