// A retry: the same type is caught before and after a suspend, among different sets of handlers.
#include <coroutine>
#include <cstdio>

struct Task {
  struct promise_type {
    Task get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { puts("unhandled"); }
  };
};

std::coroutine_handle<> waiting;

struct Park {
  bool await_ready() noexcept { return false; }
  void await_suspend(std::coroutine_handle<> h) noexcept { waiting = h; }
  void await_resume() noexcept {}
};

struct Busy {};

struct Gone {};

[[gnu::noinline]] void attempt(int n) {
  if (n) throw Busy{};
}

Task retry(int n) {
  try {
    attempt(n);
    co_return;
  } catch (Busy&) {
    puts("busy");
  }
  co_await Park{};
  try {
    attempt(n);
  } catch (Busy&) {
    puts("busy again");
  } catch (Gone&) {
    puts("gone");
  }
}

int main(int argc, char**) {
  retry(argc);
  waiting.resume();
}
