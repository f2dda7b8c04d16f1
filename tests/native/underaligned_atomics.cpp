// Atomics that are aligned below their size, at addresses where the processor's own instructions would fault.
// One of the threads that count is natively compiled, and both must take the same locks.
#include <cstdio>
#include <thread>

typedef long Long __attribute__((aligned(4)));
typedef unsigned __int128 Wide __attribute__((aligned(8)));
typedef double Double __attribute__((aligned(4)));
typedef int* Pointer __attribute__((aligned(4)));

// Each value lies across a multiple of its size.
struct alignas(64) Cells {
  int padding[3];
  Long number;
  Double real;
  Pointer pointer;
  Wide wide;
};

constexpr int rounds = 20000;
void native_count(Cells& cells);

static void count(Cells& cells) {
  for (int round = 0; round < rounds; ++round) {
    __atomic_fetch_add(&cells.number, 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&cells.wide, 3, __ATOMIC_ACQ_REL);
  }
}

#ifdef PEER
void native_count(Cells& cells) { count(cells); }
#else
int main() {
  constexpr int order = __ATOMIC_SEQ_CST;
  static Cells cells;
  std::thread other(native_count, std::ref(cells));
  count(cells);
  other.join();
  std::printf("%ld %ld\n", __atomic_load_n(&cells.number, order), long(__atomic_load_n(&cells.wide, order)));

  std::printf("%ld", __atomic_exchange_n(&cells.number, 12, order));
  std::printf(" %ld", __atomic_fetch_sub(&cells.number, 2, order));
  std::printf(" %ld", __atomic_fetch_or(&cells.number, 5, order));
  std::printf(" %ld", __atomic_fetch_and(&cells.number, 6, order));
  std::printf(" %ld", __atomic_fetch_xor(&cells.number, 3, order));
  std::printf(" %ld", __atomic_fetch_nand(&cells.number, 4, order));
  std::printf(" %ld", __atomic_fetch_max(&cells.number, 2, order));
  std::printf(" %ld", __atomic_fetch_min(&cells.number, -9, order));
  std::printf(" %ld\n", cells.number);

  __atomic_store_n(&cells.wide, Wide{5} << 64, __ATOMIC_RELEASE);
  unsigned __int128 expected = 0;
  for (int attempt = 0; attempt < 2; ++attempt) {
    const bool replaced =
        __atomic_compare_exchange_n(&cells.wide, &expected, 8, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    std::printf("%d %ld %ld\n", replaced, long(expected >> 64), long(cells.wide));
  }

  int local = 3;
  __atomic_store_n(&cells.pointer, &local, order);
  ++*__atomic_exchange_n(&cells.pointer, nullptr, order);
  __atomic_fetch_add(&cells.real, 1.5, order);
  std::printf("%d %g\n", local, cells.real);
}
#endif
