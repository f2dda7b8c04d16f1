// An eager coroutine is given a handle, and has 80 conditional awaits.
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
  std::coroutine_handle<> h;
  explicit Job(std::coroutine_handle<> h) : h(h) {}
  Job(Job&& o) noexcept : h(std::exchange(o.h, {})) {}
  ~Job() {
    if (h) h.destroy();
  }
};
volatile bool ready = true;
std::coroutine_handle<> waiting, parked;
struct Io {
  bool await_ready() noexcept { return ready; }
  void await_suspend(std::coroutine_handle<> h) noexcept { waiting = h; }
  void await_resume() noexcept {}
};
Job child() { co_await Io{}; }
#define STEP(n)    \
  if (ready) {     \
    co_await Io{}; \
    done += n;     \
  }
#define TEN(n) \
  STEP(n##0) STEP(n##1) STEP(n##2) STEP(n##3) STEP(n##4) STEP(n##5) STEP(n##6) STEP(n##7) STEP(n##8) STEP(n##9)
Job session(Job first) {
  int done = 0;
  TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) printf("%d\n", done);
  parked = std::exchange(first.h, {});
}
int main() {
  Job s = session(child());
  parked.destroy();
}
