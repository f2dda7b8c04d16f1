// An awaiter that owns a helper while it is on a global list. Whoever notifies it runs the helper, and may take it away.

struct Waiter {
  static inline Waiter* first;
  Task helper;
  Waiter* next = nullptr;
  void* parent = nullptr;

  template <class Wait> static Task help(unsigned number) {
    Trace trace{number};
    co_return number + co_await Wait{};
  }
  // Only a driver may call this.
  HELPER static void notify() {
    Waiter* waiter = first;
    if (!waiter) return;
    first = waiter->next;
    print(waiter->helper.step());
    if constexpr (HELPER_IS_TAKEN) keep(waiter->helper);
    RESUME(waiter->parent);
  }

  MEMBER ~Waiter() {
    for (Waiter** link = &first; *link; link = &(*link)->next)
      if (*link == this) { *link = next; break; }
  }
  bool await_ready() noexcept { return false; }
  void await_suspend(Handle self) noexcept { parent = self.frame; next = first; first = this; }
  unsigned await_resume() { return helper.await_resume(); }
};
