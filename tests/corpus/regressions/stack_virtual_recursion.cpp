// Recursion through a virtual call, 1,000 levels deep, with a 16 KiB frame at each. It fits the stack unless
// those frames are put there.
// check-stops: out-of-fuel the run is long
#include <coroutine>
#include <cstdio>
#include <utility>

struct Gen {
  struct promise_type {
    int value = 0;
    promise_type() noexcept {}
    Gen get_return_object() { return Gen{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int v) noexcept {
      value = v;
      return {};
    }
    void return_void() noexcept {}
    void unhandled_exception() noexcept {}
  };
  using H = std::coroutine_handle<promise_type>;
  H h;
  explicit Gen(H h) noexcept : h(h) {}
  Gen(Gen&& o) noexcept : h(std::exchange(o.h, {})) {}
  ~Gen() {
    if (h) h.destroy();
  }
  int next() {
    h.resume();
    return h.promise().value;
  }
};

[[gnu::noinline]] Gen chunks(int seed) {
  char buffer[16384];
  for (int i = 0; i < 16384; i++) buffer[i] = seed + i;
  for (int i = 0;; i++) co_yield buffer[(i * 977 + seed) % 16384];
}

struct Node {
  virtual long sum() const = 0;
  virtual ~Node() {}
};

struct Leaf : Node {
  long sum() const override { return 0; }
};

struct Link : Node {
  Node* next;
  int seed;
  Link(Node* n, int s) : next(n), seed(s) {}
  long sum() const override {
    Gen g = chunks(seed);
    long a = g.next();
    return a + next->sum() + g.next();
  }
};

int main() {
  Node* n = new Leaf;
  for (int i = 0; i < 1000; i++) n = new Link(n, i);
  printf("%ld\n", n->sum());
}
