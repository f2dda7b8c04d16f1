// Awaits two tasks, each through a wrapper coroutine. The last to arrive at the gate goes on with the parent.

// Whom the parent waits for. After the first, the other is cancelled, or is left to destroy itself.
enum class Join { both, first, first_leaving_other };

struct Gate {
  unsigned left;
  void* parent = nullptr;
  bool has_first = false;
  bool arrive() noexcept { return COUNT(left, -1) == 0; }
};

template <Join join, bool transfers> struct Leg {
  struct promise_type : Returning {
    Gate* gate;
    struct Final : Pause<true> {
      Handle await_suspend(Handle self) noexcept {
        void* parent = PROMISE_OF(self.frame).arrive();
        if (transfers && parent) return {parent};
        if (parent) RESUME(parent);
        return {__builtin_coro_noop()};
      }
    };
    promise_type() noexcept {}
    Leg get_return_object() noexcept { return {frame()}; }
    Pause<true> initial_suspend() noexcept { return {}; }
    Final final_suspend() noexcept { return {}; }
    // Gives the parent, if it is to go on.
    void* arrive() noexcept {
      if (join == Join::first_leaving_other && !gate) return DESTROY(frame()), nullptr;
      if (join != Join::both && __atomic_exchange_n(&gate->has_first, true, __ATOMIC_ACQ_REL)) return nullptr;
      return gate->arrive() ? gate->parent : nullptr;
    }
  };

  void* frame;
  MEMBER ~Leg() { if (frame) DESTROY(frame); }
  void start(Gate& gate) noexcept { PROMISE_OF(frame).gate = &gate; RESUME(frame); }
  unsigned finish() {
    if (join == Join::both || IS_DONE(frame)) return PROMISE_OF(frame).result();
    if (join == Join::first_leaving_other) PROMISE_OF(frame).gate = nullptr, frame = nullptr;
    return 0;
  }
};

// A wrapper that borrows its task until it first runs.
template <class Result> Result take_and_relay(Task&& lent) {
  Task task = std::move(lent);
  co_return co_await task;
}

template <Join join, bool transfers> struct WhenAll {
  Leg<join, transfers> first, second;
  // The parent arrives too, once both have started.
  Gate gate{join == Join::both ? 3 : 2};
  bool await_ready() noexcept { return false; }
  MEMBER bool await_suspend(Handle parent) noexcept {
    gate.parent = parent.frame;
    first.start(gate);
    second.start(gate);
    return !gate.arrive();
  }
  unsigned await_resume() { return first.finish() * 3 + second.finish(); }
};
