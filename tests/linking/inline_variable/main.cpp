#include "shared.h"
#include <cstdio>

const double *from_lib();

int main() {
  const double *volatile own = &root2;
  std::printf("%.3f %d\n", *own, own == from_lib());
}
