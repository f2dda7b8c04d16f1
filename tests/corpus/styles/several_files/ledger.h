#pragma once

#include "../../include/generator.h"
#include "../../include/task.h"

struct Overdrawn {
  long shortfall;
};

// One object each, however many files use them.
inline int next_ticket() {
  static int ticket = 100;
  return ++ticket;
}
inline int operations = next_ticket();

template <typename T>
struct Account {
  Account(T opening);
  Task<T> apply(T change);
  T balance;
};
extern template struct Account<long>;

extern thread_local int audit_depth;
const char* currency();
Generator<long> payments(int count);
