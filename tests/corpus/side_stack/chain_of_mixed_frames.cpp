// One depth of a recursion holds frames of several sizes and alignments in turn, and some levels have two children at once.
// ideal-allocs: 8
#include "../include/probe.h"

#include <cstdint>

#include "../include/support.h"
#include "../include/task.h"

Task<unsigned> pick(unsigned seed, int depth);

[[gnu::noinline]] unsigned checksum(const unsigned char* bytes, int size, int align) {
  unsigned sum = opaque(int(std::uintptr_t(bytes) % align));
  for (int i = 0; i < size; i += 8) sum = sum * 3 + bytes[i];
  return sum;
}

template <int size, int align>
Task<unsigned> padded(unsigned seed, int depth) {
  alignas(align) unsigned char bytes[size];
  for (int i = 0; i < size; i += 8) bytes[i] = seed + i;
  const unsigned first = co_await pick(seed * 5 + 1, depth - 1);
  const unsigned second = co_await pick(seed * 3 + 2, depth - 2);
  co_return first + 7 * second + checksum(bytes, size, align);
}

Task<unsigned> both(unsigned seed, int depth) {
  Task<unsigned> left = pick(seed + 1, depth - 1);
  Task<unsigned> right = pick(seed + 2, depth - 1);
  const unsigned first = co_await right;
  co_return first + 11 * co_await left;
}

Task<unsigned> pick(unsigned seed, int depth) {
  if (depth <= 0) co_return seed;
  switch (seed % 7) {
    case 0: co_return co_await both(seed, depth);
    case 1: co_return co_await padded<1200, 8>(seed, depth);
    case 2: co_return co_await padded<64, 16>(seed, depth);
    case 3: co_return co_await padded<200, 8>(seed, depth);
    default: co_return co_await padded<8, 8>(seed, depth);
  }
}

int main() {
  unsigned total = 0;
  for (int seed = 0, rounds = opaque(7); seed < rounds; ++seed) total = total * 13 + sync_wait(pick(seed, 7));
  std::printf("total %u\n", total);
}
