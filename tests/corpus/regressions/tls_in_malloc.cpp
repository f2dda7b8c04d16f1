// A replaced malloc may use a thread-local.
// check-stops: not-modelled a library on top of the program's own `malloc`
#include <cstdio>
#include <cstddef>
#include <thread>
extern "C" void* __libc_malloc(size_t);
thread_local long calls;

extern "C" void* malloc(size_t n) noexcept {
  ++calls;
  return __libc_malloc(n);
}

int main() {
  std::thread([] {
    long before = calls;
    void* volatile p = malloc(1);
    (void)p;
    std::printf("%ld\n", calls - before);
  }).join();
}
