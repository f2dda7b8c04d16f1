// get_return_object() gives a bare handle that is converted to the owner. Try it with clang 19.
// ideal-allocs: 0
#include "../include/probe.h"

#include <coroutine>
#include <cstdio>
#include <exception>

struct Flag {
  int set = 0;
};
[[gnu::noinline]] void publish(Flag* f) {
  static Flag* volatile last;
  last = f;
  f->set = 1;
}

struct Owner {
  struct promise_type {
    promise_type() {}
    Flag* flag;
    int value = 0;
    auto get_return_object() noexcept { return std::coroutine_handle<promise_type>::from_promise(*this); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    struct Last : std::suspend_always {
      void await_suspend(std::coroutine_handle<promise_type> h) noexcept { publish(h.promise().flag); }
    };
    Last final_suspend() noexcept { return {}; }
    void return_value(int v) { value = v; }
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> h;
  Owner(std::coroutine_handle<promise_type> h) noexcept : h(h) {}
  Owner(Owner&&) = delete;
  ~Owner() {
    if (h) h.destroy();
  }
};

std::coroutine_handle<> volatile_slot;
struct Park : std::suspend_always {
  bool await_suspend(std::coroutine_handle<> h) noexcept {
    volatile_slot = h;
    return false;
  }
};
Owner work(int n) {
  co_await Park{};
  co_return n + 1;
}

[[gnu::noinline]] int once(int n) {
  Owner o = work(n);
  Flag flag;
  o.h.promise().flag = &flag;
  o.h.resume();
  return o.h.promise().value;
}

int main() {
  volatile int rounds = 100;
  long total = 0;
  for (int n = 0; n < rounds; ++n) total += once(n);
  std::printf("total %ld %d\n", total, bool(volatile_slot));
}
