// What tests/corpus/bench/recursive_fib.cpp computes, with no coroutines.
#include "../../tests/corpus/include/support.h"

long fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

int main(int argc, char** argv) {
  const int n = size_argument(argc, argv, 33);
  std::printf("fibonacci(%d) = %ld\n", n, fibonacci(n));
}
