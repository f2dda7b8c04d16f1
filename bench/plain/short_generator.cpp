// What tests/corpus/bench/short_generator.cpp computes, with no coroutines.
#include "../../tests/corpus/include/support.h"

int main(int argc, char** argv) {
  const int rounds = size_argument(argc, argv, 20'000'000);
  unsigned long digest = 0;
  for (int n = 0; n < rounds; ++n) {
    unsigned number = n;
    for (int i = 0; i < 2 + n % 4; ++i, number /= 10) digest = digest * 3 + number % 10;
  }
  std::printf("digest %lu\n", digest);
}
