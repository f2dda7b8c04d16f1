// An exception that leaves unhandled_exception() reaches the resumer, and leaves the coroutine done and
// destroyable. If it leaves the first call instead, the frame is freed there. The expected output is the
// standard's: clang's own build destroys the wrong objects.
// ideal-allocs: 5
#include "../include/probe.h"

#include <coroutine>
#include <initializer_list>

#include "../include/support.h"

struct Pause : std::suspend_always {
  Tracked tracked;
};

template <typename Start>
struct Job {
  struct promise_type {
    Tracked tracked;
    Job get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    Start initial_suspend() { return {}; }
    Pause final_suspend() noexcept { return {}; }
    void return_void() {}
    [[noreturn]] void unhandled_exception() { throw; }
  };
  std::coroutine_handle<> handle;
};

Job<Pause> fails_after(int steps) {
  Tracked local;
  while (steps--) co_await std::suspend_always{};
  throw Failure{7};  // So nothing reaches the final suspend.
}

Job<std::suspend_always> may_fail(int steps) {
  if (steps) throw Failure{6};
  co_return;
}

struct Refuses : std::suspend_always {
  bool await_ready() const { throw Failure{8}; }
};

Job<Refuses> never_starts() { co_return; }

void finish(std::coroutine_handle<> handle) {
  int resumes = 0;
  try {
    for (; !handle.done(); ++resumes) handle.resume();
  } catch (Failure failure) {
    std::printf("code %d after %d, done %d\n", failure.code, resumes, handle.done());
  }
  Tracked::print();
  handle.destroy();
  Tracked::print();
}

int main() {
  for (int steps : {0, 2}) {
    finish(fails_after(opaque(steps)).handle);
    finish(may_fail(opaque(steps)).handle);
  }
  try {
    never_starts();
  } catch (Failure failure) {
    std::printf("code %d\n", failure.code);
  }
  Tracked::print();
}
