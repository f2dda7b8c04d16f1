// For minimumnum and maximumnum, -0.0 is less than +0.0.
// not-with: clang-19 it lacks these builtins
#include <cstdio>
volatile double pz = 0.0, nz = -0.0;

int main() {
  std::printf("%g %g %g %g\n", __builtin_fminimum_num(pz, nz), __builtin_fminimum_num(nz, pz),
              __builtin_fmaximum_num(pz, nz), __builtin_fmaximum_num(nz, pz));
}
