// Three files that share inline and weak definitions, with frames elided from one file into another.
// ideal-allocs: 0
// check-stops: not-modelled the weak symbol `optional_audit`
#include "../../include/probe.h"

#include "ledger.h"

[[gnu::weak]] void optional_audit();

static Task<long> settle(Account<long>& account) {
  for (long change : payments(9)) std::printf("%ld %s\n", co_await account.apply(change), currency());
  co_return account.balance;
}

int main() {
  Account<long> account(500);
  ++audit_depth;
  try {
    sync_wait(settle(account));
  } catch (Overdrawn error) {
    std::printf("short by %ld\n", error.shortfall);
  }
  std::printf("operations %d, ticket %d, audit %s\n", operations, next_ticket(), optional_audit ? "linked" : "absent");
}
