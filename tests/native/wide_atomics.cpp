// Sixteen-byte atomics, which clang leaves to the code generator where the processor may have them.
// cxxflags: -Xclang -target-feature -Xclang +cx16
#ifndef PEER
#include <cstdio>

using Wide = unsigned __int128;
static Wide cell;

static void show(Wide value) { std::printf("%lx %lx\n", long(value >> 64), long(value)); }

int main() {
  __atomic_store_n(&cell, Wide(1) << 64, __ATOMIC_RELEASE);
  show(__atomic_fetch_sub(&cell, 1, __ATOMIC_SEQ_CST));
  show(__atomic_exchange_n(&cell, Wide(7) << 70, __ATOMIC_SEQ_CST));
  Wide expected = 0;
  for (int turn = 0; turn < 2; turn++) {
    show(__atomic_compare_exchange_n(&cell, &expected, 9, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    show(expected);
  }
  show(__atomic_load_n(&cell, __ATOMIC_ACQUIRE));
}
#endif
