//! `--check-promises` stops a program whose promised frame outlives its slot, and no other.

use crate::{Expectations, Sandbox, assert_contains};

/// Each child runs on another thread. With an argument, the awaiter lets go of the child in that round.
const PROGRAM: &str = r#"#include <coroutine>
#include <cstdio>
#include <cstdlib>
#include <thread>
int leaky_round = -1;
std::coroutine_handle<> leaked;
struct [[clang::coro_await_elidable]] Job {
  struct promise_type {
    Job get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::abort(); }
  };
  std::coroutine_handle<> handle;
  ~Job() { if (handle) handle.destroy(); }
  bool await_ready() {
    std::thread([this] { handle.resume(); }).join();
    if (leaky_round-- == 0) leaked = handle, handle = nullptr;
    return true;
  }
  void await_suspend(std::coroutine_handle<>) {}
  void await_resume() {}
};
Job child(int round) { std::printf("%d\n", round); std::fflush(stdout); co_return; }
Job parent(int rounds) {
  for (int round = 0; round < rounds; ++round) co_await child(round);
}
int main(int count, char** arguments) {
  if (count > 1) leaky_round = std::atoi(arguments[1]);
  parent(0).handle.resume();
  parent(2).handle.resume();
}
"#;

#[test]
fn a_broken_promise_stops_the_program_with_its_site() {
    let sandbox = Sandbox::with("a.cpp", PROGRAM);
    sandbox.shell("coroc build --check-promises --emit exe a.cpp -o built").ok();
    sandbox.shell("coroc build --check-promises --backend clang --emit exe a.cpp -o linked").ok();
    sandbox.shell("coroc cc --check-promises $CLANGXX -std=c++20 -O2 a.cpp -o launched").ok();
    for program in ["coroc run --check-promises a.cpp --", "./built", "./linked", "./launched"] {
        assert_eq!(sandbox.shell(program).ok(), "0\n1\n", "{program}");
        // The slot ends when the next child is made, or with the parent.
        for (round, printed) in [(0, "0\n"), (1, "0\n1\n")] {
            let stopped = sandbox.shell(&format!("{program} {round}"));
            assert!(!stopped.status.success() && stopped.stdout == printed, "{program} {round}");
            assert_contains(&stopped.stderr, "a promise is broken: `child`, made in `parent` at ");
            assert_contains(&stopped.stderr, "a.cpp:27");
        }
    }
}

#[test]
fn a_plain_function_checks_at_its_return() {
    let source = |last: &str| {
        format!(
            "global @kept = ptr null
internal coro @child() {{\n  suspend\n  suspend final\n}}
fn @main() -> i32 {{
  %h = call @child() elide_safe
  store %h, @kept volatile
  %same = load ptr @kept volatile
  coro.{last} %same
  return 0
}}"
        )
    };
    Sandbox::with("a.coro", source("destroy"))
        .coroc("run --check-promises --verify-each a.coro")
        .ok();
    let stopped = Sandbox::with("a.coro", source("resume")).coroc("run --check-promises a.coro");
    assert!(!stopped.status.success());
    assert_contains(&stopped.stderr, "`child`, made in `main` at a.coro:7");
}
