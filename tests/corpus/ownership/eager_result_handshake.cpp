// An eager future whose owner holds a pointer to the promise; whichever side swaps an atomic second destroys the
// frame through a handle kept in the promise.
// ideal-allocs: 0
// not-with: -stdlib=libc++ whose installed library is older than its headers' atomic waits
// not-with: clang-23 whose C++ library waits out of sight, so that the frame stays on the heap
#include "../include/probe.h"

#include <atomic>
#include <coroutine>
#include <cstdio>
#include <tuple>
#include <utility>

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

Future leaf(int n) { co_return n + 1; }  // never suspends before its end
[[gnu::noinline]] int once(int n) { return leaf(n).get(); }

int main() {
  volatile int rounds = 100;
  long total = 0;
  for (int n = 0; n < rounds; ++n) total += once(n);
  std::printf("total %ld\n", total);
}
