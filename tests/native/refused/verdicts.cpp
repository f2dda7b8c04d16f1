// Code that cannot be compiled neither hides a site nor lets a frame that escapes be called elided.
#include <immintrin.h>
#include <setjmp.h>

#include "../../corpus/include/generator.h"

using Handle = Generator<int>::Handle;
static Handle saved;
static jmp_buf buffer;
__attribute__((preserve_most)) void foreign(void*) noexcept;

Generator<int> count(int from) {
  for (int i = from;; ++i) co_yield i;
}

int keeps_after_assembly() {
  auto numbers = count(1);
  asm volatile("rdpmc" ::: "rax", "rdx");
  saved = numbers.release();
  return 0;
}

int keeps_in_memory_operand() {
  auto numbers = count(1);
  asm volatile("incq %0" : "+m"(numbers));
  return 0;
}

int keeps_at_label() {
  auto numbers = count(1);
  asm goto("jc %l0" :::: taken);
  return 0;
taken:
  saved = numbers.release();
  return 1;
}

int keeps_after_setjmp() {
  auto numbers = count(1);
  if (setjmp(buffer)) saved = numbers.release();
  return 0;
}

int keeps_in_foreign_call() {
  auto numbers = count(1);
  foreign(&numbers);
  return 0;
}

int drops_around_assembly() {
  auto numbers = count(1);
  int word = 0;
  asm volatile("incl %0" : "+m"(word));
  return numbers.next() + word;
}

int drops_at_label() {
  asm goto("jc %l0" :::: taken);
  return 0;
taken:
  return count(1).next();
}

int drops_after_setjmp() { return setjmp(buffer) ? count(1).next() : 0; }

int drops_around_foreign_call() {
  auto numbers = count(1);
  foreign(nullptr);
  return numbers.next();
}

[[gnu::target("avx")]] int drops_around_avx(__m256* lanes) {
  auto numbers = count(1);
  *lanes = _mm256_hadd_ps(*lanes, *lanes);
  return numbers.next();
}
