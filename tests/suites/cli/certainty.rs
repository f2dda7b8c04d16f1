//! An explanation says "is" and "can" only of what is proved, and asks for no change that is already made.

use serde_json::Value;

use crate::{Expectations, LOCAL, Sandbox, assert_contains};

const TASK: &str = r#"#include <coroutine>
struct Task {
  struct promise_type {
    std::coroutine_handle<> next = std::noop_coroutine();
    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> h;
  ~Task() { if (h) h.destroy(); }
};
Task child() { co_return; }
"#;

/// The site of a coroutine that stays on the heap, and all its text.
fn explain(file: &str, program: &str, coroutine: &str) -> (Value, String) {
    let command = format!("coroc explain --only heap --format json {file}");
    let report = Sandbox::with(file, program).shell(&command).json();
    let mut sites = report["sites"].as_array().unwrap().iter();
    let site = sites.find(|site| site["coroutine"] == coroutine).unwrap().clone();
    let text = format!("{} {} {}", site["message"], site["path"], site["help"]);
    (site, text)
}

/// A function that publishes a coroutine and then runs `then`.
fn published(then: &str) -> (Value, String) {
    let (count, _main) = LOCAL.split_once("fn @main").unwrap();
    let program = format!(
        "{count}\nglobal @current = ptr null\nfn @unseen() nounwind\nfn @quiet() nounwind nocallback\n\
         fn @start(%other: ptr) {{\n%h = call @count(1)\nstore %h, @current volatile\n{then}\nreturn\n}}"
    );
    explain("in.coro", &program, "count")
}

#[test]
fn a_witness_is_sure_if_nothing_could_end_the_coroutine() {
    for then in ["", "coro.resume %h", "call @quiet()", "%g = call @count(2)\ncoro.destroy %g"] {
        let (site, text) = published(then);
        assert_eq!(site["inconclusive"], false, "{then}: {text}");
        assert_contains(&text, "can outlive");
        assert_contains(&text, "without a destroy");
    }
}

#[test]
fn a_witness_is_hedged_if_something_could() {
    for then in ["call @unseen()", "coro.resume %other", "coro.destroy %other"] {
        let (site, text) = published(then);
        assert_eq!(site["inconclusive"], true, "{then}: {text}");
        assert_contains(&text, "may outlive");
        assert!(!text.contains("without a destroy"), "{then}: {text}");
    }
}

#[test]
fn the_destructor_of_a_released_owner_raises_no_doubt() {
    let program = format!(
        "{TASK}std::coroutine_handle<> kept;
         void start(bool keeps) {{ Task task = child(); if (keeps) {{ kept = task.h; task.h = {{}}; }} }}"
    );
    let (site, text) = explain("in.cpp", &program, "child()");
    assert_eq!(site["inconclusive"], false, "{text}");
}

#[test]
fn a_child_that_destroys_itself_is_not_said_to_be_alive() {
    let program = "\
internal coro @job(%goes_on: i1) {
  suspend
  branch %goes_on, wait, done
wait:
  suspend
  jump done
done:
  return
}

global @last = ptr null

fn @rounds(%goes_on: i1) {
  jump round
round:
  %h = call @job(%goes_on)
  store %h, @last volatile
  coro.resume %h
  jump round
}
";
    let (site, text) = explain("in.coro", program, "job");
    assert_eq!(site["reason"], "overlaps");
    assert_contains(&text, "what runs here may end the coroutine");
    assert!(!text.contains("is alive"), "{text}");
}

#[test]
fn a_destructor_that_the_analysis_lost_is_not_said_to_be_missing() {
    let program = format!(
        "{TASK}struct Waiter : std::suspend_always {{
           Waiter*& head; Task helper;
           void await_suspend(std::coroutine_handle<>) noexcept {{ head = this; }}
         }};
         Task user(Waiter*& head) {{ co_await Waiter{{{{}}, head, child()}}; }}"
    );
    let (site, text) = explain("in.cpp", &program, "child()");
    assert_eq!(site["inconclusive"], true, "{text}");
    for claim in ["can outlive", "without a destroy", "destroy the coroutine on every path"] {
        assert!(!text.contains(claim), "{text}");
    }
}

#[test]
fn an_await_suspend_goes_by_its_own_name_and_is_not_asked_for() {
    let program = format!(
        "{TASK}Task* volatile kept;
         struct Hand : std::suspend_always {{
           Task task;
           void await_suspend(std::coroutine_handle<> h) noexcept {{ kept = &task; h.resume(); }}
         }};
         Task both() {{ co_await Hand{{{{}}, child()}}; }}"
    );
    let (_, text) = explain("in.cpp", &program, "child()");
    assert_contains(&text, "goes to `Hand::await_suspend`");
    assert!(!text.contains("compile the definition"), "{text}");
}

#[test]
fn only_a_missing_definition_is_asked_for() {
    let help = |take: &str| {
        let program = format!("{TASK}{take}\nvoid start() {{ Task task = child(); take(task); }}");
        explain("in.cpp", &program, "child()").1
    };
    assert_contains(&help("void take(Task&) noexcept;"), "compile the definition of `take`");
    let weak = help("[[gnu::weak]] void take(Task&) noexcept {}");
    assert_contains(&weak, "give `take` a definition that the linker cannot replace");
}
