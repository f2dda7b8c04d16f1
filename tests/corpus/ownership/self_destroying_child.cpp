// An awaited child writes its result into the awaiter, destroys itself at its final suspend and transfers to its
// parent.
// ideal-allocs: 0
#include "../include/probe.h"

#include <atomic>
#include <coroutine>
#include <cstdio>
#include <tuple>
#include <utility>

// An ordinary lazy task.
struct Task {
  struct promise_type {
    std::coroutine_handle<> next = std::noop_coroutine();
    int value = 0;
    Task get_return_object() { return Task{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    struct Last : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> h) noexcept { return h.promise().next; }
    };
    Last final_suspend() noexcept { return {}; }
    void return_value(int v) { value = v; }
    void unhandled_exception() noexcept { std::abort(); }
  };
  std::coroutine_handle<promise_type> h;
  explicit Task(std::coroutine_handle<promise_type> h) : h(h) {}
  Task(Task&& o) noexcept : h(std::exchange(o.h, {})) {}
  ~Task() {
    if (h) h.destroy();
  }
  bool await_ready() noexcept { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> c) noexcept {
    h.promise().next = c;
    return h;
  }
  int await_resume() noexcept { return h.promise().value; }
  int run() {
    h.resume();
    return h.promise().value;
  }
};

struct Job {
  struct promise_type {
    std::coroutine_handle<> next;
    int* out;
    Job get_return_object() { return Job{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    struct Last : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> h) noexcept {
        auto next = h.promise().next;
        h.destroy();
        return next;
      }
    };
    Last final_suspend() noexcept { return {}; }
    void return_value(int v) { *out = v; }
    void unhandled_exception() noexcept { std::abort(); }
  };
  std::coroutine_handle<promise_type> h;  // a linear type: it must be awaited
  int result = 0;
  bool await_ready() noexcept { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> c) noexcept {
    h.promise().next = c;
    h.promise().out = &result;
    return h;
  }
  int await_resume() noexcept { return result; }
};

[[gnu::noinline]] void trace(int n) {
  if (n < 0) std::printf("%d\n", n);
}
Job leaf(int n) {
  trace(n);
  co_return n + 1;
}
Task parent(int n) {
  int sum = 0;
  for (int i = 0; i < 3; ++i) sum += co_await leaf(n + i);
  co_return sum;
}
[[gnu::noinline]] int once(int n) { return parent(n).run(); }

int main() {
  volatile int rounds = 100;
  long total = 0;
  for (int n = 0; n < rounds; ++n) total += once(n);
  std::printf("total %ld\n", total);
}
