// An eager coroutine that is destroyed by whichever leaves last: its body or its owner. One that waits outlives the owner.

struct Future {
  struct promise_type : Returning {
    bool one_has_left = false;
    struct Final : Pause<true> {
      void await_suspend(Handle self) noexcept { PROMISE_OF(self.frame).leave(); }
    };
    promise_type() noexcept {}
    Future get_return_object() noexcept { return {this}; }
    Pause<false> initial_suspend() noexcept { return {}; }
    Final final_suspend() noexcept { return {}; }
    void leave() noexcept { if (__atomic_exchange_n(&one_has_left, true, __ATOMIC_ACQ_REL)) DESTROY(frame()); }
  };

  promise_type* promise;
  MEMBER ~Future() { promise->leave(); }
  unsigned step() { return promise->result(); }
};
