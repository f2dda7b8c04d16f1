// A blocking wait hands the task to a self-freeing launcher and waits for its callback. The task never leaves
// the thread.
// ideal-allocs: 0
// not-with: -stdlib=libc++ whose installed library is older than its headers' atomic waits
// check-stops: not-modelled the futex system call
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

#include <semaphore>
#include <string>

struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() noexcept { std::abort(); }
  };
};

template <class F>
Detached launch(Task t, F done) {
  int value;
  {
    Task mine = std::move(t);
    value = co_await mine;
  }
  done(value);
}

int block_on(Task t) {
  std::binary_semaphore ready{0};
  int result;
  launch(std::move(t), [&](int v) {
    result = v;
    ready.release();
  });
  ready.acquire();
  return result;
}

Task digits(int n) { co_return std::string(n % 7, 'x').size(); }
Task work(int n) {
  char text[16];
  std::snprintf(text, sizeof text, "%d", n);
  co_return text[0] + co_await digits(n);
}
[[gnu::noinline]] int once(int n) { return block_on(work(n)); }

int main() {
  volatile int rounds = 100;
  long total = 0;
  for (int n = 0; n < rounds; ++n) total += once(n);
  std::printf("total %ld\n", total);
}
