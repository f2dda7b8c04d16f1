// A hand-made resume and destroy header inside a promise is resumed, and its function publishes the coroutine.
// It relies on the frame ABI, as libraries do.
#include <coroutine>
#include <cstdio>

[[gnu::noinline]] inline void scribble() {
  volatile char junk[2048];
  for (auto& c : junk) c = 0x55;
}

struct Job {
  struct promise_type;
  using H = std::coroutine_handle<promise_type>;
  struct Fake {
    void (*resume)(void*);
    void (*destroy)(void*);
  };
  struct promise_type {
    Fake on_ready{&publish, nullptr};
    static void publish(void* self);
    Job get_return_object() { return {H::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    void unhandled_exception() noexcept {}
    promise_type() {}
  };
  H h;
};

std::coroutine_handle<> ready;

void Job::promise_type::publish(void* self) { ready = H::from_promise(*static_cast<promise_type*>(self)); }

Job job(int x) {
  printf("job %d\n", x);
  co_return;
}

[[gnu::noinline]] void start(int x) {
  Job j = job(x);
  std::coroutine_handle<>::from_address(&j.h.promise().on_ready).resume();
}

int main() {
  start(42);
  scribble();
  ready.resume();
}
