// Each form of await_suspend may throw, skip the suspend, or resume or destroy its own coroutine.
#include <coroutine>
#include <cstdio>

#include "../include/support.h"

struct Job {
  struct promise_type {
    Job get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::puts("unhandled"); }
  };
};

enum Action { Park, Skip, Throw, Resume, Destroy };
std::coroutine_handle<> parked;

template <typename Result>
struct Acts : std::suspend_always {
  Action action;

  Result await_suspend(std::coroutine_handle<> self) const {
    const Action own = action;
    if (own == Park) parked = self;
    if (own == Throw) throw Failure{3};
    if (own == Resume || (own == Skip && __is_same(Result, void))) self.resume();
    if (own == Destroy) self.destroy();
    if constexpr (__is_same(Result, bool)) return own != Skip;
    else if constexpr (!__is_same(Result, void)) return own == Skip ? self : std::noop_coroutine();
  }
};

template <typename Result>
Job run(Action action, long kept) {
  Tracked local;
  try {
    for (int round = 0; round < 2; ++round) {
      kept = kept * 3 + round;
      co_await Acts<Result>{{}, action};
    }
  } catch (Failure failure) {
    kept += failure.code;
  }
  std::printf(" %ld", kept);
}

template <typename Result>
void run_all(const char* form) {
  std::printf("%s:", form);
  for (int action = Park; action <= Destroy; ++action) {
    run<Result>(static_cast<Action>(opaque(action)), 10 + action);
    while (auto next = parked) {
      parked = nullptr;
      clobber_stack();
      next.resume();
    }
  }
  std::printf("\n");
  Tracked::print();
}

int main() {
  run_all<void>("void");
  run_all<bool>("bool");
  run_all<std::coroutine_handle<>>("handle");
}
