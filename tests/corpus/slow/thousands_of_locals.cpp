// One coroutine declares 8,000 locals and then tests each. Compile time should grow with
// the size of the body, not with its square.
#include "../include/stepper.h"
#include "../include/support.h"

#define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8) X(n##9)
#define HUNDRED(X, n) \
  TEN(X, n##0)        \
  TEN(X, n##1) TEN(X, n##2) TEN(X, n##3) TEN(X, n##4) TEN(X, n##5) TEN(X, n##6) TEN(X, n##7) TEN(X, n##8) TEN(X, n##9)
#define THOUSAND(X, n)                                                                                  \
  HUNDRED(X, n##0)                                                                                      \
  HUNDRED(X, n##1) HUNDRED(X, n##2) HUNDRED(X, n##3) HUNDRED(X, n##4) HUNDRED(X, n##5) HUNDRED(X, n##6) \
      HUNDRED(X, n##7) HUNDRED(X, n##8) HUNDRED(X, n##9)
#ifndef ALL
#define ALL(X)   \
  THOUSAND(X, 1) \
  THOUSAND(X, 2) THOUSAND(X, 3) THOUSAND(X, 4) THOUSAND(X, 5) THOUSAND(X, 6) THOUSAND(X, 7) THOUSAND(X, 8)
#endif
#define DECLARE(n) int flag##n = n % 2;
#define TEST(n) \
  if (flag##n) ++raised;

Stepper survey() {
  ALL(DECLARE)
  int raised = 0;
  ALL(TEST)
  std::printf("raised %d\n", raised);
  co_return;
}

int main() { survey().finish(); }
