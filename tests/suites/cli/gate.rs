//! A gate does not pass while frames are allocated.

use serde_json::Value;

use crate::{Expectations, LOCAL, Sandbox, assert_contains};

/// A lazy task that owns its frame, and can be awaited.
pub const TASK: &str = "\
#pragma once
#include <coroutine>
struct Task {
  struct promise_type {
    Task get_return_object() { return Task{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<> h;
  explicit Task(std::coroutine_handle<> h) : h(h) {}
  Task(Task&& other) : h(other.h) { other.h = {}; }
  ~Task() { if (h) h.destroy(); }
  bool await_ready() { return false; }
  bool await_suspend(std::coroutine_handle<>) { h.resume(); return false; }
  void await_resume() {}
};
inline Task* volatile kept;
inline void keep(Task task) { kept = new Task(static_cast<Task&&>(task)); }
";

/// Each site as `coroutine in caller: code`, without parameters and sorted.
pub fn verdicts(explained: &Value) -> Vec<String> {
    let describe = |site: &Value| {
        let name = |key: &str| site[key].as_str().unwrap().split('(').next().unwrap().to_owned();
        let code = site["reason"].as_str().unwrap_or("elided");
        format!("{} in {}: {code}", name("coroutine"), name("caller"))
    };
    let [sites, exports] = ["sites", "exports"].map(|list| explained[list].as_array().unwrap());
    assert!(sites.iter().all(|site| site["reason"] != "exported"));
    let mut all: Vec<_> = sites.iter().chain(exports).map(describe).collect();
    all.sort();
    all
}

fn with_cpp(code: &str) -> Sandbox {
    let sandbox = Sandbox::with("task.h", TASK);
    sandbox.write("a.cpp", format!("#include \"task.h\"\n{code}\n"));
    sandbox
}

#[test]
fn neither_side_of_a_call_across_files_passes() {
    let sandbox = with_cpp("Task work() { co_return; }");
    sandbox.write("b.cpp", "#include \"task.h\"\nTask work();\nint main() { work().h.resume(); }");
    for subcommand in ["build", "explain"] {
        let gate = |files| sandbox.coroc(&format!("{subcommand} --require-elision {files}"));
        gate("a.cpp").fails(1, "error[exported]");
        gate("b.cpp").fails(1, "error[imported]");
    }
    sandbox.coroc("run --require-elision a.cpp b.cpp").ok();
    assert_contains(sandbox.coroc("explain a.cpp").ok(), "1 exported coroutine, on the heap");
    sandbox.coroc("build a.cpp").ok();
}

#[test]
fn only_what_other_files_cannot_inline_is_exported() {
    let sandbox = with_cpp(
        "Task plain() { co_return; }
         static Task hidden() { co_return; }
         inline Task shared() { co_return; }
         template <int> Task generic() { co_return; }
         template Task generic<1>();
         void use() { hidden(); shared(); generic<2>(); }",
    );
    assert_eq!(
        verdicts(&sandbox.coroc("explain --only heap --format json a.cpp").json()),
        ["generic<1> in generic<1>: exported", "plain in plain: exported"]
    );
}

#[test]
fn a_handle_is_followed_back_to_the_call_that_made_it() {
    let sandbox = with_cpp(
        "Task awaited(), lent(), wrapped(), either(), other();
         std::coroutine_handle<> bare(), next_ready();
         Task& borrowed();
         [[gnu::noinline]] static void finish(Task& task) { task.h.destroy(); task.h = {}; }
         [[gnu::noinline]] static Task wrapper() { return wrapped(); }
         static Task parent() { co_await awaited(); }
         void use(bool flag) {
           parent().h.resume();
           finish(*new Task(lent()));
           wrapper();
           Task chosen = flag ? either() : other();
           bare().destroy();
           next_ready().resume();
           borrowed().h.destroy();
         }",
    );
    assert_eq!(
        verdicts(&sandbox.coroc("explain --only heap --format json a.cpp").json()),
        [
            "awaited in parent: imported",
            "bare in use: imported",
            "either in use: imported",
            "lent in use: imported",
            "other in use: imported",
            "wrapped in wrapper: imported",
        ]
    );
}

#[test]
fn split_input_says_so_and_passes_no_gate() {
    let sandbox = with_cpp("static Task work() { co_return; }\nvoid use() { keep(work()); }");
    sandbox.write("b.coro", [LOCAL, crate::PARKED].concat());
    sandbox.shell("$CLANGXX -std=c++20 -O2 -S -emit-llvm a.cpp -o a.ll").ok();
    sandbox.coroc("opt b.coro -o split.coro").ok();
    for file in ["a.ll", "split.coro"] {
        let explained = sandbox.coroc(&format!("explain {file}"));
        assert_contains(explained.ok(), "already split are not counted");
        assert_contains(&explained.stderr, "the input is already split");
        assert_contains(&sandbox.coroc(&format!("layout {file}")).stderr, "already split");
        for gate in
            ["build --require-elision", "explain --require-elision", "explain --write-baseline b"]
        {
            sandbox.coroc(&format!("{gate} {file}")).fails(1, "the input is already split");
        }
        sandbox.coroc(&format!("build {file}")).ok();
    }
}

#[test]
fn a_pattern_that_matches_nothing_is_an_error() {
    let sandbox = Sandbox::with("a.coro", LOCAL);
    for flags in [
        "run --require-elision=",
        "build --require-elision=",
        "explain --require-elision=",
        "explain --name=",
    ] {
        let misspelt = sandbox.coroc(&format!("{flags}cuont a.coro"));
        misspelt.fails(1, "matches no creation site");
        assert_eq!(misspelt.stdout, "");
        sandbox.coroc(&format!("{flags}count a.coro")).ok();
    }
    let drawn = sandbox.coroc("graph --function main --coroutine cuont a.coro");
    assert_contains(&drawn.stderr, "matches no creation site");
}
