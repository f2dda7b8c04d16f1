// A program's own malloc serves the C library, the C++ library and the unwinder, and gets back only its own blocks.
#ifndef PEER
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <unistd.h>

alignas(16) static char arena[1 << 22];
static std::size_t used;

static bool is_ours(const void* block) { return arena <= block && block < arena + sizeof arena; }

extern "C" {
void* malloc(std::size_t size) noexcept {
  char* block = arena + used + 16;
  used += 16 + (size + 15) / 16 * 16;
  reinterpret_cast<std::size_t*>(block)[-1] = size;
  return block;
}
void free(void* block) noexcept {
  if (block && !is_ours(block)) _exit(3);
}
void* calloc(std::size_t count, std::size_t size) noexcept { return malloc(count * size); }
void* realloc(void* block, std::size_t size) noexcept {
  free(block);
  const std::size_t old = block ? static_cast<std::size_t*>(block)[-1] : 0;
  return std::memcpy(malloc(size), block, old < size ? old : size);
}
}

int main() {
  char* volatile copy = strdup("text");
  int* volatile number = new int(1);
  std::printf("%d %d\n", is_ours(copy), is_ours(number));
  free(copy);
  delete number;
  try {
    throw std::runtime_error("thrown");
  } catch (const std::exception& error) {
    std::printf("%s %d\n", error.what(), is_ours(&error));
  }
}
#endif
