// Each worker resumes the next from a queue, 20,000 levels deep, while a generator with a 1 KiB frame is alive. It
// fits the stack unless those frames are put there.
// check-stops: out-of-fuel the recursion is long
#include <coroutine>
#include <cstdio>
#include <vector>

struct Job {
  struct promise_type {
    int value = 0;
    Job get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int next) noexcept {
      value = next;
      return {};
    }
    void return_void() noexcept {}
    void unhandled_exception() noexcept {}
  };
  std::coroutine_handle<promise_type> handle;
};

std::vector<std::coroutine_handle<>> queue;
long total;

[[gnu::noinline]] std::coroutine_handle<> pop() noexcept {
  if (queue.empty()) return std::noop_coroutine();
  const auto last = queue.back();
  queue.pop_back();
  return last;
}

Job bytes(int seed) {
  volatile char buffer[1024];
  buffer[seed % 1024] = seed % 100;
  for (;;) co_yield buffer[seed % 1024];
}

[[gnu::noinline]] void work(int seed) noexcept {
  const auto source = bytes(seed).handle;
  source.resume();
  pop().resume();
  total += source.promise().value;
  source.destroy();
}

Job worker(int seed) {
  work(seed);
  co_return;
}

int main() {
  for (int seed = 0; seed < 20000; seed++) queue.push_back(worker(seed).handle);
  const auto all = queue;
  pop().resume();
  for (const auto handle : all) handle.destroy();
  std::printf("%ld\n", total);
}
