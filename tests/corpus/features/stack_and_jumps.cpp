// Dynamic and over-aligned stack memory, computed gotos, and the inline assembly that only hides values.
// check-stops: out-of-fuel the run is long
#include <cstdio>
#include <cstring>

template <typename T>
void escape(T& value) {
  asm volatile("" : "+m,r"(value) : : "memory");
}

// Without the release at the end of each round this would take 4 GB of stack.
long rounds(int size) {
  long total = 0;
  for (int round = 0; round < 100000; ++round) {
    int cells[size];
    cells[0] = round, cells[size - 1] = 1;
    escape(cells[0]);
    total += cells[0] % 7 + cells[size - 1];
  }
  return total;
}

int chain(int length) {
  struct Link {
    Link* next;
    int value;
  }* head = nullptr;
  for (int n = 0; n < length; ++n) {
    auto* link = static_cast<Link*>(__builtin_alloca(sizeof(Link)));
    *link = {head, n};
    head = link;
  }
  int total = 0;
  for (; head; head = head->next) total = total * 3 + head->value;
  return total;
}

[[gnu::noinline]] void throws_over_array(int size) {
  char text[size];
  std::memset(text, 'x', size);
  escape(text[0]);
  throw static_cast<int>(text[size - 1]);
}

long misalignment(int size) {
  alignas(256) char fixed[3];
  void* dynamic = __builtin_alloca_with_align(size, 128 * 8);
  long addresses[] = {reinterpret_cast<long>(fixed), reinterpret_cast<long>(dynamic)};
  escape(addresses[0]);
  return addresses[0] % 256 + addresses[1] % 128 + (__builtin_align_down(fixed + 2, 64) - fixed);
}

[[gnu::noinline]] bool is_deeper_than(void* caller) { return __builtin_frame_address(0) < caller; }

int interpret(const char* code) {
  static void* const handlers[] = {&&add, &&twice, &&halt};
  int value = 0;
  goto* handlers[*code++ - '0'];
add:
  value += 3;
  goto* handlers[*code++ - '0'];
twice:
  value *= 2;
  goto* handlers[*code++ - '0'];
halt:
  return value;
}

int main() {
  int size = 10000;
  asm("" : "+r"(size));
  int caught = 0;
  for (int n = 0; n < 2000; ++n) {
    try {
      throws_over_array(size * 10);
    } catch (int letter) {
      caught += letter == 'x';
    }
  }
  std::printf("%ld %d %d %ld %d\n", rounds(size), chain(size / 1000), caught, misalignment(size), interpret("0101102"));
  std::printf("%d\n", is_deeper_than(__builtin_frame_address(0)));
}
