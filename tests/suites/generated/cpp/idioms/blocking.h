// A plain function that hands a task to a self-freeing launcher, and waits for its signal.

struct Blocking {
  bool is_done = false;
  unsigned result = 0;

  struct Signal {
    bool& is_done;
    ~Signal() { __atomic_store_n(&is_done, true, __ATOMIC_RELEASE); }
  };
  static Spawned launch(Task given, Blocking& state) {
    Signal signal{state.is_done};
    Task task = std::move(given);
    state.result = co_await task;
  }

  // Only for a task that does not park.
  HELPER static unsigned wait(Task task) {
    Blocking state;
    launch(std::move(task), state);
    while (!__atomic_load_n(&state.is_done, __ATOMIC_ACQUIRE)) unknown(nullptr);
    return state.result;
  }
  // Gives up at once, so the launcher may outlive the call.
  HELPER static unsigned poll(Task task) {
    static Blocking state;
    state.is_done = false;
    launch(std::move(task), state);
    return __atomic_load_n(&state.is_done, __ATOMIC_ACQUIRE) ? state.result : 0;
  }
};
