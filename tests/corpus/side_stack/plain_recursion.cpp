// Each level of a plain recursion keeps a generator that is too large for the stack of a recursion.
// ideal-allocs: 8
#include "../include/probe.h"

#include "../include/generator.h"
#include "../include/support.h"

[[gnu::noinline]] void fill(int* numbers, int count, int seed) {
  for (int i = 0; i < count; ++i) numbers[i] = seed * i;
}

Generator<int> samples(int seed) {
  int numbers[100];
  fill(numbers, 100, seed);
  for (int number : numbers) co_yield number;
}

long tree(int depth) {
  Generator<int> source = samples(depth);
  auto next = source.begin();
  const long below = depth == 0 ? 0 : tree(depth - 1) + tree(depth - 1);
  return below + *++next;
}

int main() {
  std::printf("%ld\n", tree(opaque(7)));
  std::printf("live %lu\n", probe::allocs - probe::frees);
}
