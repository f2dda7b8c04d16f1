// The fixed part of the growth benchmark's "awaits of an eager owner".
#include <coroutine>
#include <cstdio>
#include <utility>

struct Job {
  struct promise_type {
    Job get_return_object() { return Job{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    void unhandled_exception() noexcept {}
  };
  std::coroutine_handle<> handle;
  explicit Job(std::coroutine_handle<> handle) : handle(handle) {}
  Job(Job&& other) noexcept : handle(std::exchange(other.handle, {})) {}
  ~Job() {
    if (handle) handle.destroy();
  }
};

volatile bool ready = true;
std::coroutine_handle<> waiting, parked;

struct Io {
  bool await_ready() noexcept { return ready; }
  void await_suspend(std::coroutine_handle<> handle) noexcept { waiting = handle; }
  void await_resume() noexcept {}
};

Job child() { co_await Io{}; }
