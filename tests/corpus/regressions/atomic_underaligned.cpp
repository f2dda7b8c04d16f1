// An atomic access whose alignment is below its size must go to the generic __atomic functions.
#include <cstdio>

struct Tagged {
  void* p;
  long tag;
};  // size 16, align 8

struct Pair {
  int a, b;
};  // size 8, align 4

struct alignas(16) Holder {
  long pad;
  Tagged t;
  int pad2;
  Pair q;
} h;

int main() {
  Tagged want{nullptr, 7}, got;
  Pair w{1, 2}, g;
  __atomic_store(&h.q, &w, __ATOMIC_SEQ_CST);
  __atomic_load(&h.q, &g, __ATOMIC_SEQ_CST);
  std::printf("%d %d\n", g.a, g.b);
  std::fflush(stdout);
  __atomic_store(&h.t, &want, __ATOMIC_SEQ_CST);
  __atomic_load(&h.t, &got, __ATOMIC_SEQ_CST);
  std::printf("%ld\n", got.tag);
}
