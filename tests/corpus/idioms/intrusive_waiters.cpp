// Three owned tasks wait in an intrusive list that is a global; their owners still destroy them.
// ideal-allocs: 0
#include "../include/probe.h"

#include "../include/idioms.h"
#include "../include/support.h"

Signal tick;

Eager<int> count_until(int limit) {
  Tracked guard;
  int total = 0;
  while (total < limit) total += co_await tick;
  co_return total;
}

[[gnu::noinline]] int round(int step) {
  auto small = count_until(10), medium = count_until(50), large = count_until(100);
  while (tick.has_waiters()) tick.raise(step++);
  return small.await_resume() + medium.await_resume() + large.await_resume();
}

int main() {
  for (int step = opaque(1); step < 5; ++step) std::printf("%d\n", round(step));
  Tracked::print();
}
