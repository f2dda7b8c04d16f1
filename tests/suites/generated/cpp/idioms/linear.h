// A child that is awaited exactly once. It destroys itself at its final suspend, or its awaiter does so with the result.

// What becomes of the child if the parent is destroyed first. `never` is only for a child that does not park.
enum class Cancel { never, destroys, orphans };

template <bool ends_itself, Cancel cancel> struct Linear {
  struct promise_type : Returning {
    void* continuation;
    Linear* awaiter;
    struct Final : Pause<true> {
      Handle await_suspend(Handle self) noexcept {
        promise_type& promise = PROMISE_OF(self.frame);
        Handle next{promise.continuation};
        if (cancel == Cancel::orphans && !promise.awaiter) DESTROY(self.frame);
        else if (ends_itself) promise.awaiter->collect(self.frame);
        return next;
      }
    };
    promise_type() noexcept {}
    Linear get_return_object() noexcept { return {frame()}; }
    Pause<true> initial_suspend() noexcept { return {}; }
    Final final_suspend() noexcept { return {}; }
  };

  void* frame;
  unsigned result = 0;
  ~Linear() {
    if (cancel == Cancel::destroys && frame) DESTROY(frame);
    if (cancel == Cancel::orphans && frame) link(nullptr, __builtin_coro_noop());
  }
  void link(Linear* awaiter, void* continuation) noexcept {
    PROMISE_OF(frame).awaiter = awaiter;
    PROMISE_OF(frame).continuation = continuation;
  }
  void collect(void* child) noexcept {
    result = PROMISE_OF(child).value;
    if (cancel != Cancel::never) frame = nullptr;
    DESTROY(child);
  }
  bool await_ready() noexcept { return false; }
  Handle await_suspend(Handle parent) noexcept { link(this, parent.frame); return {frame}; }
  unsigned await_resume() noexcept { if (!ends_itself) collect(frame); return result; }
};
