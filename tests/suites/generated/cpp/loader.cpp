// Runs the `main` of a shared library, which takes a tenth of the time to link that an executable does.
// Freed memory becomes unreadable and is never used again, so a program that touches it crashes.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

// The block's length is kept before it.
constexpr size_t prefix = 16;

void* operator new(size_t size) {
  void* pages = mmap(nullptr, prefix + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) abort();
  *static_cast<size_t*>(pages) = prefix + size;
  return static_cast<char*>(pages) + prefix;
}

void operator delete(void* block) noexcept {
  if (!block) return;
  void* pages = static_cast<char*>(block) - prefix;
  if (mprotect(pages, *static_cast<size_t*>(pages), PROT_NONE)) abort();
}

void operator delete(void* block, size_t) noexcept { operator delete(block); }

int main(int, char** arguments) {
  // A right program takes milliseconds. One that LLVM's optimiser has got wrong may loop for ever.
  constexpr rlimit seconds{2, 2};
  setrlimit(RLIMIT_CPU, &seconds);
  void* library = dlopen(arguments[1], RTLD_NOW);
  void* entry = library ? dlsym(library, "main") : nullptr;
  if (!entry) return fprintf(stderr, "%s\n", dlerror()), 1;
  return reinterpret_cast<int (*)()>(entry)();
}
