#include "ledger.h"

thread_local int audit_depth = 2;

[[gnu::weak]] const char* currency() { return "coins"; }

static long adjusted(long change) { return change - 1; }

template <typename T>
Account<T>::Account(T opening) : balance(opening) {}

template <typename T>
Task<T> Account<T>::apply(T change) {
  ++operations;
  if (balance + change < 0) throw Overdrawn{-(balance + change)};
  co_return balance += adjusted(change);
}

template struct Account<long>;
