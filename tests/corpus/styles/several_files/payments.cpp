#include "ledger.h"

const char* currency() { return "crowns"; }

static long adjusted(long change) { return change * audit_depth; }

Generator<long> payments(int count) {
  for (long n = 1; n <= count; ++n) co_yield adjusted(n % 2 ? next_ticket() : -70 * n);
}
