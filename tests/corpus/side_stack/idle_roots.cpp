// Many roots are alive and idle, and none may keep the chunks of its deepest chain.
#include <coroutine>
#include <cstdio>
#include <cstdlib>
struct Gen {
  struct promise_type {
    int value;
#ifdef OWN
    static void* operator new(std::size_t n) { return std::malloc(n); }
    static void operator delete(void* p) { std::free(p); }
#endif
    Gen get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int v) noexcept { value = v; return {}; }
    void return_void() {}
    void unhandled_exception() { std::abort(); }
  };
  std::coroutine_handle<promise_type> h;
  ~Gen() { h.destroy(); }
  bool next() { h.resume(); return !h.done(); }
  int value() { return h.promise().value; }
};
static Gen walk(int n) {
  co_yield n;
  if (n) { Gen g = walk(n - 1); while (g.next()) co_yield g.value(); }
}
static int sum(int n) { int s = 0; Gen g = walk(n); while (g.next()) s += g.value(); return s; }
#include <malloc.h>
#include <vector>
#include <memory>
static Gen holder(int depth) {
  for (;;) {
    if (depth) { Gen g = holder(depth - 1); g.next(); co_yield g.value() + 1; }
    co_yield 0;
  }
}
static std::vector<Gen*> all;
int main() {
  for (int i = 0; i < 1000; i++) { all.push_back(new Gen(holder(1000))); all.back()->next(); all.back()->next(); }
  auto m = mallinfo2();
  std::printf("%s\n", (m.uordblks + m.hblkhd) > (20u << 20) ? "over 20 MiB held" : "little held");
  std::fprintf(stderr, "%zu\n", m.uordblks + m.hblkhd);
  for (Gen* g : all) delete g;
}
