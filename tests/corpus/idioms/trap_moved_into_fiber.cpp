// A task is passed by value to a fiber, which awaits it only after the task's creator has finished.
// ideal-allocs: 8
#include "../include/probe.h"

#include "../include/idioms.h"
#include "../include/support.h"

Signal evening;

Lazy<int> invoice(int hours) {
  Tracked guard;
  co_return hours * 90;
}

Fiber send_later(Lazy<int> task) {
  const int discount = co_await evening;
  const int amount = co_await std::move(task);
  std::printf("sent %d\n", amount - discount);
}

Lazy<int> work(int hours) {
  auto task = invoice(hours);
  send_later(std::move(task));
  co_return hours;
}

int main() {
  int total = 0;
  for (int hours = opaque(1); hours <= 4; ++hours) total += work(hours).get();
  clobber_stack();
  evening.raise(total);
  Tracked::print();
}
