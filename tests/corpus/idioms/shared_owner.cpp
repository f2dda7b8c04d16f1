// A shared_ptr that stays local owns the coroutine. Only its own five blocks need the heap.
// ideal-allocs: 5
#include "../include/probe.h"

#include <memory>

#include "../include/idioms.h"
#include "../include/support.h"

Sequence<long> fibonacci() {
  Tracked guard;
  for (long a = 0, b = 1;; a = std::exchange(b, a + b)) co_yield a;
}

long skip(std::shared_ptr<Sequence<long>> source, int count) {
  while (count--) source->next();
  return *source->next();
}

int main() {
  for (int round = opaque(0); round < 5; ++round) {
    auto first = std::make_shared<Sequence<long>>(fibonacci());
    auto second = first;
    const long early = skip(first, round);
    first.reset();
    std::printf("%ld %ld\n", early, skip(second, 10));
  }
  Tracked::print();
}
