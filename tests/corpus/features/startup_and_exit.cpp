// The order of constructors, destructors, atexit and thread-locals, and aliases and weak symbols.
// check-stops: not-modelled `__errno_location`
#include <pthread.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

struct Announces {
  const char* name;
  explicit Announces(const char* name) : name(name) { std::printf("+%s\n", name); }
  ~Announces() { std::printf("-%s\n", name); }
};

Announces global("global");
[[gnu::init_priority(300)]] Announces early("early");
[[gnu::constructor(200)]] static void earliest() { std::puts("constructor 200"); }
[[gnu::destructor(200)]] static void last() { std::puts("destructor 200"); }
[[gnu::destructor(300)]] static void late() { std::puts("destructor 300"); }

thread_local int counter = 5;
alignas(64) thread_local char aligned[3] = "ab";
thread_local const char* pointer = "relocated";

extern "C" {
int doubled(int n) { return 2 * n; }
[[gnu::alias("doubled")]] int twice(int);
[[gnu::weak, gnu::alias("twice")]] int two_times(int);
int stock = 11;
[[gnu::alias("stock")]] extern int supply;
[[gnu::weak]] int nobody_defines(int);
[[gnu::weak]] extern int nor_this;
}

int attempts = 0;
int flaky() {
  if (++attempts == 1) throw attempts;
  return attempts;
}

int once() {
  static Announces local("static");
  static int value = flaky();
  return value;
}

void* visit(void* name) {
  thread_local Announces local(static_cast<const char*>(name));
  errno = ++counter;
  std::printf("%d %s %s %d\n", counter, aligned, pointer, static_cast<int>(reinterpret_cast<long>(aligned) % 64));
  aligned[0] = 'z';
  return nullptr;
}

int main(int argc, char** argv) {
  std::atexit([] { std::puts("atexit"); });
  try {
    once();
  } catch (int) {
    std::printf("%d\n", once() + once());
  }
  visit(const_cast<char*>("main's"));
  pthread_t thread;
  pthread_create(&thread, nullptr, visit, const_cast<char*>("thread's"));
  pthread_join(thread, nullptr);
  visit(nullptr);
  ++supply;
  std::printf("%d %d %d %d %d\n", two_times(twice(stock)), !nobody_defines, !&nor_this, argc, !argv[argc]);
}
