// The fixed part of the growth benchmark's "futures in a tuple".
#include <atomic>
#include <coroutine>
#include <cstdio>
#include <cstdlib>
#include <tuple>
#include <utility>

// Whichever ends last, the coroutine or its Future, destroys the frame.
struct Future {
  struct promise_type {
    promise_type() {}
    std::atomic<bool> other_side_done{false};
    std::coroutine_handle<> self;
    int value = 0;
    Future get_return_object() { return Future{this}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    struct Last : std::suspend_always {
      void await_suspend(std::coroutine_handle<promise_type> h) noexcept {
        h.promise().self = h;
        if (h.promise().other_side_done.exchange(true)) h.destroy();
      }
    };
    Last final_suspend() noexcept { return {}; }
    void return_value(int v) { value = v; }
    void unhandled_exception() noexcept { std::abort(); }
  };
  promise_type* state;
  explicit Future(promise_type* p) : state(p) {}
  Future(Future&& other) noexcept : state(std::exchange(other.state, nullptr)) {}
  ~Future() {
    if (state && state->other_side_done.exchange(true)) state->self.destroy();
  }
  int get() {
    state->other_side_done.wait(false);
    return state->value;
  }
};

Future leaf(int n) { co_return n + 1; }

[[gnu::noinline]] void check(int v) {
  if (v < 0) throw v;
}

template <int I>
[[gnu::always_inline]] inline int take(Future& future) {
  Future mine = std::move(future);
  int v = mine.get();
  check(v);
  return v + I;
}

template <int... I>
int take_some(int pick, std::integer_sequence<int, I...>) {
  std::tuple<decltype(leaf(I))...> all{leaf(pick + I)...};
  int sum = 0;
  ((pick % 3 == I % 3 ? sum += take<I>(std::get<I>(all)) : 0), ...);
  return sum;
}
