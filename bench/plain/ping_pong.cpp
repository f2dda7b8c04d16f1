// What tests/corpus/bench/ping_pong.cpp computes, with no coroutines.
#include "../../tests/corpus/include/support.h"

int main(int argc, char** argv) {
  const int rallies = size_argument(argc, argv, 100'000'000);
  unsigned long ball = 1;
  for (int rally = 0; rally < rallies; ++rally) {
    ball = ball * 5 + rally;
    ball ^= ball >> 13;
  }
  std::printf("ball %lu\n", ball);
}
