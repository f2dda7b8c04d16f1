// Integers of more than 128 bits: _BitInt, and the accesses to a long run of packed bit-fields.
// not-with: clang-19 which crashes on it
// not-with: --target=aarch64-linux-gnu where _BitInt ends at 128 bits
#include <cstdio>

unsigned long hash;

template <typename T>
void mix(T value) {
  for (int shift = 0; shift < 256; shift += 64)
    hash = (hash ^ static_cast<unsigned long>(static_cast<_BitInt(320)>(value) >> shift)) * 0x100000001b3 + (hash >> 29);
}

template <int bits>
void check() {
  using S = _BitInt(bits);
  using U = unsigned _BitInt(bits);
  constexpr U top = U(1) << (bits - 1), pattern = ~U(0) / 0xd1b54a32d192ed03;
  const U samples[] = {0, 1, ~U(0), U(1) << 64, (U(1) << 128) - 1, top, top - 1, pattern, pattern + 77, -pattern};
  hash = 0;
  for (U a : samples) {
    for (U b : samples) {
      const S x = a, y = b;
      const int shift = static_cast<unsigned>(b) % bits;
      mix(a + b), mix(a - b), mix(a * b), mix(a & ~b), mix(a ^ b), mix(x), mix(static_cast<__int128>(a));
      mix(a << shift), mix(a >> shift), mix(x >> shift), mix(a << 70), mix(x >> 128);
      mix((a < b) + 2 * (a >= b) + 4 * (x > y) + 8 * (x <= y) + 16 * (a == b) + 32 * (a != b));
    }
  }
  std::printf("%d bits: %016lx\n", bits, hash);
}

struct [[gnu::packed]] Header {
  long a : 31, b : 61, c : 30;
  unsigned long d : 45;
  char after;
};

int main() {
  check<129>();
  check<200>();
  check<256>();
  Header header{-5, 1L << 59, -70000, 12345, 'z'};
  volatile Header& seen = header;
  seen.b = -seen.b - 3, seen.c = seen.c * 9, seen.d = seen.d << 32;
  std::printf("%d %ld %d %lu %c\n", static_cast<int>(header.a), header.b, static_cast<int>(header.c), header.d, header.after);
}
