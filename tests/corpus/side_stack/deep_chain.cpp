// A chain of 100,000 tasks needs few chunks, and they are all freed by the time that its root is.
// ideal-allocs: 20
// check-stops: out-of-fuel the chain is long
#include "../include/probe.h"

#include "../include/support.h"
#include "../include/task.h"

Task<long> depth(int n) { co_return n == 0 ? 0 : 1 + co_await depth(n - 1); }

int main() {
  std::printf("%ld\n", sync_wait(depth(opaque(100'000))));
  std::printf("live %lu\n", probe::allocs - probe::frees);
}
