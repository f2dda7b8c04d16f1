// Vector extensions: arithmetic, shuffles, masks and reductions, and vectors that live across a suspend.
#include <cstdio>

#include "../include/generator.h"

using Float4 [[gnu::vector_size(16)]] = float;
using Int4 [[gnu::vector_size(16)]] = int;
using Byte16 [[gnu::vector_size(16)]] = unsigned char;
using Long2 [[gnu::vector_size(16)]] = long;
using Float3 = float __attribute__((ext_vector_type(3)));
using Bool16 = bool __attribute__((ext_vector_type(16)));

Generator<Float4> powers(Float4 base) {
  for (Float4 power = base;; power *= base) co_yield power;
}

[[gnu::noinline]] Float3 cross(Float3 a, Float3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; }

[[gnu::noinline]] unsigned short positions(Byte16 text, unsigned char wanted) {
  return __builtin_bit_cast(unsigned short, __builtin_convertvector(text == wanted, Bool16));
}

int main() {
  auto sequence = powers(Float4{1, -2, 0.5, 3});
  Float4 total{};
  for (int n = 0; n < 5; ++n) total += sequence.next();
  const Int4 whole = __builtin_convertvector(total, Int4);
  const Int4 chosen = whole > 2 ? whole << 1 : -whole;
  Int4 mixed = __builtin_shufflevector(whole, chosen, 7, 0, 5, 2);
  volatile int lane = 3;
  mixed[lane] = chosen[lane - 3] % 7;
  std::printf("%d %d %d %d\n", mixed[0], mixed[1], mixed[2], mixed[3]);
  std::printf("%d %d %d %g\n", __builtin_reduce_add(mixed), __builtin_reduce_min(whole), __builtin_reduce_xor(mixed),
              __builtin_reduce_max(__builtin_elementwise_abs(total)));

  const Byte16 text{'a', 'b', 'r', 'a', 'c', 'a', 'd', 'a', 'b', 'r', 'a'};
  const Long2 halves = reinterpret_cast<Long2>(__builtin_elementwise_add_sat(text, text + 50));
  const Float3 normal = cross(Float3{1, 2, 3}, Float3{4, 5, 7});
  std::printf("%x %lx %lx %g %g %g\n", positions(text, 'a'), halves[0], halves[1], normal.x, normal.y, normal.z);
}
