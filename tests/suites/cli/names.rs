//! Templates go by their authors' names, whatever C++20 adds to their symbols.

use serde_json::Value;

use crate::{Expectations, LOCAL, PARKED, Sandbox, assert_contains};

const TEMPLATES: &str = r#"#include <concepts>
#include <coroutine>
struct Lazy {
  struct promise_type {
    Lazy get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<> handle;
};
namespace app {
template <class T> struct Box {};
template <std::integral T> Lazy constrained(T) { co_return; }
template <std::integral T> static Lazy internal(T) { co_return; }
template <class T> requires requires(T t) { { t + 1 } -> std::same_as<T>; sizeof(Box<T>); }
Lazy required(Box<T>, Box<T>*) { co_return; }
Lazy abbreviated(std::integral auto... values) { co_return; }
template <auto N, template <class> class B> Lazy kinds(B<char>) requires (N > 1) { co_return; }
template <class T> struct Base {
  template <class F> Lazy start(F f) requires std::invocable<F, T> {
    return []<std::copyable G>(G) -> Lazy { co_return; }(Box<T>{});
  }
};
}
void keep(Lazy);
void all() {
  keep(app::constrained(1));
  keep(app::internal('a'));
  keep(app::required<long>({}, nullptr));
  keep(app::abbreviated(1, 2L));
  keep(app::kinds<2>(app::Box<char>{}));
  keep(app::Base<int>{}.start(+[](int) {}));
}
"#;

fn coroutines(report: &Value) -> Vec<&str> {
    let sites = report["sites"].as_array().unwrap().iter();
    let mut names: Vec<&str> = sites.map(|site| site["coroutine"].as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

#[test]
fn constraints_are_left_out_of_names() {
    let sandbox = Sandbox::with("in.cpp", TEMPLATES);
    let lambda = "app::Base<int>::start<void (*)(int)>(void (*)(int))::{lambda(auto:1)#1}\
                  ::operator()<app::Box<int> >(app::Box<int>) const";
    let expected = [
        lambda,
        "app::abbreviated<int, long>(int, long)",
        "app::constrained<int>(int)",
        "app::internal<char>(char)",
        "app::kinds<2, app::Box>(app::Box<char>)",
        "app::required<long>(app::Box<long>, app::Box<long>*)",
    ];
    assert_eq!(coroutines(&sandbox.shell("coroc explain --format json in.cpp").json()), expected);
    let without_debug_information = "$CLANGXX -std=c++20 -O2 -Xclang -disable-llvm-passes -S \
                                     -emit-llvm in.cpp && coroc explain --format json in.ll";
    assert_eq!(coroutines(&sandbox.shell(without_debug_information).json()), expected);

    let picked = sandbox.shell("coroc explain --name '^app::internal<char>$' in.ll");
    assert_contains(picked.ok(), "the frame of `app::internal<char>` stays");
    assert_contains(picked.ok(), "1 shown");
}

fn name_of(symbol: &str) -> String {
    let program = format!("{LOCAL}{PARKED}").replace("@count", &format!("@\"{symbol}\""));
    let report = Sandbox::with("in.coro", program).coroc("explain --format json in.coro").json();
    coroutines(&report)[0].to_owned()
}

#[test]
fn a_name_of_exponential_length_loses_its_arguments() {
    // Each argument is a pair of the one before it.
    let digit = |index| char::from_digit(index, 36).unwrap().to_ascii_uppercase();
    let pairs: String = (1..35).map(|index| format!("S0_IS{0}_S{0}_E", digit(index))).collect();
    assert_eq!(name_of(&format!("_Z1fI1PIiiE{pairs}Evv")), "f<...>()");
}

#[test]
fn deep_symbols_end_in_time() {
    for (open, close) in
        [("P", ""), ("1aI", "E"), ("N1aI", "EE"), ("Z1a", "E1b"), ("DTcv", "Li1EE")]
    {
        for depth in [40, 20_000] {
            // The second is cut short, which makes a parser that backtracks try every reading.
            for end in [close.repeat(depth), "?".to_owned()] {
                let name = name_of(&format!("_Z1fI{}i{end}Evv", open.repeat(depth)));
                assert!(name.starts_with("f<"), "{open} {depth}: {name:.80}");
            }
        }
    }
}
