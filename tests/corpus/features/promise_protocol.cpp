// The less used parts of the promise protocol: converted return objects, allocators, and over-aligned promises.
#include <coroutine>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "../include/support.h"

// Its return object is converted only when the first call returns, which may be after the frame is freed.
struct Answer {
  long value, origin;

  struct Pending {
    long value = -1;
    explicit Pending(long*& target) { target = &value; }
    Pending(const Pending&) = delete;
    operator Answer() const { return {value, 77}; }
  };

  struct promise_type {
    long* target;
    Pending get_return_object() { return Pending(target); }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_value(long value) { *target = value; }
    void unhandled_exception() {}

    auto await_transform(std::optional<long> value) {
      struct Awaiter {
        std::optional<long> value;
        bool await_ready() const { return value.has_value(); }
        void await_suspend(std::coroutine_handle<> self) const { self.destroy(); }
        long await_resume() const { return *value; }
      };
      return Awaiter{value};
    }
  };
};

Answer add(std::optional<long> a, std::optional<long> b) {
  Tracked local;
  co_return co_await a + co_await b;
}

struct Arena {
  alignas(64) char bytes[2048];
  bool is_full;
};

// The frames are parked in a global, so that the arena has to supply them.
struct Placed {
  struct alignas(64) promise_type {
    int seed;
    promise_type(Arena&, int seed) : seed(seed) {}

    static void* operator new(std::size_t size, Arena& arena, int) noexcept {
      return size > sizeof arena.bytes || arena.is_full ? nullptr : (arena.is_full = true, arena.bytes);
    }

    static void operator delete(void* frame) { reinterpret_cast<Arena*>(frame)->is_full = false; }
    static Placed get_return_object_on_allocation_failure() { return {}; }
    Placed get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_value(int value) { seed += value; }
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> handle;
};

Placed triple(Arena&, int seed) { co_return 2 * seed; }

Arena arena;
Placed first, second;

[[gnu::noinline]] void park(Placed& place, int seed) { place = triple(arena, seed); }

int main() {
  for (std::optional<long> b : {std::optional<long>(2), std::optional<long>()}) {
    const Answer answer = add(opaque(40), b);
    std::printf("%ld %ld\n", answer.value, answer.origin);
  }
  Tracked::print();

  park(first, 5);
  park(second, 6);
  first.handle.resume();
  auto& promise = first.handle.promise();
  std::printf("%d %ld %d\n", promise.seed, reinterpret_cast<long>(&promise) % 64, !second.handle);
  first.handle.destroy();
  std::printf("%d\n", arena.is_full);
  std::noop_coroutine().resume();
}
