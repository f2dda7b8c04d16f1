// A slot with no lifetime markers (a case label bypasses it) is first used after coro.save. It must not share
// bytes with a value that is stored at that save.
#include <coroutine>
#include <cstdio>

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

[[gnu::noinline]] void enqueue(std::coroutine_handle<> h) {
  waiting = h;
  asm volatile("" ::: "memory");
}

struct Read {
  long result;
  bool await_ready() noexcept { return false; }
  void await_suspend(std::coroutine_handle<> h) noexcept {
    result = 7;
    enqueue(h);
  }
  long await_resume() noexcept { return result; }
};

Task f(int op, long x) {
  switch (op) {
    case 1:
      Read r;
      {
        long y = x * 3;
        long got = co_await r;
        printf("%ld %ld\n", y, got);
      }
      break;
    case 2:
      puts("two");
  }
}

int main(int argc, char**) {
  f(argc, argc + 99);
  waiting.resume();
}
