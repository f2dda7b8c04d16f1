// Nested loops over sequences that end with a sentinel, one of which throws to its resumer.
// ideal-allocs: 0
#include "../include/probe.h"

#include "../include/idioms.h"
#include "../include/support.h"

Sequence<int> divisors(int n) {
  Tracked guard;
  if (n == 37) throw Failure{n};
  for (int d = 1; d < n; ++d)
    if (n % d == 0) co_yield d;
}

Sequence<int> abundant(int limit) {
  for (int n = 1; n < limit; ++n) {
    int sum = 0;
    for (int d : divisors(n)) sum += d;
    if (sum > n) co_yield n;
  }
}

int main() {
  try {
    for (int n : abundant(opaque(50))) std::printf("%d ", n);
  } catch (Failure failure) {
    std::printf("stopped at %d\n", failure.code);
  }
  Tracked::print();
}
