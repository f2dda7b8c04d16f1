// What the idioms share. `Wait` is `Ready` or one of the program's awaiters.

struct Ready : Pause<false> {
  unsigned await_resume() noexcept { return 7; }
};

// The base of a promise whose coroutine may wait anywhere. It lies at the start of that promise, and is aligned alike.
struct Returning : Promise {
  using promise_type = Returning;
  ~Returning() { stop_waiting(frame()); }
  void* frame() noexcept { return FRAME_OF(this); }
  void return_value(unsigned number) noexcept { value = number; }
};

// Lets a frame's address escape, so that it is not simply confined.
inline void expose(void* variable) noexcept { if constexpr (IDIOMS_ESCAPE) unknown(variable); }

template <class Result, class Wait> HELPER Result leaf(unsigned number) {
  Trace trace{number};
  expose(&trace);
  co_return number + co_await Wait{};
}
template <class Result> Result relay(Task task) { co_return co_await task; }
