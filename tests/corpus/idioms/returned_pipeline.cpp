// A factory returns the last stage of a pipeline, which owns the stages before it.
// ideal-allocs: 0
#include "../include/probe.h"

#include "../include/pipeline.h"
#include "../include/support.h"

[[gnu::noinline]] Generator<long> odd_squares(int count) {
  auto odd = filter(count_from(1), [](long value) { return value % 2 != 0; });
  return take(map(std::move(odd), [](long value) { return value * value; }), count);
}

int main() {
  for (int count = opaque(1); count < 4; ++count) {
    long sum = 0;
    for (long value : odd_squares(count)) sum += value;
    std::printf("%ld\n", sum);
  }
}
