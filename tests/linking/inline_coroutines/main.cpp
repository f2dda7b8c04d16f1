#include "shared.h"

int one(), two();
extern Numbers (*volatile first)(), (*volatile second)();

int main() {
  int sum = first().next() + evens().next();
  int from_one = one();
  std::printf("%d %d %d %d %d\n", sum, first == second, once, from_one == two(), Holder<long>().held);
}
