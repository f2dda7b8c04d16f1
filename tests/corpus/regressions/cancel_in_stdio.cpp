// A thread that is cancelled in fflush runs its destructors.
// check-stops: not-modelled `fopen`
#include <cstdio>
#include <pthread.h>
#include <unistd.h>
FILE* sink;

struct Guard {
  ~Guard() { write(1, "cleaned up\n", 11); }
};

void* worker(void*) {
  Guard g;
  for (;;) {
    fputs("x", sink);
    fflush(sink);
    if (!sink) return nullptr;
  }
}

int main() {
  sink = fopen("/dev/null", "w");
  pthread_t t;
  pthread_create(&t, nullptr, worker, nullptr);
  pthread_cancel(t);
  pthread_join(t, nullptr);
  puts("joined");
}
