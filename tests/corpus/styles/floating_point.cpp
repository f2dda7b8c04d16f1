// Numerical generators that keep floats of every width, and small structs of them, across suspends.
// cxxflags: -ffp-contract=off
// check-stops: not-modelled `cosf`
#include <cmath>
#include <complex>
#include <cstdio>
#include <limits>

#include "../include/generator.h"

struct Point {
  float x, y;
};
struct Body {
  double position, velocity;
};

[[gnu::noinline]] Point rotated(Point p, float angle) {
  return {p.x * std::cos(angle) - p.y * std::sin(angle), p.x * std::sin(angle) + p.y * std::cos(angle)};
}

Generator<Point> polygon(Point corner, int sides) {
  for (int n = 0; n < sides; ++n) co_yield corner = rotated(corner, 6.2831853f / sides);
}

Generator<Body> spring(Body body, double step) {
  for (;;) {
    body.velocity = std::fma(-body.position, step, body.velocity);
    body.position += body.velocity * step;
    co_yield body;
  }
}

template <typename T>
Generator<T> newton_root(T square) {
  T guess = square;
  for (T last = 0; std::fabs(guess - last) > 4 * std::numeric_limits<T>::epsilon();) {
    last = guess;
    co_yield guess = (guess + square / guess) / 2;
  }
}

Generator<std::complex<double>> orbit(std::complex<double> c) {
  for (std::complex<double> z; std::abs(z) < 2;) co_yield z = z * z + c;
}

template <typename T>
long double last_of(Generator<T> values) {
  T last = 0;
  for (T value : values) last = value;
  return last;
}

int main() {
  for (Point p : polygon({1.5f, 0.25f}, 5)) std::printf("(%.4f, %.4f) ", p.x, p.y);
  auto motion = spring({1, 0}, 0.001);
  Body body{};
  for (int n = 0; n < 3000; ++n) body = motion.next();
  std::printf("\n%.12f %.12f\n", body.position, body.velocity);
  std::printf("%.6Lf %.15Lf %.17Lf\n", last_of(newton_root(2.0f)), last_of(newton_root(2.0)), last_of(newton_root(2.0L)));

  int steps = 0;
  std::complex<double> last;
  for (auto z : orbit({-0.75, 0.1})) last = z, ++steps;
  last /= std::complex<double>(3, -4);
  std::printf("%d steps, %.9f%+.9fi\n", steps, last.real(), last.imag());

  volatile double zero = 0, half = -2.5, huge = 1.8e19;
  const double nan = zero / zero;
  std::printf("%d %d %d %d\n", std::isnan(nan), std::isinf(1 / zero), std::signbit(-zero), nan < 1 || nan >= 1);
  std::printf("%g %g %g %g %g %ld\n", std::floor(half), std::ceil(half), std::trunc(half), std::round(half),
              std::nearbyint(half), std::lround(half));
  std::printf("%g %g %g %lu\n", std::fmin(nan, half), std::fmod(7.75, half), std::copysign(3, half),
              static_cast<unsigned long>(huge));
}
