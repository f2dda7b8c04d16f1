// Two recursive generators are alive together and take turns, so their frames do not end last first.
// ideal-allocs: 6
#include "../include/probe.h"

#include "../include/generator.h"
#include "../include/support.h"

Generator<int> interleave(int depth, int value) {
  if (depth == 0) {
    co_yield value;
    co_return;
  }
  Generator<int> left = interleave(depth - 1, 2 * value);
  Generator<int> right = interleave(depth / 2, 2 * value + 1);
  auto a = left.begin(), b = right.begin();
  while (a != left.end() || b != right.end()) {
    if (a != left.end()) co_yield *a, ++a;
    if (b != right.end()) co_yield *b, ++b;
  }
}

int main() {
  unsigned digest = 0;
  for (int value : interleave(opaque(7), 1)) digest = digest * 31 + value;
  std::printf("digest %u\n", digest);
}
