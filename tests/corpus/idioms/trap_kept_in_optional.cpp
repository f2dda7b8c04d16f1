// The best candidate so far is kept in an optional while its site makes the next.
// ideal-allocs: 8
#include "../include/probe.h"

#include "../include/idioms.h"
#include "../include/support.h"

Sequence<int> series(int seed) {
  Tracked guard;
  for (int value = seed;;) co_yield value = (value * 7 + 3) % 31;
}

int main() {
  std::optional<Sequence<int>> best;
  int best_score = -1;
  for (int seed = opaque(0); seed < 8; ++seed) {
    auto candidate = series(seed);
    const int score = *candidate.next();
    if (score > best_score) best_score = score, best = std::move(candidate);
    std::printf("%d ", *best->next());
  }
  Tracked::print();
}
