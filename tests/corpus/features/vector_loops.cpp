// Loops that the back end vectorises, at lengths around a vector's, and with arrays that overlap and indices that wrap.
#include <cstdint>
#include <initializer_list>

#include "../include/support.h"

template <typename T>
[[gnu::noinline]] void combine(T* to, const T* from, int count, T gain) {
  for (int i = 0; i < count; ++i) to[i] = from[i] + to[i] - gain;
}

[[gnu::noinline]] void fill(unsigned* to, unsigned count, unsigned first) {
  for (unsigned i = 0; i < count; ++i) to[i] = (first + i * 3) * i >> 1;
}

[[gnu::noinline]] unsigned reduce(const unsigned* from, const unsigned* end) {
  unsigned sum = 7, any = 0, all = ~0u, parity = 1;
  for (; from != end; ++from) sum += *from, any |= *from << 3, all &= *from | 5, parity ^= *from;
  return sum + 3 * any + 5 * all + 7 * parity;
}

// Each sum is stored, so the lanes cannot hold parts of it.
[[gnu::noinline]] void prefix_sums(unsigned* values, int count) {
  unsigned sum = 0;
  for (int i = 0; i < count; ++i) values[i] = sum += values[i];
}

// What it reads in each iteration may be one of the elements that it writes.
[[gnu::noinline]] void add_element(unsigned* values, int count, const unsigned* element) {
  for (int i = 0; i < count; ++i) values[i] += *element;
}

[[gnu::noinline]] void wrapping_index(unsigned* values, std::uint8_t index, int count) {
  for (int i = 0; i < count; ++i, ++index) values[index] += i;
}

// In the first iteration `previous` does not keep step with the counter.
[[gnu::noinline]] void lagging(unsigned* values, int count, unsigned previous) {
  for (int i = 0; i < count; previous = i++) values[i] ^= previous;
}

unsigned long digest = 0;

template <typename T, int size = 64, typename Loop>
void check(Loop loop) {
  T values[size];
  for (int i = 0; i < size; ++i) values[i] = T(i * 37 % 101);
  loop(values);
  for (T value : values) digest = digest * 31 + static_cast<long>(value);
}

void report(const char* name) {
  std::printf("%s %lu\n", name, digest);
  digest = 0;
}

template <typename T>
void overlaps(const char* name) {
  constexpr int lanes = 16 / sizeof(T);
  for (int distance : {-lanes, 1 - lanes, -1, 0, 1, lanes - 1, lanes})
    for (int count : {0, 2 * lanes, 2 * lanes + 1, 3 * lanes - 1})
      check<T, 5 * lanes>([=](T* values) { combine<T>(values + lanes + distance, values + lanes, count, 3); });
  report(name);
}

int main() {
  overlaps<std::uint8_t>("u8");
  overlaps<unsigned>("u32");
  overlaps<unsigned long>("u64");
  overlaps<float>("float");
  overlaps<double>("double");
  for (int count : {1, 8, 9, 12, 13, 40}) {
    check<unsigned>([=](unsigned* values) { fill(values, count, -20); });
    check<unsigned>([=](unsigned* values) { values[0] = reduce(values + 1, values + 1 + count); });
    check<unsigned>([=](unsigned* values) { prefix_sums(values, count); });
    for (int element : {0, 1, 5, 8, 9, 63})
      check<unsigned>([=](unsigned* values) { add_element(values + 1, count, values + element); });
    for (int first : {3, 250})
      check<unsigned, 256>([=](unsigned* values) { wrapping_index(values, first, count); });
    for (int previous : {-1, 77}) check<unsigned>([=](unsigned* values) { lagging(values, count, previous); });
    report("others");
  }
}
