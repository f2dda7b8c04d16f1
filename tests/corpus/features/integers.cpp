// Arithmetic and bit operations at usual and odd widths, folded into one checksum for each type.
#include <cstdio>

using U128 = unsigned __int128;
unsigned long hash;

void mix(U128 value) {
  hash = (hash ^ static_cast<unsigned long>(value) ^ static_cast<unsigned long>(value >> 64) * 31) * 0x100000001b3;
  hash ^= hash >> 29;
}

U128 sample(int index, int bits) {
  const U128 top = U128{1} << (bits - 1), pattern = U128{0x9e3779b97f4a7c15} << 64 | 0xd1b54a32d192ed03;
  const U128 samples[] = {0, 1, 2, 3, ~U128{0}, ~U128{1}, top, top - 1, top + 1, pattern, pattern >> 7, ~pattern};
  return samples[index];
}

template <typename S, typename U, int bits>
[[gnu::noinline]] void operate(U a, U b) {
  const S x = a, y = b;
  const int shift = static_cast<U128>(b) % bits;
  mix(U(a + b)), mix(U(a - b)), mix(U(U128(a) * b)), mix(a < b), mix(x < y), mix(x);
  mix(U(a << shift)), mix(a >> shift), mix(x >> shift);
  if (b != 0) mix(a / b), mix(a % b);
  if (y != 0 && y != -1) mix(x / y), mix(x % y);
  S s;
  U u;
  mix(__builtin_add_overflow(x, y, &s)), mix(s), mix(__builtin_add_overflow(a, b, &u)), mix(u);
  mix(__builtin_sub_overflow(x, y, &s)), mix(s), mix(__builtin_sub_overflow(a, b, &u)), mix(u);
  mix(__builtin_mul_overflow(x, y, &s)), mix(s), mix(__builtin_mul_overflow(a, b, &u)), mix(u);
  mix(__builtin_popcountg(a)), mix(__builtin_clzg(a, bits)), mix(__builtin_ctzg(a, bits));
  if constexpr (bits >= 32) {
    mix(__builtin_elementwise_add_sat(x, y)), mix(__builtin_elementwise_sub_sat(x, y));
    mix(__builtin_elementwise_add_sat(a, b)), mix(__builtin_elementwise_sub_sat(a, b));
    mix(__builtin_elementwise_min(x, y)), mix(__builtin_elementwise_max(a, b));
    mix(__builtin_elementwise_abs(S(x | 1))), mix(__builtin_elementwise_bitreverse(a));
  }
  mix(S(static_cast<double>(x) / 2)), mix(U(static_cast<float>(a >> 1) / 2));
}

template <typename S, typename U, int bits>
void check() {
  hash = 0;
  for (int i = 0; i < 12; ++i)
    for (int j = 0; j < 12; ++j) operate<S, U, bits>(sample(i, bits), sample(j, bits));
  std::printf("%3d bits: %016lx\n", bits, hash);
}

template <int... bits>
void check_odd() {
  (check<_BitInt(bits), unsigned _BitInt(bits), bits>(), ...);
}

// Clang reaches these fields through integers of 24, 40 and 72 bits.
struct [[gnu::packed]] Fields {
  int a : 5, b : 19;
  char between;
  long c : 33;
  unsigned d : 7;
  char after;
  long e : 61, f : 11;
  char last;
};

int main() {
  check<signed char, unsigned char, 8>();
  check<short, unsigned short, 16>();
  check<int, unsigned, 32>();
  check<long, unsigned long, 64>();
  check<__int128, U128, 128>();
  check_odd<3, 13, 24, 33, 48, 65, 100>();

  volatile unsigned long word = 0x0123456789abcdef;
  std::printf("%lx %x %x %lx %x\n", __builtin_bswap64(word), __builtin_bswap16(word), __builtin_rotateleft32(word, 36),
              __builtin_rotateright64(word, word), __builtin_rotateright8(word, 3));
  int small;
  std::printf("%d %d\n", __builtin_mul_overflow(word, -3L, &small), __builtin_parityl(word));

  Fields fields{-3, 70000, 'x', -5000000, 100, 'y', -77, 1000, 'z'};
  Fields* volatile seen = &fields;
  seen->b -= 200000, seen->c *= 800, seen->d += 60, seen->e *= 1L << 50, seen->f = -seen->f;
  std::printf("%d %d %c %ld %u %c %ld %d %c\n", fields.a, fields.b, fields.between, fields.c, fields.d, fields.after,
              fields.e, static_cast<int>(fields.f), fields.last);
}
