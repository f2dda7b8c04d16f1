// Dynamic and over-aligned slots, and as much stack as a native program has.
#include <alloca.h>
#include <cstdio>
#include <cstring>
#include <malloc.h>

// Fills the bytes, and tells whether they are aligned so.
bool use(void* bytes, unsigned long size, unsigned long align);
void fail_if(bool condition);

struct alignas(128) Block {
  char bytes[128];
};
void throw_if_aligned(Block block);

#ifdef PEER

bool use(void* bytes, unsigned long size, unsigned long align) {
  std::memset(bytes, 1, size);
  return reinterpret_cast<unsigned long>(bytes) % align == 0;
}
void fail_if(bool condition) {
  if (condition) throw 1;
}

void throw_if_aligned(Block block) {
  void* volatile address = &block;
  fail_if(block.bytes[127] == 7 && use(address, 0, alignof(Block)));
}

#else

[[gnu::noinline]] static int leave(int how, int size) {
  char* bytes = static_cast<char*>(__builtin_alloca_with_align(size, 8 * 256));
  if (!use(bytes, size, 256)) return -1;
  fail_if(how == 0);
  try {
    fail_if(how == 1);
  } catch (const char*) {
    return -1;
  }
  try {
    char more[size];
    use(more, size, 1);
    fail_if(how == 2);
  } catch (int) {
  }
  return bytes[size - 1];
}

[[gnu::noinline]] static int in_turns(int size) {
  const auto before = mallinfo2().uordblks;
  int sum = 0;
  for (int turn = 0; turn < 1000; turn++) {
    char bytes[size + turn];
    sum += use(bytes, sizeof bytes, 16) && mallinfo2().uordblks < before + 10 * size;
  }
  return sum;
}

// About 6 MB deep, and four times that if the arrays did not share their bytes.
[[gnu::noinline]] static int descend(int depth) {
  int sum = 0;
  { char bytes[2000]; sum += use(bytes, sizeof bytes, 1); }
  { char bytes[2000]; sum += use(bytes, sizeof bytes, 1); }
  { alignas(64) char bytes[2000]; sum += use(bytes, sizeof bytes, 64); }
  char bytes[8];
  { char more[2000]; sum += use(more, sizeof more, 1); }
  return sum + (depth ? descend(depth - 1) : 0) + use(bytes, sizeof bytes, 1);
}

int main(int argc, char**) {
  const auto before = mallinfo2().uordblks;
  int returned = 0, thrown = 0;
  for (int turn = 0; turn < 400; turn++) {
    try {
      returned += leave(turn % 4, 50'000 * argc);
    } catch (int) {
      thrown++;
    }
  }
  std::printf("%d returned, %d thrown, released: %d\n", returned, thrown, mallinfo2().uordblks < before + 2'000'000);
  try {
    Block block;
    block.bytes[127] = 7;
    throw_if_aligned(block);
  } catch (int) {
    std::puts("the argument is aligned");
  }
  std::printf("%d turns\n", in_turns(20'000 * argc));
  std::printf("%d on the way down\n", descend(2800));
}

#endif
