//! C++ input, and how clang is chosen.

use std::os::unix::fs::PermissionsExt;

use crate::{Expectations, Sandbox, assert_contains, run, utf16};

const PROGRAM: &str = r#"#include "answer.h"
extern "C" int printf(const char*, ...);
int main() { printf("%d %d %ld\n", ANSWER, EXTRA, __cplusplus / 100); }
"#;

fn with_program() -> Sandbox {
    let sandbox = Sandbox::with("my main.CPP", PROGRAM);
    sandbox.write("inc/answer.h", "#define ANSWER 42\n");
    sandbox
}

/// Writes a script that stands in for clang.
fn fake_clang(sandbox: &Sandbox, name: &str, script: &str) {
    sandbox.write(name, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(sandbox.path(name), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn flags_pass_through_to_clang() {
    let sandbox = with_program();
    let printed = |script: &str| sandbox.shell(script).ok().to_owned();
    assert_eq!(printed("coroc run -I inc -D EXTRA=1 my*"), "42 1 2020\n");
    assert_eq!(printed("coroc run -Iinc -DEXTRA=2 -std=c++23 my*"), "42 2 2023\n");
    assert_eq!(printed("cat my* | coroc run --cxxflag -Iinc --cxxflag=-DEXTRA=3 -"), "42 3 2020\n");
    assert_eq!(
        printed("coroc build --emit exe -Iinc -DEXTRA=4 my* -o app && ./app"),
        "42 4 2020\n"
    );
}

#[test]
fn the_source_may_be_utf16_or_in_a_legacy_encoding() {
    let sandbox = Sandbox::with("src/main.cpp", utf16(PROGRAM, u16::to_le_bytes));
    sandbox.write("src/answer.h", "#define ANSWER 42\n");
    assert_eq!(sandbox.coroc("run -DEXTRA=1 src/main.cpp").ok(), "42 1 2020\n");
    sandbox.write("latin.cpp", b"int main() { return sizeof(\"\xf6\") != 2; }");
    sandbox.shell("coroc run latin.cpp && coroc run -x cpp - < latin.cpp").ok();
}

#[test]
fn clangs_errors_are_shown() {
    let finished = with_program().shell("coroc run -I inc my*");
    finished.fails(1, "could not compile `my main.CPP`");
    assert_contains(&finished.stderr, "undeclared identifier 'EXTRA'");
}

#[test]
fn clang_is_the_named_one_or_else_the_newest() {
    let sandbox = with_program();
    let chosen = |args: &[&str], variable: &str| {
        let mut command = sandbox.command(&[&["opt", "my main.CPP"], args].concat());
        run(command.env("PATH", sandbox.path("bin")).env("CLANGXX", variable))
    };
    chosen(&[], "").fails(1, "there is no `clang++` on PATH");
    chosen(&["--cxx", "absent"], "").fails(1, "cannot run clang `absent`: no such file");
    fake_clang(&sandbox, "bin/g++", "exit 1");
    chosen(&["--cxx", "g++"], "").fails(1, "only clang will do");

    for name in ["clang++-9", "clang++-21", "clang++-wrapper"] {
        fake_clang(&sandbox, &format!("bin/{name}"), "exit 1");
    }
    fake_clang(&sandbox, "bin/clang++", "[ \"$1\" = -dumpversion ] && echo 14.0.6");
    chosen(&[], "").fails(1, "clang++-21` could not");
    chosen(&[], "clang++-9").fails(1, "clang++-9` could not");
    chosen(&["--cxx", "clang++-wrapper"], "clang++-9").fails(1, "clang++-wrapper` could not");
    fake_clang(&sandbox, "bin/clang++", "[ \"$1\" = -dumpversion ] && echo 23.1.0");
    chosen(&[], "").fails(1, "clang++` could not");
}

#[test]
fn a_clang_that_is_too_old_is_named_as_the_cause() {
    let sandbox = with_program();
    for otherwise in ["exit 1", "echo 'declare void @f(i8*)'"] {
        let script = format!("[ \"$1\" = -dumpversion ] && echo 14.0.6 && exit; {otherwise}");
        fake_clang(&sandbox, "clang", &script);
        sandbox.shell("coroc run --cxx ./clang my*").fails(1, "is version 14; install clang 19");
    }
}

#[test]
fn a_long_build_shows_progress_only_on_a_terminal() {
    let sandbox = with_program();
    fake_clang(&sandbox, "slow", "sleep 1.5; echo 'define void @f() { ret void }'");
    let build = "coroc build --cxx ./slow my* -o a.o";
    let script = format!("{build} 2> plain & TERM=xterm script -qec '{build}' /dev/null; wait");
    let shown = sandbox.shell(&script).ok().to_owned();
    assert_contains(&shown, " s: clang");
    assert!(shown.ends_with("\r\x1b[2K"), "the line is not erased: {shown:?}");
    assert_eq!(sandbox.read("plain"), b"");
}

#[test]
fn a_function_has_the_alignment_that_it_asks_for() {
    let source = r#"#include <coroutine>
struct task { struct promise_type {
  task get_return_object() { return {}; }
  std::suspend_never initial_suspend() { return {}; }
  std::suspend_never final_suspend() noexcept { return {}; }
  void return_void() {}
  void unhandled_exception() {}
}; };
[[gnu::aligned(256)]] void near() {}
[[gnu::aligned(32768)]] void far() {}
[[gnu::aligned(1024)]] task ramp() { co_return; }
bool is_off(auto* function, long align) { volatile long at = (long)function; return at % align; }
int main() { return is_off(near, 256) || is_off(far, 32768) || is_off(ramp, 1024); }
"#;
    let script = "coroc run a.cpp && coroc build --emit exe a.cpp && ./a \
        && coroc opt a.cpp -o b.coro && coroc run b.coro";
    Sandbox::with("a.cpp", source).shell(script).ok();
}

#[test]
fn a_crash_in_library_code_shows_the_users_line() {
    let source = "#include <header.h>
int* volatile nothing;
[[gnu::noinline]] int middle(bool b) { return b ? inlined(nothing) : 1 + called(nothing); }
int main(int count, char**) {
  return 1 + middle(count > 1);
}
";
    let sandbox = Sandbox::with("a.cpp", source);
    let header = "inline int inlined(int* p) { return *p; }
        [[gnu::noinline]] inline int called(int* p) { return *p; }";
    sandbox.write("header.h", header);
    for (args, place) in [("-- 1", "header.h:1:"), ("", "header.h:2:")] {
        let told = sandbox.shell(&format!("coroc run -I. a.cpp {args}")).stderr;
        for part in ["--> a.cpp:3:", "return 1 + middle", place] {
            assert_contains(&told, part);
        }
    }
}
