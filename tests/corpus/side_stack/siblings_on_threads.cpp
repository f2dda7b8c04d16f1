// The two halves of a recursion run at once on threads of their own, and share their root's side stack.
// check-stops: not-modelled threads
#include <cstdio>
#include <thread>

#include "../include/support.h"
#include "../include/task.h"

Task<long> count(int n, int forks) {
  if (n < 2) co_return n;
  Task<long> left = count(n - 1, forks - 1);
  Task<long> right = count(n - 2, forks - 1);
  if (forks <= 0) co_return co_await left + co_await right;
  std::thread other([half = left.when_ready()]() mutable { half.await_suspend(std::noop_coroutine()).resume(); });
  const long own = co_await right;
  other.join();
  co_return own + left.result();
}

int main() { std::printf("%ld\n", sync_wait(count(opaque(24), 2))); }
