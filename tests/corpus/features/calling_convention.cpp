// Aggregates, vectors, wide numbers and variadic arguments, between our functions and to the C library's.
// check-stops: not-modelled arithmetic on f80
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#define OPAQUE [[gnu::noinline]]

struct Bytes3 { char a, b, c; };
struct Bytes7 { char text[7]; };
struct Floats2 { float x, y; };
struct Floats3 { float x, y, z; };
struct Mixed { double weight; int count; };
struct Doubles4 { double v[4]; };
struct Large { long v[5]; };
struct alignas(32) Aligned { int v[3]; };
struct Extended { long double value; };
struct Empty {};
using Int4 [[gnu::vector_size(16)]] = int;
using Short4 [[gnu::vector_size(8)]] = short;
using Double4 [[gnu::vector_size(32)]] = double;

OPAQUE Bytes3 rotate(Bytes3 s) { return {s.b, s.c, s.a}; }
OPAQUE Bytes7 shout(Bytes7 s) { for (char& c : s.text) c &= ~32; return s; }
OPAQUE Floats3 extend(Floats2 s, Empty, float z) { return {s.x, s.y, z}; }
OPAQUE Mixed add(Mixed a, Mixed b) { return {a.weight + b.weight, a.count + b.count}; }
OPAQUE Doubles4 reverse(Doubles4 s) { return {s.v[3], s.v[2], s.v[1], s.v[0]}; }
OPAQUE Large bump(Large s) { for (long& n : s.v) ++n; return s; }
OPAQUE long misalignment(char, Large, Aligned s) { return reinterpret_cast<long>(&s) % 32 + s.v[2]; }
OPAQUE Extended halve(int, Extended s) { return {s.value / 2}; }
OPAQUE Int4 scale(Int4 v, Short4 by) { return v * __builtin_convertvector(by, Int4); }
OPAQUE Double4 square(Double4 v) { return v * v; }
OPAQUE signed char narrow(signed char a, unsigned short b, bool c) { return a + b + c; }
OPAQUE __int128 crowded(long a, long b, long c, long d, long e, __int128 wide, long f) { return wide * (a + b + c + d + e) + f; }
OPAQUE double spilled(double a, double b, double c, double d, double e, double f, double g, Floats3 s, Mixed m, float h) {
  return a + b + c + d + e + f + g + s.z * m.weight + m.count * h;
}

OPAQUE long double sum(const char* kinds, va_list args) {
  long double total = 0;
  for (; *kinds; ++kinds) {
    total *= 2;
    switch (*kinds) {
      case 'i': total += va_arg(args, int); break;
      case 'd': total += va_arg(args, double); break;
      case 'L': total += va_arg(args, long double); break;
      case 'm': total += va_arg(args, Mixed).weight; break;
      case 'f': total += va_arg(args, Floats3).z; break;
      case 'l': total += va_arg(args, Large).v[4]; break;
    }
  }
  return total;
}

OPAQUE void report(double first, const char* kinds, ...) {
  va_list args, again;
  va_start(args, kinds);
  va_copy(again, args);
  std::printf("%g %.2Lf %.2Lf\n", first, sum(kinds, args), sum(kinds, again));
  va_end(again);
  va_end(args);
}

OPAQUE void say(const char* format, ...) {
  va_list args;
  va_start(args, format);
  std::vprintf(format, args);
  va_end(args);
}

int main() {
  const Bytes3 r = rotate({'a', 'b', 'c'});
  const Floats3 f = extend({1.5f, 2.5f}, {}, 3.5f);
  const Mixed m = add({0.25, 1}, {0.5, 2});
  const Large before{1, 2, 3, 4, 5}, after = bump(before);
  say("%c%c%c %s %g %g %g %g %d\n", r.a, r.b, r.c, shout({"frames"}).text, f.x, f.y, f.z, m.weight, m.count);
  say("%g %ld %ld %ld %Lg\n", reverse({1, 2, 3, 4}).v[0], before.v[4], after.v[4], misalignment(0, after, {7, 8, 9}),
      halve(0, {5}).value);
  const Int4 v = scale(Int4{1, 2, 3, 4}, Short4{-1, 10, -100, 1000});
  say("%d %d %d %d %g %d\n", v[0], v[1], v[2], v[3], square(Double4{1, 2, 3, 4})[3], narrow(-100, 65535, true));
  const __int128 wide = crowded(1, 2, 3, 4, 5, static_cast<__int128>(3) << 70, 6);
  say("%lx %lx %g\n", static_cast<long>(wide >> 64), static_cast<long>(wide), spilled(1, 2, 3, 4, 5, 6, 7, f, m, 8));
  report(1, "idLmfl", 1, 2.0, 3.0L, m, f, after);
  report(2, "iiiiiiiiddddddddddmf", 1, 2, 3, 4, 5, 6, 7, 8, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., m, f);

  volatile float minus_four = -4;
  const ldiv_t parts = std::ldiv(static_cast<long>(minus_four) * 10, 7);
  const _Complex float single = __builtin_csqrtf(minus_four);
  const _Complex long double extended = __builtin_csqrtl(minus_four * 4);
  say("%ld %ld %g %Lg %Lg\n", parts.quot, parts.rem, __imag__ single, __imag__ extended, std::strtold("0.125", nullptr));
}
