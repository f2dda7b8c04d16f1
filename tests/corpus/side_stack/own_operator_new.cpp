// A promise with its own operator new keeps it: a side stack would call the global one, which the source never does.
// ideal-allocs: 0
// hidden-frames: 1
#include "../include/probe.h"

#include <coroutine>

#include "../include/support.h"

struct Countdown {
  struct promise_type {
    [[gnu::noinline]] static void* operator new(std::size_t size) { return std::malloc(size); }
    [[gnu::noinline]] static void operator delete(void* frame) { std::free(frame); }
    Countdown get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::abort(); }
  };
  std::coroutine_handle<> handle;
  ~Countdown() { handle.destroy(); }
};

Countdown from(int n) {
  std::printf("%d\n", n);
  if (n == 0) co_return;
  Countdown rest = from(n - 1);
  rest.handle.resume();
  co_await std::suspend_always{};
}

int main() { from(opaque(3)).handle.resume(); }
