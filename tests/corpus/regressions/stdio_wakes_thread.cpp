// await_suspend wakes another thread by writing to a pipe, and that thread resumes the coroutine. The write is
// large, so that it blocks.
// check-stops: not-modelled `pipe`
#include <atomic>
#include <coroutine>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <unistd.h>
std::coroutine_handle<> waiting;
int fds[2];

struct Task {
  struct promise_type {
    Task get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
};

struct Park {
  bool await_ready() { return false; }
  void await_suspend(std::coroutine_handle<> h) { waiting = h; }
  void await_resume() {}
};

struct Wake {
  bool await_ready() { return false; }
  void await_suspend(std::coroutine_handle<> h) {
    waiting = h;
    dprintf(fds[1], "%200000d", 1);
  }
  void await_resume() {}
};

int steps;

Task client() {
  co_await Park{};
  std::puts("one");
  if (++steps > 1) {
    std::fflush(stdout);
    _exit(1);
  }
  co_await Wake{};
  std::puts("two");
}

int main() {
  pipe(fds);
  std::thread reactor([] {
    char b[4096];
    long n = read(fds[0], b, 1);
    waiting.resume();
    while (n < 200000) n += read(fds[0], b, sizeof b);
  });
  client();
  waiting.resume();
  reactor.join();
}
