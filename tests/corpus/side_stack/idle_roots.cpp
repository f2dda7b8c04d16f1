// Many roots are alive and idle, and none may keep the chunks of its deepest chain.
#include "../include/probe.h"

#include <vector>

#include "../include/generator.h"
#include "../include/support.h"

Generator<int> visit(int depth) {
  for (;;) {
    if (depth > 0) co_yield *visit(depth - 1).begin() + 1;
    co_yield 0;
  }
}

int main() {
  const int count = opaque(20);
  std::vector<Generator<int>> roots;
  roots.reserve(count);
  for (int i = 0; i < count; ++i) ++roots.emplace_back(visit(opaque(30))).begin();
  std::printf("live %lu\n", probe::allocs - probe::frees);
}
