// Owners are moved into a tuple, and then unpacked by std::apply and by structured bindings.
// ideal-allocs: 0
#include "../include/probe.h"

#include <tuple>

#include "../include/idioms.h"
#include "../include/support.h"

Sequence<int> multiples(int step, int count) {
  Tracked guard;
  for (int n = 1; n <= count; ++n) co_yield n * step;
}

Sequence<char> letters(const char* text) {
  while (*text) co_yield *text++;
}

auto open_both(int step) { return std::make_tuple(multiples(step, 4), letters("coroutine")); }

int main() {
  for (int step = opaque(2); step < 5; ++step) {
    auto sources = open_both(step);
    std::apply([](auto&... source) { (source.next(), ...); }, sources);
    auto [numbers, text] = std::move(sources);
    while (auto number = numbers.next()) std::printf("%c%d ", *text.next(), *number);
  }
  Tracked::print();
}
