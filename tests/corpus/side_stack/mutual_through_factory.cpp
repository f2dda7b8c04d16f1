// Two coroutines of different sizes and alignments await each other through a factory, in a loop of roots.
// ideal-allocs: 8
#include "../include/probe.h"

#include <cstdint>

#include "../include/support.h"
#include "../include/task.h"

Task<int> odd(int n);

[[gnu::noinline]] int misalignment(const void* address) { return opaque(int(std::uintptr_t(address) % 64)); }
[[gnu::noinline]] Task<int> make_odd(int n) { return odd(n); }

Task<int> even(int n) {
  alignas(64) char padding[100] = {char(n)};
  if (n == 0) co_return 1;
  const int below = co_await make_odd(n - 1);
  co_return below + misalignment(padding) + padding[0];
}

Task<int> odd(int n) { co_return n == 0 ? 0 : co_await even(n - 1) + co_await even(n / 4); }

int main() {
  long total = 0;
  for (int n = 0, rounds = opaque(20); n < rounds; ++n) total += sync_wait(even(n));
  std::printf("total %ld\n", total);
}
