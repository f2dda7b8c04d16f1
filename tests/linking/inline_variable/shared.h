#include <cmath>

// GCC initialises it statically, in read-only memory. Clang does so in a constructor.
inline const double root2 = std::sqrt(2.0);
