// The code that a generated program calls and coroc cannot see. Only one thread runs at a time.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {
// A program ends when it has printed this much, so that none runs for long.
constexpr unsigned most_lines = 1000;
constexpr unsigned queue_size = 16;
void* queue[queue_size];
unsigned queue_end;

struct Work { void (*function)(void*); void* argument; };

void run_and_join(Work work) {
  auto start = [](void* work) -> void* {
    static_cast<Work*>(work)->function(static_cast<Work*>(work)->argument);
    return nullptr;
  };
  pthread_t thread;
  if (pthread_create(&thread, nullptr, start, &work) || pthread_join(thread, nullptr)) abort();
}
}  // namespace

extern "C" {
__thread unsigned per_thread;

// Overwrites the stack below the caller, where a wrongly elided frame would be.
[[gnu::noinline]] void scribble() noexcept {
  char junk[16384];
  memset(junk, 0x55, sizeof junk);
  asm volatile("" : : "r"(junk) : "memory");
}

// A bare system call is no cancellation point, loses nothing in a crash, and leaves `stdout` to the program.
void print(unsigned number) noexcept {
  static unsigned lines;
  char text[16];
  syscall(SYS_write, 1, text, snprintf(text, sizeof text, "%u\n", number));
  if (++lines == most_lines) _exit(0);
  scribble();
}

unsigned roll() noexcept {
  static unsigned state = 1;
  state = state * 1103515245 + 12345;
  return state >> 16;
}

void unknown(void*) noexcept {}
void call_back(void (*function)(void*), void* argument) { function(argument); }
void* allocate(unsigned long size) { return operator new(size); }
void release(void* block) noexcept { operator delete(block); }

// The second thread gets the first one's stack, and overwrites it.
void run_on_thread(void (*function)(void*), void* argument) noexcept {
  run_and_join({function, argument});
  run_and_join({[](void*) { scribble(); }, nullptr});
}

// Neither returns nor unwinds.
[[noreturn]] void end_thread() noexcept {
  for (;;) syscall(SYS_exit, 0);
}

// A stream whose first write unwinds this thread.
FILE* cancel_at_next_write() noexcept {
  FILE* stream = fopen("/dev/null", "w");
  setvbuf(stream, nullptr, _IONBF, 0);
  pthread_cancel(pthread_self());
  return stream;
}

// A stream that calls back whenever it reads, writes, seeks or closes. A buffered one has something to flush.
FILE* open_stream(void (*callback)(), bool is_buffered) noexcept {
  static auto notify = [](void* callback) { reinterpret_cast<void (*)()>(callback)(); };
  cookie_io_functions_t functions = {
      [](void* callback, char*, size_t) -> ssize_t { return notify(callback), 0; },
      [](void* callback, const char*, size_t size) -> ssize_t { return notify(callback), size; },
      [](void* callback, off64_t*, int) { return notify(callback), 0; },
      [](void* callback) { return notify(callback), 0; },
  };
  FILE* stream = fopencookie(reinterpret_cast<void*>(callback), "r+", functions);
  if (is_buffered) fputc('x', stream);
  else setvbuf(stream, nullptr, _IONBF, 0);
  return stream;
}

void enqueue(void* frame) noexcept { queue[queue_end++ % queue_size] = frame; }

void withdraw(void* frame) noexcept {
  for (void*& place : queue)
    if (place == frame) place = nullptr;
}

void* dequeue() noexcept {
  for (void*& place : queue)
    if (void* frame = place) return place = nullptr, frame;
  return nullptr;
}
}
