// Recursions that are deep enough to take several chunks of a side stack. They fail or wait at the bottom.

template <unsigned words> struct Ballast {
  unsigned content[words];
  Ballast(unsigned number) noexcept { content[0] = content[words - 1] = number; expose(content); }
  unsigned sum() noexcept { return content[0] + content[words - 1]; }
};

inline void fail_at_bottom(unsigned number) {
#if __cpp_exceptions
  fail_if<Busy>(number % 3 == 0, number);
#endif
}

// Some levels cancel their older child while the younger lives. One may give its child away.
template <class Wait, unsigned words, bool gives_away> Task deep_task(unsigned depth, unsigned number) {
  Ballast<words> ballast(number);
  if (depth == 0) {
    fail_at_bottom(number);
    co_return co_await Wait{};
  }
  Task older;
  if (depth % 4 == 0) older = deep_task<Wait, words, gives_away>(1, number + 2), print(older.step());
  Task child = deep_task<Wait, words, gives_away>(depth - 1, number + 1);
  older = Task();
  if (gives_away && depth == 2) print(child.step()), keep(child);
  co_return co_await child + ballast.sum();
}

template <unsigned words> Unique deep_generator(unsigned number) {
  Ballast<words> ballast(number);
  for (;;) co_yield ballast.sum();
}

// The levels of a plain recursion share their thread's side stack, and an exception passes through them all.
template <unsigned words, bool gives_away> unsigned deep_call(unsigned depth, unsigned number) {
  Unique own = deep_generator<words>(number);
  unsigned sum = own.step();
  if (gives_away && depth == 2) keep(own);
  if (depth == 0) fail_at_bottom(number);
  else sum += deep_call<words, gives_away>(depth - 1, number + 1);
  return sum + own.step();
}
