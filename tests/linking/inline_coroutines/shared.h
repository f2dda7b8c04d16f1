#include <coroutine>
#include <cstdio>
#include <stdexcept>

struct Numbers {
  struct promise_type {
    int value;
    Numbers get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int next) { return value = next, std::suspend_always{}; }
    void return_void() {}
    void unhandled_exception() { throw; }
  };
  std::coroutine_handle<promise_type> handle;
  ~Numbers() { handle.destroy(); }
  int next() { return handle.resume(), handle.promise().value; }
};

[[gnu::noinline]] inline void check(int number) {
  if (number % 2) throw std::runtime_error("odd");
}

[[gnu::noinline]] inline int ticket() {
  static int last = std::puts("first ticket") < 0;
  return ++last;
}

[[gnu::noinline]] inline Numbers evens() {
  for (int number = 1;; number++) {
    try {
      check(number);
    } catch (const std::exception &) {
      continue;
    }
    co_yield number;
  }
}

template <class T> struct Holder {
  T held = ticket();
  Holder() {}
  virtual ~Holder() {}
};

inline int once = ticket();
inline thread_local int per_thread = ticket();
