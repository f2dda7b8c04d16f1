// What a linker and the loader do for a program, seen from both its halves.
#include <cstdio>
#include <cstdlib>
#include <new>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <thread>

inline int shared_variable = 1;
inline thread_local int shared_per_thread = 1;
inline int next_ticket() {
  static int tickets;
  return ++tickets;
}

struct Problem : std::runtime_error {
  using runtime_error::runtime_error;
};

extern thread_local int their_per_thread;
extern int their_variable;
int our_callback(int number);
int their_work();
void their_throw();
const char* their_catch(void (*thrower)());
void their_allocation();

#ifdef PEER

thread_local int their_per_thread = 20;
int their_variable = 30;
int their_work() { return our_callback(shared_variable++ + shared_per_thread++ + next_ticket() + their_per_thread); }
void their_throw() { throw Problem("theirs"); }
const char* their_catch(void (*thrower)()) {
  try {
    thrower();
  } catch (const Problem&) {
    return "caught there";
  }
  return "missed";
}
void their_allocation() { operator delete(operator new(1000)); }

#else

static int large_allocations;
void* operator new(std::size_t size) {
  large_allocations += size >= 1000;
  return std::malloc(size);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t) noexcept { std::free(block); }

int our_callback(int number) { return number * 2; }

extern "C" int original() { return 5; }
extern "C" [[gnu::alias("original")]] int second_name();
[[gnu::weak]] int replaceable() { return 6; }
[[gnu::weak]] int absent();
[[gnu::weak]] extern int absent_variable;

struct Noisy {
  const char* name;
  ~Noisy() { std::printf("%s ends\n", name); }
};
static Noisy global{"global"};
static thread_local Noisy per_thread{"thread-local"};
alignas(64) static thread_local char aligned_per_thread[3] = "ab";

[[gnu::constructor(300)]] static void later() { std::puts("constructor 300"); }
[[gnu::constructor(200)]] static void sooner() { std::puts("constructor 200"); }
[[gnu::destructor(200)]] static void last() { std::puts("destructor 200"); }
[[gnu::destructor(300)]] static void second_last() { std::puts("destructor 300"); }

int main() {
  std::atexit([] { std::puts("exit handler"); });
  std::printf("registered: %d %d\n", std::at_quick_exit([] {}), pthread_atfork(nullptr, nullptr, nullptr));
  std::printf("weak: %d %d %d %d\n", second_name(), replaceable(), &absent != nullptr, &absent_variable != nullptr);

  shared_variable = 100, shared_per_thread = 1000, their_per_thread++, next_ticket();
  const int work = their_work();
  std::printf("shared: %d %d %d %d %d\n", work, shared_variable, shared_per_thread, next_ticket(), their_variable);
  aligned_per_thread[0] = per_thread.name[0];
  std::thread([] {
    per_thread.name = "other thread's";
    const bool is_aligned = reinterpret_cast<unsigned long>(aligned_per_thread) % 64 == 0;
    std::printf("other thread: %d %d %s %d\n", shared_per_thread, their_per_thread, aligned_per_thread, is_aligned);
  }).join();

  try {
    their_throw();
  } catch (const Problem& problem) {
    std::printf("caught %s\n", problem.what());
  }
  std::puts(their_catch([] { throw Problem("ours"); }));

  their_allocation();
  std::string text;
  text.reserve(2000);
  std::printf("large allocations: %d\n", large_allocations);
  std::exit(0);
}

#endif
