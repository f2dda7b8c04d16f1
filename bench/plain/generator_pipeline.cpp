// What tests/corpus/bench/generator_pipeline.cpp computes, with no coroutines.
#include "../../tests/corpus/include/support.h"

int main(int argc, char** argv) {
  const int rounds = size_argument(argc, argv, 1'000'000);
  unsigned long digest = 0;
  for (int n = 0; n < rounds; ++n) {
    for (long value = n, left = 16 + n % 16; left > 0; ++value) {
      if (value % 3 == 0) continue;
      digest = digest * 3 + value * value;
      --left;
    }
  }
  std::printf("digest %lu\n", digest);
}
