// A published coroutine outlives its creator, whose thread ends in a call that neither returns nor unwinds.
// cxxflags: -fno-exceptions
// check-stops: not-modelled `pthread_create`
#include <coroutine>
#include <cstdio>
#include <pthread.h>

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

struct Park {
  bool await_ready() { return false; }
  void await_suspend(std::coroutine_handle<> h) { waiting = h; }
  void await_resume() {}
};

Task job(long x) {
  co_await Park{};
  printf("job %ld\n", x);
}

[[noreturn, gnu::noinline]] void finish() { pthread_exit(nullptr); }

void* producer(void* x) {
  job((long)x);
  finish();
}

void* other(void*) {
  volatile char junk[4096];
  for (auto& c : junk) c = 0x55;
  return nullptr;
}

int main() {
  pthread_t t;
  pthread_create(&t, nullptr, producer, (void*)42);
  pthread_join(t, nullptr);
  pthread_create(&t, nullptr, other, nullptr);
  pthread_join(t, nullptr);
  waiting.resume();
}
