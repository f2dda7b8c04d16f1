// Atomics of every width under contention, a library's thread-locals, and unwinding that no throw started.
#ifndef PEER
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <pthread.h>
#include <thread>
#include <vector>

static std::atomic<unsigned char> narrow;
static std::atomic<long> ordinary;
static std::atomic<double> floating;
static std::atomic_flag lock;
static long guarded;
static std::once_flag once;
static std::atomic<bool> go;

static void work() {
  while (!go.load(std::memory_order_relaxed)) std::this_thread::yield();
  std::call_once(once, [] { std::puts("once"); });
  for (int turn = 0; turn < 5000; turn++) {
    narrow++, ordinary.fetch_add(2, std::memory_order_relaxed), floating += 0.5;
    while (lock.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
    guarded++;
    lock.clear(std::memory_order_release);
  }
}

struct Noisy {
  ~Noisy() { std::puts("unwound"); }
};

int main() {
  std::vector<std::thread> threads;
  for (int index = 0; index < 3; index++) threads.emplace_back(work);
  go.store(true, std::memory_order_relaxed);
  for (std::thread& thread : threads) thread.join();
  std::printf("%d %ld %.1f %ld\n", narrow.load(), ordinary.load(), floating.load(), guarded);

  std::thread([] {
    Noisy noisy;
    pthread_exit(nullptr);
  }).join();

  std::set_terminate([] {
    std::puts("uncaught");
    std::exit(0);
  });
  Noisy never_unwound;
  throw 1;
}
#endif
