// An arena that falls back on the global operator new is still the promise's own, also once it has been inlined.
// ideal-allocs: 0
// hidden-frames: 1
#include "../include/probe.h"

#include <coroutine>

#include "../include/support.h"

struct Countdown {
  struct promise_type {
    alignas(16) static inline char arena[4096];
    static inline std::size_t used;
    static void* operator new(std::size_t size) {
      if (used + size > sizeof arena) return ::operator new(size);
      used += (size + 15) & ~15ul;
      return arena + sizeof arena - used;
    }
    static void operator delete(void* frame) {
      if ((std::size_t)frame - (std::size_t)arena >= sizeof arena) ::operator delete(frame);
    }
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
