//! `-p`: files and their flags from a compilation database.

use serde_json::{Value, json};

use crate::gate::{TASK, verdicts};
use crate::{Expectations, Sandbox, assert_contains};

/// Its frame is elided, unless `KEEP` is defined.
const SWITCHED: &str = "\
#include <task.h>
static Task work() { co_return; }
void use() {
#ifdef KEEP
  keep(work());
#else
  work().h.resume();
#endif
}
";

fn clang() -> String {
    coro_tests::Clang::v22().program.display().to_string()
}

/// Sources are in `src`, and commands run in `build`. In a command, `CXX` is clang with the usual flags.
fn project(files: &[(&str, &str)], commands: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::with("include/task.h", TASK);
    for (name, text) in files {
        sandbox.write(&format!("src/{name}"), text);
    }
    let compiler = format!("{} -std=c++20 -O2 -I../include", clang());
    let entries = commands.iter().map(|(file, command)| {
        let command = format!("{} -c ../src/{file}", command.replace("CXX", &compiler));
        json!({ "directory": sandbox.path("build"), "file": format!("../src/{file}"), "command": command })
    });
    sandbox.write("build/compile_commands.json", entries.collect::<Value>().to_string());
    sandbox
}

#[track_caller]
fn explain(sandbox: &Sandbox, rest: &str) -> Vec<String> {
    verdicts(&sandbox.coroc(&format!("explain --format json -p {rest}")).json())
}

#[test]
fn each_file_has_its_own_flags() {
    let other = SWITCHED.replace("use", "other");
    let sandbox = project(
        &[("a.cpp", SWITCHED), ("b c.cpp", &other), ("plain.c", "int class;")],
        &[("a.cpp", "ccache CXX"), ("plain.c", "cc")],
    );
    let mut entries: Value =
        serde_json::from_slice(&sandbox.read("build/compile_commands.json")).unwrap();
    entries.as_array_mut().unwrap().push(json!({
        "directory": "..",
        "file": "src/b c.cpp",
        "arguments": ["coroc", "cc", "--max-elided-size", "4K", clang(), "@build/outer.rsp", "src/b c.cpp"],
    }));
    sandbox.write("build/compile_commands.json", entries.to_string());
    sandbox.write("build/outer.rsp", "-std=c++20 -O2\r\n@build/inner.rsp");
    sandbox.write("build/inner.rsp", "-I include '-DKEEP=a b'");
    let both = ["work in other: escapes", "work in use: elided"];
    assert_eq!(explain(&sandbox, "build"), both);
    assert_eq!(explain(&sandbox, "build/compile_commands.json -j1"), both);
    assert_eq!(explain(&sandbox, "build ./include/../src/a.cpp"), both[1..]);
    assert_eq!(explain(&sandbox, "build src/a.cpp -DKEEP"), ["work in use: escapes"]);
    assert_contains(sandbox.coroc("layout -p build src/a.cpp").ok(), "work(): ");
    assert_contains(sandbox.coroc("graph -p build src/a.cpp --function use").ok(), "digraph");
    sandbox.coroc("explain -p build src/plain.c").fails(1, "lists no C++ file");
    sandbox.coroc("explain -p build include/task.h").fails(1, "has no entry");
    sandbox.coroc("layout -p build").fails(2, "<FILE>");
    sandbox.coroc("explain").fails(2, "<FILE>");
}

#[test]
fn the_builds_files_are_left_alone() {
    let sandbox = project(
        &[("a.cpp", SWITCHED)],
        &[
            ("a.cpp", "CXX -o a.o -MD -MT a.o -MF a.d -MJ a.json -g -gsplit-dwarf -ftime-trace"),
            (
                "a.cpp",
                "CXX -DA -oa.o -Wp,-MMD,a.d -save-temps --coverage -fsave-optimization-record",
            ),
            ("a.cpp", "CXX -DB -MMD --serialize-diagnostics a.dia -ffile-prefix-map=/=/elsewhere/"),
        ],
    );
    sandbox.write("build/a.o", "object");
    sandbox.write("build/a.d", "dependencies");
    let snapshot = || sandbox.shell("find . -type f | sort | xargs cksum").ok().to_owned();
    let before = snapshot();
    assert_eq!(explain(&sandbox, "build"), ["work in use: elided"]);
    assert_eq!(snapshot(), before);
}

#[test]
fn a_database_for_gcc_with_a_precompiled_header_is_read() {
    let flags = "g++ -std=gnu++17 -fcoroutines -O2 -Werror -Wlogical-op -fconcepts-diagnostics-depth=2 \
                 -fipa-pta -Winvalid-pch -include ../include/task.h";
    let source = SWITCHED.replace("#include <task.h>", "");
    let header = format!("{flags} -x c++-header");
    let sandbox = project(&[("a.cpp", &source)], &[("pch.cxx", &header), ("a.cpp", flags)]);
    sandbox.write("include/task.h.gch", "gpch");
    sandbox.write("include/task.h.pch", "CPCH stale");
    let explained = sandbox.coroc("explain -p build --format json");
    assert_eq!(verdicts(&explained.json()), ["work in use: elided"]);
    assert_contains(&explained.stderr, "the build uses `g++`");
}

