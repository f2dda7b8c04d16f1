// fflush runs a stream callback that resumes the coroutine from inside await_suspend.
// check-stops: not-modelled `fopencookie`
#include <coroutine>
#include <cstdio>
#include <utility>

struct Task {
  struct promise_type {
    Task get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
};

std::coroutine_handle<> waiting;
FILE* device;

ssize_t written(void*, const char*, size_t n) {
  if (waiting) std::exchange(waiting, {}).resume();
  return n;
}

struct Flush {
  bool await_ready() noexcept { return false; }
  void await_suspend(std::coroutine_handle<> h) noexcept {
    waiting = h;
    fflush(device);
  }
  void await_resume() noexcept {}
};

struct Park {
  bool await_ready() noexcept { return false; }
  void await_suspend(std::coroutine_handle<> h) noexcept { parked = h; }
  void await_resume() noexcept {}
  static inline std::coroutine_handle<> parked;
};

Task f(long x) {
  co_await Park{};
  puts("first");
  fputs("hello", device);
  co_await Flush{};
  printf("flushed %ld\n", x);
}

int main(int argc, char**) {
  device = fopencookie(nullptr, "w", {nullptr, written, nullptr, nullptr});
  f(argc + 41);
  Park::parked.resume();
  puts("end");
}
