// A std::function makes the coroutines, and another one borrows an owner.
// ideal-allocs: 0
// allocs-today: 5
#include "../include/probe.h"

#include <functional>

#include "../include/idioms.h"
#include "../include/support.h"

Sequence<int> powers(int base) {
  Tracked guard;
  for (int power = 1; power < 1000; power *= base) co_yield power;
}

[[gnu::noinline]] int pull_all(const std::function<std::optional<int>()>& pull) {
  int total = 0;
  while (auto value = pull()) total += *value;
  return total;
}

int main() {
  const int extra = opaque(1);
  std::function<Sequence<int>(int)> make = [extra](int base) { return powers(base + extra); };
  for (int base = 1; base < 6; ++base) {
    auto source = make(base);
    std::printf("%d ", pull_all([&source] { return source.next(); }));
  }
  Tracked::print();
}
