// A thread's variables last until the thread is gone, and no longer. Using one calls no allocator of the program's.
#ifndef PEER
#include <malloc.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <thread>

thread_local long allocations;
thread_local int value = 7;
alignas(256) thread_local char scratch[1 << 16];

extern "C" void* __libc_malloc(size_t);
extern "C" void* __libc_calloc(size_t, size_t);
extern "C" void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
extern "C" void* calloc(size_t count, size_t size) noexcept { return ++allocations, __libc_calloc(count, size); }

static pthread_key_t key;

// Asks to be called again, which the C library does for four rounds.
static void at_thread_exit(void*) {
  std::printf("destructor sees %d\n", value++);
  if (value < 12) pthread_setspecific(key, &key);
}

static size_t bytes_in_use() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

static void start_fresh_threads() {
  int wrong = 0;
  const size_t before = bytes_in_use();
  for (int i = 0; i < 200; ++i) {
    std::thread([&] {
      *static_cast<volatile int*>(&errno) = EDOM;
      char* volatile own = scratch;
      wrong += value++ != 7 || own[100]++ != 0 || reinterpret_cast<uintptr_t>(own) % 256 != 0;
      wrong += allocations != 0 || *static_cast<volatile int*>(&errno) != EDOM;
    }).join();
  }
  std::printf("%d wrong, %s\n", wrong, bytes_in_use() < before + 50 * sizeof scratch ? "freed" : "kept");
}

int main() {
  value = 1;
  pthread_key_create(&key, at_thread_exit);
  std::thread([] { value = 8, pthread_setspecific(key, &key); }).join();
  start_fresh_threads();

  std::fflush(stdout);
  if (fork() == 0) {
    start_fresh_threads();
    std::printf("child has %d\n", value);
    return 0;
  }
  wait(nullptr);
  std::printf("parent has %d\n", value);
}
#endif
