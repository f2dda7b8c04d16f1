// Many generators stay suspended, each after one deep recursion. The blocks that those have left serve the next.
// max-bytes: 1500000
// check-stops: out-of-fuel the run is long
#include "../include/probe.h"

#include "../include/generator.h"
#include "../include/support.h"

Generator<int> pair(int level, int depth);

Generator<int> dive(int level, int depth) {
  if (level > 0) {
    auto children = pair(level, depth);
    co_yield children.next();
  } else {
    int below = 0;
    if (depth > 0) {
      auto child = dive(0, depth - 1);
      below = child.next();
      if (below < 0) co_yield below;
    }
    co_yield below + 1;
  }
}

Generator<int> pair(int level, int depth) {
  auto left = dive(level - 1, depth), right = dive(level - 1, depth);
  const int first = left.next();
  co_yield first + right.next();
}

int main() { std::printf("%d\n", dive(opaque(7), opaque(300)).next()); }
