// The forms that are not compiled as they are written: square roots, negated products and inverted comparisons.
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <initializer_list>

template <class T> [[gnu::noinline]] void root(T x) {
  errno = 0;
  const T result = std::sqrt(x);
  const bool is_outside = errno == EDOM;
  std::printf("sqrt %g: %g, domain error %d\n", double(x), std::isnan(result) ? 99.0 : double(result), is_outside);
}

[[gnu::noinline]] void products(double a, double b, double c) {
  std::printf("%g %g %g %g\n", c - a * b, a * b - c, -a * b - c, a * b + c);
}

// Each loop's branch is turned round, and a NaN has to end the first and go on in the second.
[[gnu::noinline]] void runs(const float* values, float limit) {
  int below = 0, not_above = 0;
  while (values[below] < limit) ++below;
  while (!(values[not_above] >= limit)) ++not_above;
  std::printf("below %d, not above %d\n", below, not_above);
}

int main() {
  for (double x : {6.25, 0.0, -0.0, -1.0, double(INFINITY), -double(INFINITY), double(NAN)}) {
    root(x);
    root(float(x));
  }
  products(2, 3, 5);
  products(2, 3, 6);
  products(0, 3, -0.0);
  const float values[] = {1, 2, NAN, 3, 4, 5};
  runs(values, 4);
}
