// An array of owners, each from a site of its own, is merged by a loop with a varying index.
// ideal-allocs: 0
#include "../include/probe.h"

#include <array>

#include "../include/idioms.h"
#include "../include/support.h"

Sequence<int> multiples(int step, int limit) {
  Tracked guard;
  for (int n = step; n < limit; n += step) co_yield n;
}

void merge(int limit) {
  std::array sources{multiples(3, limit), multiples(5, limit), multiples(7, limit)};
  std::array<std::optional<int>, 3> heads;
  for (int n = 0; n < 3; ++n) heads[n] = sources[n].next();
  for (;;) {
    int least = -1;
    for (int n = 0; n < 3; ++n)
      if (heads[n] && (least < 0 || *heads[n] < *heads[least])) least = n;
    if (least < 0) break;
    std::printf("%d ", *heads[least]);
    heads[least] = sources[least].next();
  }
}

int main() {
  merge(opaque(22));
  merge(opaque(8));
  Tracked::print();
}
