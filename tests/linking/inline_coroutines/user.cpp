#include "shared.h"

// Its constructors and destructors share groups that are named after no symbol.
template struct Holder<long>;

// An elided frame makes this call the inner parts of `evens`, whose own group may be discarded.
int NAME() {
  Numbers numbers = evens();
  int first = numbers.next();
  return first + numbers.next() + Holder<long>().held * 0 + per_thread;
}

Numbers (*volatile ADDRESS)() = evens;
