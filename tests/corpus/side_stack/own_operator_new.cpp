// A promise with its own operator new keeps it: a side stack would call the global one, which the source never does.
#define OWN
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
static bool realtime;
void* operator new(std::size_t n) { if (realtime) { std::puts("heap used in real-time section"); std::exit(1);} return std::malloc(n); }
void operator delete(void* p) noexcept { std::free(p); }
void operator delete(void* p, std::size_t) noexcept { std::free(p); }
int main(int c, char**) { int* volatile p = new int; realtime = true; std::printf("%d\n", sum(c + 9)); realtime = false; delete p; }
