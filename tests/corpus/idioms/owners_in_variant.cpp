// A variant holds one of two kinds of owner or none, and is visited and reassigned.
// ideal-allocs: 0
#include "../include/probe.h"

#include "../include/idioms.h"
#include "../include/support.h"

Sequence<int> countdown(int from) {
  Tracked guard;
  while (from > 0) co_yield from--;
}

Sequence<double> halves(double from) {
  Tracked guard;
  for (; from > 1; from /= 2) co_yield from;
}

double drain(int kind) {
  std::variant<std::monostate, Sequence<int>, Sequence<double>> source;
  if (kind % 3 == 1) source = countdown(kind);
  if (kind % 3 == 2) source.emplace<2>(halves(kind * 10));
  double total = 0;
  std::visit(
      [&](auto& held) {
        if constexpr (requires { held.next(); })
          for (auto value : held) total += value;
      },
      source);
  source = std::monostate{};
  return total;
}

int main() {
  for (int kind = opaque(0); kind < 9; ++kind) std::printf("%g ", drain(kind));
  Tracked::print();
}
