// A fiber mostly runs to its end at once, but may stay in an intrusive list after its creator returns.
// ideal-allocs: 6
#include "../include/probe.h"

#include "../include/idioms.h"
#include "../include/support.h"

Fiber serve(Signal& refill, int& stock, int wanted) {
  Tracked guard;
  while (stock < wanted) stock += co_await refill;
  stock -= wanted;
  std::printf("served %d\n", wanted);
}

[[gnu::noinline]] void order(Signal& refill, int& stock, int wanted) { serve(refill, stock, wanted); }

int main() {
  Signal refill;
  int stock = opaque(7);
  for (int wanted = 1; wanted <= 6; ++wanted) order(refill, stock, wanted);
  clobber_stack();
  while (refill.has_waiters()) refill.raise(2);
  Tracked::print();
}
