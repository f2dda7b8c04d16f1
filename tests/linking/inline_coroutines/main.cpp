#include "shared.h"

int one(), two();
extern Numbers (*volatile first)(), (*volatile second)();

int main() {
  int sum = first().next() + evens().next();
  int from_one = one();
  int from_two = two();
  std::printf("%d %d %d %d %ld\n", sum, first == second, once, from_one == from_two, Holder<long>().held);
}
