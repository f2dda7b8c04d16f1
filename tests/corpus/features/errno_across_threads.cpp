// errno and a thread-local belong to the thread that resumes, though their addresses were taken before the suspend.
// check-stops: not-modelled `__errno_location`
#include <pthread.h>

#include <cerrno>
#include <cstdio>

#include "../include/generator.h"

thread_local int marker = 1;

static int sum() { return errno * 100 + marker; }

Generator<int> readings() {
  for (;;) co_yield sum() + errno + marker++;
}

int main() {
  auto source = readings();
  errno = 2;
  const int first = source.next();
  pthread_t thread;
  pthread_create(&thread, nullptr, [](void* shared) -> void* {
    errno = 3, marker = 20;
    const int value = static_cast<Generator<int>*>(shared)->next();
    std::printf("%d %d\n", value / 100, marker);
    return nullptr;
  }, &source);
  pthread_join(thread, nullptr);
  errno = 4;
  const int last = source.next();
  std::printf("%d %d %d\n", first / 100, last / 100, marker);
}
