// A copy of the shared_ptr leaves in a std::function, while the local one is dropped as usual.
// ideal-allocs: 13
#include "../include/probe.h"

#include <functional>
#include <memory>

#include "../include/idioms.h"
#include "../include/support.h"

Sequence<int> squares(int from) {
  Tracked guard;
  for (;; ++from) co_yield from * from;
}

[[gnu::noinline]] int first_square(int from, std::function<int()>& rest) {
  auto source = std::make_shared<Sequence<int>>(squares(from));
  if (from % 2 == 0) rest = [source] { return *source->next(); };
  return *source->next();
}

int main() {
  {
    std::function<int()> rest;
    for (int from = opaque(2); from < 7; ++from) {
      const int first = first_square(from, rest);
      clobber_stack();
      std::printf("%d %d\n", first, rest());
    }
  }
  Tracked::print();
}
