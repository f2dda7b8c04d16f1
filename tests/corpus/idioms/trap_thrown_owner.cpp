// On one path the owner is moved into a variant that is thrown, and the handler goes on reading it.
// ideal-allocs: 4
#include "../include/probe.h"

#include "../include/idioms.h"
#include "../include/support.h"

using Remainder = std::variant<int, Sequence<int>>;

Sequence<int> readings(int start) {
  Tracked guard;
  for (int n = 0; n < 5; ++n) co_yield start + n * n;
}

[[gnu::noinline]] int sum_below(int start, int limit) {
  auto source = readings(start);
  int total = 0;
  while (auto value = source.next()) {
    if (*value >= limit) throw Remainder(std::move(source));
    total += *value;
  }
  return total;
}

int main() {
  for (int start = opaque(0); start < 20; start += 5) {
    try {
      std::printf("sum %d\n", sum_below(start, 18));
    } catch (Remainder& rest) {
      clobber_stack();
      while (auto value = std::get<1>(rest).next()) std::printf("left %d\n", *value);
    }
  }
  Tracked::print();
}
