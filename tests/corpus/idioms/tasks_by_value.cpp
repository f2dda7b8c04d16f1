// Combinators take tasks by value, directly and in an optional, and may never start them.
// ideal-allocs: 0
#include "../include/probe.h"

#include "../include/idioms.h"
#include "../include/support.h"

Lazy<int> leaf(int value) {
  Tracked guard;
  if (value < 0) throw Failure{value};
  co_return value;
}

template <typename F>
Lazy<int> then(Lazy<int> task, F next) {
  co_return next(co_await std::move(task));
}

Lazy<int> or_else(Lazy<int> first, std::optional<Lazy<int>> fallback) {
  try {
    co_return co_await std::move(first);
  } catch (Failure) {
  }
  co_return fallback ? co_await std::move(*fallback) : 0;
}

int main() {
  for (int n = opaque(-3); n < 3; ++n) {
    std::optional<Lazy<int>> fallback;
    if (n % 2 != 0) fallback.emplace(leaf(100));
    auto doubled = then(leaf(n), [](int value) { return 2 * value; });
    std::printf("%d ", or_else(std::move(doubled), std::move(fallback)).get());
  }
  Tracked::print();
}
