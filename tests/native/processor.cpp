// The cycle counters, `cpuid` and prefetches, in the spellings that libraries use. Each is compared with the
// same code as clang compiles it.
#include <cstdint>
#include <cstdio>
#ifdef __x86_64__
#include <cpuid.h>
#include <x86intrin.h>
#endif

using u32 = std::uint32_t;
using u64 = std::uint64_t;
using Query = u64 (*)();

namespace {

u64 join(u32 high, u32 low) { return u64{high} << 32 | low; }
u64 mix(u32 a, u32 b, u32 c, u32 d) { return ((a * 31ul + b) * 31 + c) * 31 + d; }

// Each reads the one counter. The first is the clock that the others are held to.
const Query counters[] = {
    []() -> u64 { return __builtin_readcyclecounter(); },
#ifdef __x86_64__
    []() -> u64 { return __rdtsc(); },
    []() -> u64 { return __builtin_readsteadycounter(); },
    []() -> u64 {
      unsigned processor;
      return __rdtscp(&processor);
    },
    [] {
      u32 low, high;
      asm volatile("rdtsc" : "=a"(low), "=d"(high));
      return join(high, low);
    },
    [] {
      u64 low, high;
      asm volatile("lfence; .byte 0x0f, 0x31" : "=a"(low), "=d"(high)::"memory");
      return high << 32 | low;
    },
    [] {
      u64 count;
      asm volatile("rdtscp\n\tshl $32, %%rdx\n\torq %%rdx, %0" : "=a"(count)::"rcx", "rdx");
      return count;
    },
    [] {
      u32 low, high;
      asm volatile("xor %%eax, %%eax; CPUID; RDTSC; mov %%edx, %0; movl %%eax, %1"
                   : "=r"(high), "=r"(low)::"rax", "rbx", "rcx", "rdx");
      return join(high, low);
    },
#else
    [] {
      u64 count;
      asm volatile("mrs %0, cntvct_el0" : "=r"(count));
      return count;
    },
    [] {
      u64 count;
      asm volatile("isb\n\tmrs %x0, CNTVCT_EL0" : "=r"(count)::"memory");
      return count;
    },
    []() -> u64 { return __builtin_arm_rsr64("cntvct_el0"); },
#endif
};

// Each has the same answer on every core.
const Query facts[] = {
#ifdef __x86_64__
    [] {
      u32 a, b, c, d;
      __cpuid(0, a, b, c, d);
      return mix(a, b, c, d);
    },
    [] {
      u32 a = 0, b = 0, c = 0, d = 0;
      __get_cpuid_count(0xd, 1, &a, &b, &c, &d);
      return mix(a, b, c, d);
    },
    [] {
      u32 a = 0x80000002, b, c = 0, d;
      asm volatile("cpuid" : "+a"(a), "=b"(b), "+c"(c), "=d"(d));
      return mix(a, b, c, d);
    },
    [] {
      u32 a, b, c, d;
      asm("pushq %%rbx\n\tcpuid\n\tmovl %%ebx, %%edi\n\tpopq %%rbx"
          : "=a"(a), "=D"(b), "=c"(c), "=d"(d)
          : "a"(7), "c"(0));
      return mix(a, b, c, d);
    },
    [] {
      u32 low, high;
      asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
      return join(high, low);
    },
    []() __attribute__((target("xsave"))) -> u64 { return _xgetbv(0); },
    [] {
      __builtin_cpu_init();
      return mix(__builtin_cpu_supports("sse2"), __builtin_cpu_supports("avx2"),
                 __builtin_cpu_is("amd"), __builtin_cpu_is("intel"));
    },
    [] {
      u64 word = 7;
      _mm_prefetch(reinterpret_cast<const char*>(&word), _MM_HINT_T0);
      asm volatile("prefetcht0 %0" ::"m"(word));
      asm volatile("prefetchnta 64(%0)" ::"r"(&word));
      return word;
    },
    [] {
      u64 sum = 100;
      asm("addq %q1, %0" : "+r"(sum) : "i"(-1));
      return sum;
    },
    [] {
      u32 word;
      asm("movl %k1, %0" : "=r"(word) : "n"(short{-2}));
      return u64{word};
    },
    [] {
      u64 copy = 1;
      asm("" : "=rm"(copy) : "0"(u64{42}));
      return copy;
    },
#else
    [] {
      u64 frequency;
      asm volatile("mrs %0, cntfrq_el0" : "=r"(frequency));
      return frequency;
    },
    [] {
      u64 word = 7;
      __builtin_arm_prefetch(&word, 0, 0, 0, 1);
      asm volatile("prfm pldl1keep, [%0, #64]" ::"r"(&word));
      return word;
    },
#endif
    [] {
      __builtin_prefetch(nullptr, 1, 0);
      return u64{1};
    },
};

}  // namespace

u64 native_count();
u64 native_fact(int index);

#ifdef PEER
u64 native_count() { return counters[0](); }
u64 native_fact(int index) { return facts[index](); }
#else
int main() {
  for (const Query& counter : counters) {
    const u64 before = native_count();
    while (native_count() == before) {}
    const u64 own = counter();
    const u64 seen = native_count();
    while (native_count() == seen) {}
    if (own <= before || own >= native_count()) std::printf("counter %td is wrong\n", &counter - counters);
  }
  for (const Query& fact : facts) {
    if (fact() != native_fact(&fact - facts)) std::printf("fact %td is wrong\n", &fact - facts);
  }
  std::puts("compared");
}
#endif
