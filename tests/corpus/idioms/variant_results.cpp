// Tasks with their results in a variant, whose awaiters take them over.
// ideal-allocs: 0
#include "../include/probe.h"

#include "../include/idioms.h"
#include "../include/support.h"

Lazy<int> parse(int digit) {
  Tracked guard;
  if (digit > 9) throw Failure{digit};
  co_return digit;
}

Lazy<long> number(int first, int count) {
  long value = 0;
  while (count--) value = value * 10 + co_await parse(first++);
  co_return value;
}

Lazy<long> checked(int first) {
  try {
    co_return co_await number(first, 4);
  } catch (Failure failure) {
    co_return -failure.code;
  }
}

int main() {
  for (int first = opaque(4); first < 9; ++first) std::printf("%ld\n", checked(first).get());
  Tracked::print();
}