#[test]
fn clangs_precompiled_header_need_not_be_built() {
    let source = SWITCHED.replace("#include <task.h>", "");
    let cmake = "CXX -Xclang -include-pch -Xclang ../include/task.h.pch -Xclang -include -Xclang ../include/task.h";
    for command in [cmake, "CXX -include-pch ../include/task.h.pch"] {
        let sandbox = project(&[("a.cpp", &source)], &[("a.cpp", command)]);
        assert_eq!(explain(&sandbox, "build"), ["work in use: elided"]);
    }
}

#[test]
fn an_unoptimised_build_is_explained_but_guarantees_nothing() {
    let bare = format!("{} -std=c++20 -I../include", clang());
    for command in [&bare, "CXX -O0"] {
        let sandbox = project(&[("a.cpp", SWITCHED)], &[("a.cpp", command)]);
        let explained = sandbox.coroc("explain -p build");
        assert_contains(explained.ok(), "1 elided");
        assert_contains(&explained.stderr, "does not optimise `src/a.cpp`");
        sandbox.coroc("explain -p build --require-elision").fails(1, "does not optimise");
        sandbox.coroc("explain -p build --require-elision --cxxflag=-O2").ok();
    }
}

#[test]
fn a_site_in_a_header_is_shown_once_with_its_worst_verdict() {
    let header = "#include <task.h>\nvoid sink(Task&);\ninline Task work() { co_return; }\n\
                  [[gnu::noinline]] inline void shared() { Task task = work(); sink(task); }";
    let sees_sink = "#include \"shared.h\"\nvoid sink(Task&) {}\nvoid a() { shared(); }";
    let does_not = "#include \"../src/./shared.h\"\nvoid b() { shared(); }";
    let files = [("shared.h", header), ("a.cpp", sees_sink), ("b.cpp", does_not)];
    for order in [["a.cpp", "b.cpp", "a.cpp"], ["b.cpp", "b.cpp", "a.cpp"]] {
        let sandbox = project(&files, &order.map(|file| (file, "CXX")));
        assert_eq!(explain(&sandbox, "build src/a.cpp"), ["work in shared: elided"]);
        assert_eq!(explain(&sandbox, "build"), ["work in shared: unknown-callee"]);
    }
}

#[test]
fn a_file_with_two_commands_is_judged_by_both() {
    let sandbox = project(&[("a.cpp", SWITCHED)], &[("a.cpp", "CXX"), ("a.cpp", "CXX -DKEEP")]);
    assert!(explain(&sandbox, "build").contains(&"work in use: escapes".to_owned()));
}

#[test]
fn calls_are_matched_to_the_coroutines_of_other_files() {
    let library = "#include <task.h>\nTask work() { co_return; }\nvoid plain() {}\n\
                   static Task hidden() { co_return; }\nTask factory() { return hidden(); }";
    // Nothing in this file destroys a handle, so alone it shows no coroutine.
    let user = "#include <task.h>\nTask work(), factory();\nvoid plain();\n\
                int main() { plain(); kept = new Task(work()); kept = new Task(factory()); }";
    let sandbox =
        project(&[("a.cpp", library), ("b.cpp", user)], &[("a.cpp", "CXX"), ("b.cpp", "CXX")]);
    assert_eq!(
        explain(&sandbox, "build"),
        [
            "factory in main: imported",
            "hidden in factory: returned",
            "work in main: imported",
            "work in work: exported"
        ]
    );
}

#[test]
fn a_file_that_fails_does_not_hide_the_others() {
    let sandbox = project(
        &[("a.cpp", SWITCHED), ("bad.cpp", "int x = ;")],
        &[("bad.cpp", "CXX"), ("gone.cpp", "CXX"), ("a.cpp", "CXX @loop"), ("a.cpp", "CXX")],
    );
    sandbox.write("build/loop", "@loop");
    let explained = sandbox.coroc("explain -p build");
    for part in ["expected expression", "there is no file", "includes itself", "3 of 4 files"] {
        explained.fails(1, part);
    }
    assert_contains(&explained.stdout, "0 on the heap; 3 files could not be analysed");
    sandbox.coroc("explain -p build --write-baseline known").fails(1, "is not written");
    assert!(!sandbox.path("known").exists());
    sandbox.coroc("layout -p build src/bad.cpp").fails(1, "cannot analyse `src/bad.cpp`");
    sandbox.coroc("graph -p build src/bad.cpp --function f").fails(1, "expected expression");
}

#[test]
fn a_bad_database_is_refused_with_its_place() {
    Sandbox::new().coroc("explain -p .").fails(1, "CMAKE_EXPORT_COMPILE_COMMANDS");
    for (text, error) in [
        ("[\n {\"file\" 1}]", "db.json:2:10"),
        ("{}", "not a list"),
        ("[]", "lists no C++ file"),
        ("[7]", "entry 1 of `db.json` has no string `directory`"),
        (r#"[{"directory": ".", "file": "a.cpp"}]"#, "for `a.cpp`, has neither"),
        (r#"[{"directory": ".", "file": "a.cpp", "command": "c++ 'a"}]"#, "inside a quote"),
        (r#"[{"directory": ".", "file": "a.cpp", "arguments": [1]}]"#, "list of strings"),
        (r#"[{"directory": ".", "file": "a.cpp", "arguments": []}]"#, "empty command"),
        (r#"[{"directory": ".", "file": "a.cpp", "command": "ccache"}]"#, "names no compiler"),
    ] {
        Sandbox::with("db.json", text).coroc("explain -p db.json").fails(1, error);
    }
}
