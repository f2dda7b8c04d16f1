// An elided frame, a frame on the heap, a handler, and each kind of symbol.
#include <coroutine>
extern "C" int printf(const char *, ...);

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

inline int greeted = printf("hello\n");
thread_local int step = 2;
[[gnu::visibility("hidden")]] void *volatile parked;
[[gnu::weak]] void check(int number) {
  if (number > 3) throw number;
}
[[gnu::destructor]] static void leave() { printf("bye\n"); }
extern "C" int used() { return greeted; }
extern "C" [[gnu::alias("used")]] int comdat();

Numbers count(int number) {
  for (;; number += step) {
    int shown = number;
    try {
      check(number);
    } catch (int thrown) {
      shown = -thrown;
    }
    co_yield shown;
  }
}

int main() {
  Numbers local = count(1), escaping = count(2);
  parked = escaping.handle.address();
  for (int round = 0; round < 3; round++) printf("%d ", local.next());
  printf("%d %d\n", escaping.next(), used());
}
