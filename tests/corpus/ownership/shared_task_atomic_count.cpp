// A shared task with an atomic count in its promise and a lock-free list of waiters, never copied and awaited
// twice by its only owner.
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

struct Shared {
  struct Waiter {
    std::coroutine_handle<> who;
    Waiter* next;
  };
  struct promise_type {
    promise_type() {}
    std::atomic<int> owners{1};
    std::atomic<Waiter*> waiters{nullptr};
    std::atomic<bool> started{false}, finished{false};
    int value = 0;
    Shared get_return_object() { return Shared{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    struct Last : std::suspend_always {
      void await_suspend(std::coroutine_handle<promise_type> h) noexcept {
        h.promise().finished = true;
        for (Waiter* w = h.promise().waiters.exchange(nullptr); w;) std::exchange(w, w->next)->who.resume();
      }
    };
    Last final_suspend() noexcept { return {}; }
    void return_value(int v) { value = v; }
    void unhandled_exception() noexcept { std::abort(); }
  };
  std::coroutine_handle<promise_type> h;
  explicit Shared(std::coroutine_handle<promise_type> h) : h(h) {}
  Shared(const Shared& o) : h(o.h) { h.promise().owners.fetch_add(1); }
  ~Shared() {
    if (h.promise().owners.fetch_sub(1) == 1) h.destroy();
  }
  struct Awaiter {
    std::coroutine_handle<promise_type> h;
    Waiter node;
    bool await_ready() noexcept { return h.promise().finished; }
    bool await_suspend(std::coroutine_handle<> c) noexcept {
      auto& p = h.promise();
      if (!p.started.exchange(true)) h.resume();
      if (p.finished) return false;
      node = {c, p.waiters.load()};
      while (!p.waiters.compare_exchange_weak(node.next, &node)) {
      }
      return true;
    }
    int await_resume() noexcept { return h.promise().value; }
  };
  Awaiter operator co_await() const noexcept { return {h, {}}; }
};

Shared config(int n) { co_return n + 1; }
Task twice(int n) {
  Shared s = config(n);
  int first = co_await s;
  co_return first + co_await s;
}
[[gnu::noinline]] int once(int n) { return twice(n).run(); }

int main() {
  volatile int rounds = 100;
  long total = 0;
  for (int n = 0; n < rounds; ++n) total += once(n);
  std::printf("total %ld\n", total);
}
