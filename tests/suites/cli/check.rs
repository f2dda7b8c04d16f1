//! `coroc check`.

use coro_tests::{entries, headers, read, tests_dir};

use crate::{Expectations, LOCAL, Sandbox, assert_contains, run};

/// Checks a program whose `main` is these lines.
fn check(declarations: &str, main: &str, flags: &str) -> coro_tests::process::Finished {
    let source = format!("{declarations}\nfn @main() -> i32 {{\n{main}\n}}\n");
    Sandbox::with("a.coro", source).coroc(&format!("check a.coro {flags}"))
}

#[test]
fn each_faulty_program_gets_its_code() {
    let files = entries(&tests_dir().join("corpus/faulty"));
    assert!(!files.is_empty());
    for file in files {
        let source = read(&file).unwrap();
        let code = headers(&source, "expect").next().unwrap();
        run(coro_tests::coroc().arg("check").arg(&file)).fails(1, &format!("error[{code}]"));
    }
}

#[test]
fn output_passes_through_once() {
    let finished = Sandbox::with("a.coro", LOCAL).coroc("check a.coro");
    assert_eq!(finished.ok(), "1\n2\n");
    assert_contains(&finished.stderr, "ok: no fault");
}

#[test]
fn the_program_may_fail_if_it_does_so_every_time() {
    let exits = check("", "return 7", "");
    exits.ok();
    assert_contains(&exits.stderr, "exits with 7");
    let aborts = check("fn @abort()", "call @coro_print_i32(1)\ncall @abort()\nunreachable", "");
    aborts.ok();
    assert_contains(&aborts.stderr, "aborts");
}

#[test]
fn a_leak_is_a_warning() {
    let finished = check("coro @f() {\nsuspend final\n}", "call @f()\nreturn 0", "");
    finished.ok();
    assert_contains(&finished.stderr, "warning[leaked-frame]");
    assert_contains(&finished.stderr, "a.coro:5:1");
}

#[test]
fn native_code_is_compared_where_the_interpreter_stops() {
    let declared = "fn @getpid() -> i32";
    let same = check(declared, "call @getpid()\ncall @coro_print_i32(1)\nreturn 0", "");
    assert_eq!(same.ok(), "1\n");
    assert_contains(&same.stderr, "does not model the function `getpid`");
    check(declared, "%id = call @getpid()\ncall @coro_print_i32(%id)\nreturn 0", "")
        .fails(1, "error[output-differs]");
    check(declared, "call @getpid()\n%v = load i32 null volatile\nreturn %v", "")
        .fails(1, "error[crash]");
    let starved =
        check("", "call @coro_print_i32(1)\ncall @coro_print_i32(2)\nreturn 0", "--fuel 1");
    assert_eq!(starved.ok(), "1\n2\n");
    assert_contains(&starved.stderr, "warning[out-of-fuel]");
}

#[test]
fn every_run_gets_the_arguments_and_the_input() {
    let source = "
fn @getchar() -> i32
fn @main(%count: i32, %args: ptr) -> i32 {
  %first = load ptr %args+8
  call @coro_print_str(%first)
  %letter = call @getchar()
  call @coro_print_i32(%letter)
  return 0
}";
    assert_eq!(
        Sandbox::with("a.coro", source).shell("echo A | coroc check a.coro -- word").ok(),
        "word\n65\n"
    );
}

#[test]
fn a_false_hint_to_elide_is_caught() {
    let declared = "coro @f() {\nsuspend\nsuspend final\n}\nglobal @kept = ptr null\n\
        fn @keep() noinline {\n%h = call @f() elide_safe\nstore %h, @kept\nreturn\n}";
    check(declared, "call @keep()\n%h = load ptr @kept\ncoro.destroy %h\nreturn 0", "")
        .fails(1, "error[use-after-scope]");
}

#[test]
fn a_fault_in_cpp_is_shown_at_the_users_line() {
    let source = "\
#include \"generator.h\"
Generator<int> one() { co_yield 1; }
int main() {
  const int* kept;
  for (const int& value : one()) kept = &value;
  return *kept;
}";
    let include = tests_dir().join("corpus/include");
    let finished =
        Sandbox::with("a.cpp", source).coroc(&format!("check a.cpp -I {}", include.display()));
    finished.fails(1, "error[use-after-destroy]");
    assert_contains(&finished.stderr, "a.cpp:6:10");
}

#[test]
fn streams_and_standard_exceptions_are_interpreted() {
    let source = r#"
#include <iostream>
#include <stdexcept>
#include <string>
struct Mine : std::out_of_range { using out_of_range::out_of_range; };
int main() {
  try { throw std::runtime_error(std::string("first")); } catch (const std::exception& e) { std::cout << e.what() << '\n'; }
  try { throw Mine("second"); } catch (const std::runtime_error&) { return 1; } catch (std::logic_error e) { std::cout << e.what(); }
  std::cout << ' ' << -1 << ' ' << 2ul << ' ' << 0.5f << ' ' << true << std::string("!") << std::endl;
}"#;
    let finished = Sandbox::with("a.cpp", source).coroc("check a.cpp");
    assert_eq!(finished.ok(), "first\nsecond -1 2 0.5 1!\n");
    assert_contains(&finished.stderr, "ok: no fault");
}

#[test]
fn a_child_that_crosses_no_suspend_is_looked_for_on_the_stack() {
    let declared =
        "coro @child() {\nsuspend\nreturn\n}\ncoro @parent() {\ncall @child()\nsuspend final\n}";
    check(declared, "%h = call @parent()\ncoro.destroy %h\nreturn 0", "").ok();
}

#[test]
fn a_child_is_checked_without_the_frame_of_a_parent_that_is_gone() {
    let declared = "coro @child() noinline {\nsuspend final\n}\nweak fn @end(%h: ptr) nounwind {\ncoro.destroy %h\nreturn\n}\n\
        coro @parent() {\n%saved = coro.save\ncall @end(%self)\n%h = call @child()\ncoro.destroy %h\nsuspend save %saved\nreturn\n}";
    check(declared, "call @parent()\nreturn 0", "--max-elided-size 16").ok();
    check(declared, "call @parent()\nreturn 0", "").ok();
}

#[test]
fn a_ramp_that_leaves_late_does_not_end_the_child_of_a_resume() {
    let declared = "coro @child() noinline {\nsuspend final\n}\n\
        coro @parent() {\n%saved = coro.save\ncoro.resume %self\nsuspend save %saved\n%h = call @child()\n\
        suspend resume end destroy end\nend:\ncoro.destroy %h\nreturn\n}";
    check(declared, "%h = call @parent()\ncoro.destroy %h\nreturn 0", "").ok();
}
