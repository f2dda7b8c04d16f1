// Classification, rounding and conversion in each float format, and the spellings of their literals.
// check-stops: not-modelled arithmetic on f80
#include <cstdio>

template <typename T>
[[gnu::noinline]] void classify(T value) {
  std::printf(" ");
  const int is[] = {__builtin_isfpclass(value, 1),  __builtin_isfpclass(value, 2),   __builtin_isfpclass(value, 4),
                     __builtin_isfpclass(value, 8),  __builtin_isfpclass(value, 16),  __builtin_isfpclass(value, 32),
                     __builtin_isfpclass(value, 64), __builtin_isfpclass(value, 128), __builtin_isfpclass(value, 256),
                     __builtin_isfpclass(value, 512)};
  for (int n = 0; n < 10; ++n)
    if (is[n]) std::printf("%d", n);
  std::printf("%s%s", __builtin_isfinite(value) ? "f" : "", __builtin_isnormal(value) ? "n" : "");
}

template <typename T>
void classify_all(T tiny, T infinity, T quiet) {
  const T values[] = {quiet, -infinity, T(-1.5), -tiny, -T(0), T(0), tiny, T(1.5), infinity};
  for (T value : values) classify(value);
  std::printf("\n");
}

template <typename T>
[[gnu::noinline]] void compute(T a, T b) {
  const long double results[] = {
      __builtin_elementwise_floor(a), __builtin_elementwise_ceil(a),      __builtin_elementwise_trunc(a),
      __builtin_elementwise_round(a), __builtin_elementwise_roundeven(a), __builtin_elementwise_copysign(b, a),
      __builtin_elementwise_abs(a),   __builtin_elementwise_sqrt(b),      __builtin_elementwise_min(a, b),
      __builtin_elementwise_max(a, b), __builtin_elementwise_fma(a, b, a), __builtin_elementwise_pow(b, T(2)),
      T(a / b),                       T(-a)};
  for (long double result : results) std::printf("%.4Lg ", result);
  std::printf("%ld %d\n", static_cast<long>(a * b), a < b);
}

// Every half, and the numbers halfway between neighbours.
unsigned long half_checksum() {
  unsigned long hash = 0;
  for (unsigned short bits = 0; bits < 0x7c00; ++bits) {
    const double low = __builtin_bit_cast(_Float16, bits);
    const double high = bits == 0x7bff ? 65536 : __builtin_bit_cast(_Float16, static_cast<unsigned short>(bits + 1));
    const double middle = (low + high) / 2;
    const _Float16 rounded[] = {_Float16(-low), _Float16(middle), _Float16(float(middle)), _Float16(middle * (1 + 1e-15)),
                                _Float16(middle * (1 - 1e-15))};
    for (_Float16 half : rounded) hash = hash * 1000003 + __builtin_bit_cast(unsigned short, half);
  }
  return hash;
}

int main() {
  classify_all<_Float16>(6e-8f, __builtin_inff16(), __builtin_nanf16(""));
  classify_all<float>(1e-45f, __builtin_inff(), __builtin_nanf(""));
  classify_all<double>(5e-324, __builtin_inf(), __builtin_nan("0x55"));
  classify_all<long double>(__LDBL_DENORM_MIN__, __builtin_infl(), __builtin_nanl(""));
  classify(__builtin_nansf("3")), classify(__builtin_nans("3"));
  std::printf(" %x %lx\n", __builtin_bit_cast(unsigned, __builtin_nansf("3")), __builtin_bit_cast(long, -__builtin_nan("0x55")));
  compute<_Float16>(-2.5, 6.25);
  compute<float>(-2.5, 6.25);
  compute<double>(3.5, 0.1);
  compute<long double>(-0.3L, 1.1L);
  std::printf("%lx\n", half_checksum());

  static volatile long double third = 1.0L / 3, tenth = 0.1L;
  int exponent;
  double whole;
  const double fraction = __builtin_frexp(third, &exponent), part = __builtin_modf(tenth + 7, &whole);
  std::printf("%.18Lf %.18Lf %a %d %g %g %g %g\n", third, tenth, fraction, exponent, whole, part,
              __builtin_ldexp(tenth, exponent), __builtin_powi(tenth, 3));
}
