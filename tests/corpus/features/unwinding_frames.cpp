// An exception restores the registers that each kind of prologue has saved: the usual one, and that of a large frame.
#include <cstdio>

[[gnu::noinline]] long pass(long value) {
  static volatile long cell;
  cell = value;
  if (value < 0) throw value;
  return cell;
}

template <int bytes>
[[gnu::noinline]] long clobber(long seed) {
  volatile char room[bytes];
  room[seed % bytes] = 1;
  const long a = pass(seed + 1), b = pass(seed + 2), c = pass(seed + 3), d = pass(seed + 4), e = pass(seed + 5);
  return pass(-seed) + a * b + c * d + e + room[seed % bytes];
}

template <int bytes>
[[gnu::noinline]] void keep(long seed) {
  const long a = pass(seed * 10), b = pass(seed * 20), c = pass(seed * 30), d = pass(seed * 40);
  try {
    clobber<bytes>(seed);
  } catch (long thrown) {
    std::printf("%ld: %ld %ld %ld %ld\n", thrown, a, b, c, d);
  }
}

int main() {
  keep<1>(1);
  keep<200>(2);
  keep<9000>(3);
  keep<100000>(4);
}
