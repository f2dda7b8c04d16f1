// Differences of pointers to elements of even, odd and mixed sizes, in both directions.
#include <cstdio>

template <int Size>
[[gnu::noinline]] long distance(char (*from)[Size], char (*to)[Size]) {
  return to - from;
}

template <int... Sizes>
void show() {
  static char bytes[100'000];
  auto both_ways = []<int Size>() {
    auto* elements = reinterpret_cast<char(*)[Size]>(bytes);
    std::printf("%d: %ld %ld\n", Size, distance(elements, elements + 97), distance(elements + 50, elements + 3));
  };
  (both_ways.template operator()<Sizes>(), ...);
}

int main() { show<1, 2, 3, 16, 24, 40, 77, 1000>(); }
