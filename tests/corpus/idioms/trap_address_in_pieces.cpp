// An address that is only hashed does not escape, but one that is kept as its low and its high bits does.
// ideal-allocs: 1
#include "../include/probe.h"

#include <coroutine>
#include <cstdint>

#include "../include/support.h"

struct Raw {
  struct promise_type {
    Raw get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::abort(); }
  };
  std::coroutine_handle<> handle;
};

Raw say(int number) {
  std::printf("%d\n", number);
  co_return;
}

volatile std::uintptr_t low, high;

[[gnu::noinline]] void park() {
  const std::coroutine_handle<> handle = say(opaque(42)).handle;
  low = std::uintptr_t(handle.address()) & 0xfff;
  high = std::uintptr_t(handle.address()) >> 12;
}

[[gnu::noinline]] void scribble() {
  volatile char junk[512];
  for (volatile char& byte : junk) byte = 0x55;
}

int main() {
  park();
  scribble();
  std::coroutine_handle<>::from_address(reinterpret_cast<void*>(high << 12 | low)).resume();
}
