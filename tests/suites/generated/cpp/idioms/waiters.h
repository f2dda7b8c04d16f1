// An awaiter that owns a helper while it is on a list. Whoever notifies it runs the helper, and may take it away.

struct Waiter {
  static inline Waiter* everyone;
  Waiter*& first;
  Task helper;
  Waiter* next = nullptr;
  void* parent = nullptr;

  template <class Wait> static Task help(unsigned number) {
    Trace trace{number};
    co_return number + co_await Wait{};
  }
  // Only a driver may call this for `everyone`.
  HELPER static void notify(Waiter*& first) {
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

template <class Wait> Task wait_on(Waiter*& list, unsigned number) {
  co_return co_await Waiter{list, Waiter::help<Wait>(number)};
}

// The task is sometimes cancelled while it is on the list.
template <class Wait> unsigned wait_on_local_list(unsigned number) {
  Waiter* list = nullptr;
  Task task = wait_on<Wait>(list, number);
  print(task.step());
  if (number % 3) Waiter::notify(list);
  return task.step();
}
