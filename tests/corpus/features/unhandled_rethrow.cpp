// An exception that leaves unhandled_exception() reaches the resumer, and leaves the coroutine done and
// destroyable. If it leaves the first call instead, the frame is freed there.
// ideal-allocs: 3
#include "../include/probe.h"

#include <coroutine>
#include <initializer_list>

#include "../include/support.h"

template <typename Start>
struct Job {
  struct promise_type {
    Tracked tracked;
    Job get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    Start initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { throw; }
  };
  std::coroutine_handle<> handle;
};

Job<std::suspend_always> fails_after(int steps) {
  Tracked local;
  while (steps--) co_await std::suspend_always{};
  throw Failure{7};
}

struct Refuses : std::suspend_always {
  bool await_ready() const { throw Failure{8}; }
};

Job<Refuses> never_starts() { co_return; }

int main() {
  for (int steps : {0, 2}) {
    auto handle = fails_after(opaque(steps)).handle;
    int resumes = 0;
    try {
      for (;; ++resumes) handle.resume();
    } catch (Failure failure) {
      std::printf("code %d after %d, done %d\n", failure.code, resumes, handle.done());
    }
    Tracked::print();
    handle.destroy();
    Tracked::print();
  }
  try {
    never_starts();
  } catch (Failure failure) {
    std::printf("code %d\n", failure.code);
  }
  Tracked::print();
}
