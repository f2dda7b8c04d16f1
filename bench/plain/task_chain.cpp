// What tests/corpus/bench/task_chain.cpp computes, with no coroutines.
#include "../../tests/corpus/include/support.h"

int main(int argc, char** argv) {
  const int rounds = size_argument(argc, argv, 15'000'000);
  unsigned long state = 1;
  for (int round = 0; round < rounds; ++round) {
    const unsigned long salt = round, value = state + salt;
    state = ((value ^ value >> 31) * 0x9e3779b97f4a7c15ul ^ salt) + (state >> 7);
  }
  std::printf("digest %lu\n", state);
}
