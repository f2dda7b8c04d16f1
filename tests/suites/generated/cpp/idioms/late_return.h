// An owner that is converted from a bare handle only when the eager coroutine first suspends. It may refuse one that
// has not finished by then.

template <bool refuses> struct Late {
  struct promise_type : Returning {
    promise_type() noexcept {}
    Handle get_return_object() noexcept { return {frame()}; }
    Pause<false> initial_suspend() noexcept { return {}; }
    Pause<true> final_suspend() noexcept { return {}; }
  };

  void* frame;
  MEMBER Late(Handle bare) noexcept : frame(refuses && !IS_DONE(bare.frame) ? nullptr : bare.frame) {}
  MEMBER ~Late() { if (frame) DESTROY(frame); }
  unsigned step() { return frame ? PROMISE_OF(frame).result() : 0; }
};
