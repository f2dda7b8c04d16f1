// A when_all owns a wrapper for each child, and its await_resume hands the finished children back by move.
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

struct Gate {
  std::atomic<int> left;
  std::coroutine_handle<> parent;
  bool arrive() noexcept { return left.fetch_sub(1) == 1; }
};

struct Leg {
  struct promise_type {
    Gate* gate;
    int value;
    Leg get_return_object() { return Leg{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    struct Last : std::suspend_always {
      void await_suspend(std::coroutine_handle<promise_type> h) noexcept {
        Gate* gate = h.promise().gate;
        if (gate->arrive()) gate->parent.resume();
      }
    };
    Last final_suspend() noexcept { return {}; }
    void return_value(int v) { value = v; }
    void unhandled_exception() noexcept { std::abort(); }
  };
  std::coroutine_handle<promise_type> h;
  explicit Leg(std::coroutine_handle<promise_type> h) : h(h) {}
  Leg(Leg&& o) noexcept : h(std::exchange(o.h, {})) {}
  ~Leg() {
    if (h) h.destroy();
  }
  void go(Gate& gate) noexcept {
    h.promise().gate = &gate;
    h.resume();
  }
};

Leg leg(Task t) { co_return co_await t; }

struct Pair {
  Gate gate{3, {}};
  Leg a, b;
  Pair(Leg a, Leg b) : a(std::move(a)), b(std::move(b)) {}
  struct Awaiter {
    Pair& pair;
    bool await_ready() noexcept { return false; }
    bool await_suspend(std::coroutine_handle<> parent) noexcept {
      pair.a.go(pair.gate);
      pair.b.go(pair.gate);
      pair.gate.parent = parent;
      return !pair.gate.arrive();
    }
    std::tuple<Leg, Leg> await_resume() noexcept { return {std::move(pair.a), std::move(pair.b)}; }
  };
  Awaiter operator co_await() && noexcept { return {*this}; }
};

Task leaf(int n) { co_return n + 1; }
Task both(int n) {
  auto [a, b] = co_await Pair(leg(leaf(n)), leg(leaf(2 * n)));
  co_return a.h.promise().value + b.h.promise().value;
}
[[gnu::noinline]] int once(int n) { return both(n).run(); }

int main() {
  volatile int rounds = 100;
  long total = 0;
  for (int n = 0; n < rounds; ++n) total += once(n);
  std::printf("total %ld\n", total);
}
