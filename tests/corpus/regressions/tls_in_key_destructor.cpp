// Thread-locals live until their thread is gone, so a pthread key's destructor sees their values.
// check-stops: not-modelled `pthread_key_create`
#include <cstdio>
#include <pthread.h>
thread_local long count = 0;
pthread_key_t key;

void flush(void*) { std::printf("count at exit %ld\n", count); }

void* work(void*) {
  pthread_setspecific(key, &key);
  count = 42;
  return nullptr;
}

int main() {
  count = 1;
  pthread_key_create(&key, flush);
  pthread_t t;
  pthread_create(&t, nullptr, work, nullptr);
  pthread_join(t, nullptr);
}
