// One function holds many futures whose destructors branch on an atomic. -DN sets how many.
// not-with: -stdlib=libc++ whose installed library is older than its headers' atomic waits

#include <atomic>
#include <coroutine>
#include <cstdio>
#include <tuple>
#include <utility>
#include <cstdlib>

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
  Future(Future&& o) noexcept : state(std::exchange(o.state, nullptr)) {}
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
[[gnu::always_inline]] inline int take(Future& f) {
  Future mine = std::move(f);
  int v = mine.get();
  check(v);
  return v + I;
}

template <int... I>
int any_of(int pick, std::integer_sequence<int, I...>) {
  std::tuple<decltype(leaf(I))...> all{leaf(pick + I)...};
  int sum = 0;
  ((pick % 3 == I % 3 ? sum += take<I>(std::get<I>(all)) : 0), ...);
  return sum;
}
#ifndef N
#define N 48
#endif
int main(int argc, char**) { std::printf("%d\n", any_of(argc, std::make_integer_sequence<int, N>{})); }
