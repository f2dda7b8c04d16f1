// Copies of an owner share a count that lives in the promise, and the last one destroys the frame.
// ideal-allocs: 0
#include "../include/probe.h"

#include <coroutine>

#include "../include/support.h"

class Shared {
 public:
  struct promise_type {
    promise_type() = default;
    Shared get_return_object() { return Shared{*this}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::abort(); }

    std::suspend_always yield_value(int next) {
      value = next;
      return {};
    }

    int owners = 0;
    int value = 0;
  };

  Shared(const Shared& other) : Shared(other.promise_) {}

  ~Shared() {
    if (--promise_.owners == 0) handle().destroy();
  }

  int next() {
    handle().resume();
    return promise_.value;
  }

 private:
  explicit Shared(promise_type& promise) : promise_(promise) { ++promise_.owners; }
  std::coroutine_handle<> handle() { return std::coroutine_handle<promise_type>::from_promise(promise_); }

  promise_type& promise_;
};

Shared count_from(int first) {
  Tracked guard;
  for (;;) co_yield first++;
}

[[gnu::noinline]] int take(Shared copy) { return copy.next(); }

int main() {
  for (int round = opaque(0); round < 3; ++round) {
    Shared first = count_from(10 * round);
    Shared second = first;
    const int taken = take(first);
    std::printf("%d %d\n", taken, second.next());
  }
  Tracked::print();
}
