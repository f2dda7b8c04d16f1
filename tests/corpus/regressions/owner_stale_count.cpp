// A keeper takes a shared handle while its count is 1. The creator then takes another reference and returns it,
// so the frame outlives the creator.
#include <coroutine>
#include <cstdio>
#include <utility>

struct Shared {
  struct promise_type {
    int refs = 0, value = 0;
    promise_type() noexcept {}
    Shared get_return_object() { return Shared{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int v) noexcept {
      value = v;
      return {};
    }
    void return_void() noexcept {}
    void unhandled_exception() noexcept {}
  };
  std::coroutine_handle<promise_type> h;
  explicit Shared(std::coroutine_handle<promise_type> h) noexcept : h(h) { ++h.promise().refs; }
  Shared(Shared&& o) noexcept : h(std::exchange(o.h, {})) {}
  ~Shared() {
    if (h && --h.promise().refs == 0) h.destroy();
  }
  int next() {
    h.resume();
    return h.promise().value;
  }
};

struct Task {
  struct promise_type {
    Task get_return_object() { return Task{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    void unhandled_exception() noexcept {}
  };
  std::coroutine_handle<> h;
  ~Task() { h.destroy(); }
};

Shared count(int from) {
  for (;;) co_yield from++;
}

Task keeper(Shared s) { co_return; }

[[gnu::noinline]] Shared make(int from) {
  Shared a = count(from);
  auto raw = a.h;
  Task k = keeper(std::move(a));
  return Shared{raw};
}

[[gnu::noinline]] void scribble() {
  volatile char junk[1024];
  for (auto& c : junk) c = 0x55;
}

int main() {
  Shared s = make(10);
  scribble();
  printf("%d\n", s.next());
  printf("%d\n", s.next());
}
