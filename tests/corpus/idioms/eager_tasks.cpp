// Eager tasks with a bool await_suspend. Some finish at once, and some wait for a signal.
// ideal-allocs: 0
#include "../include/probe.h"

#include "../include/idioms.h"
#include "../include/support.h"

Eager<int> fetch(Signal& reply, int key) {
  Tracked guard;
  if (key % 3 != 0) co_return key;
  co_return key * co_await reply;
}

Eager<long> fetch_all(Signal& reply, int count) {
  long total = 0;
  for (int key = 0; key < count; ++key) total += co_await fetch(reply, key);
  co_return total;
}

int main() {
  Signal reply;
  auto all = fetch_all(reply, opaque(20));
  for (int value = 1; reply.has_waiters(); ++value) reply.raise(value);
  std::printf("total %ld\n", all.await_resume());
  Tracked::print();
}
