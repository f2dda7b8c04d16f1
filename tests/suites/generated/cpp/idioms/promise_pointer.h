// An owner that has only a pointer to the promise. It may let go of a coroutine that has not finished.

template <bool lets_go> struct Remote {
  struct promise_type : Returning {
    bool has_started = false, has_finished = false;
    promise_type() noexcept {}
    Remote get_return_object() noexcept { return {this}; }
    Pause<true> initial_suspend() noexcept { return {}; }
    Pause<true> final_suspend() noexcept { has_finished = true; return {}; }
  };

  promise_type* promise;
  MEMBER ~Remote() { if (!lets_go || promise->has_finished) DESTROY(promise->frame()); }
  MEMBER unsigned step() {
    if (!promise->has_started) promise->has_started = true, RESUME(promise->frame());
    return promise->result();
  }
};
