#include "shared.h"

const double *from_lib() { return &root2; }
