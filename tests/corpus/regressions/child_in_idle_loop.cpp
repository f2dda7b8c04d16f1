// Two thousand sessions are alive at once. Each could await a child with a 48 KiB buffer, in a loop that
// only one of them enters. Room for that child in every session would cost about 98 MB.
// max-bytes: 1000000
#include "../include/probe.h"

#include <vector>
#include "../include/support.h"
#include "../include/task.h"

[[gnu::noinline]] int render(char* buffer, int size) {
  return std::snprintf(buffer, size, "report %d", opaque(size));
}

Task<int> flush(const char* buffer) { co_return buffer[0]; }

Task<int> write_crash_report() {
  char buffer[48 * 1024];
  const int length = render(buffer, sizeof buffer);
  co_return length + co_await flush(buffer);
}

Task<int> session(int id) {
  int result = 1;
  for (int failures = opaque(id == 1234); failures > 0; --failures) result = co_await write_crash_report();
  co_return result;
}

int main() {
  const int count = opaque(2000);
  std::vector<Task<int>> sessions;
  sessions.reserve(count);
  for (int id = 0; id < count; ++id) sessions.push_back(session(id));
  long total = 0;
  for (auto& task : sessions) {
    task.start();
    total += task.result();
  }
  std::printf("total %ld\n", total);
}
