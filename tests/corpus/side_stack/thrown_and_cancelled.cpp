// An exception from the deepest level, and the destroy of a chain that is suspended, each give the chunks back.
// ideal-allocs: 12
#include "../include/probe.h"

#include "../include/run_queue.h"
#include "../include/support.h"
#include "../include/task.h"

struct Count {
  int& ended;
  ~Count() { ++ended; }
};

Task<int> dive(RunQueue& queue, int& ended, int n, bool throws) {
  Count count{ended};
  if (n > 0) co_return co_await dive(queue, ended, n - 1, throws);
  if (throws) throw n;
  co_await queue.schedule();
  co_return 0;
}

[[gnu::noinline]] void throw_out_of_a_loop(RunQueue& queue, int& ended) {
  for (int round = 0;; ++round) {
    try {
      Task<int> task = dive(queue, ended, 30, round == opaque(2));
      task.start();
      queue.run();
      task.result();
    } catch (const char*) {
    }
  }
}

int main() {
  RunQueue queue;
  int ended = 0;
  try {
    throw_out_of_a_loop(queue, ended);
  } catch (int) {
    std::printf("%d ended, %lu live\n", ended, probe::allocs - probe::frees);
  }
  {
    Task<int> task = dive(queue, ended, opaque(50), false);
    task.start();
    queue.clear();
  }
  std::printf("%d ended, %lu live\n", ended, probe::allocs - probe::frees);
}
