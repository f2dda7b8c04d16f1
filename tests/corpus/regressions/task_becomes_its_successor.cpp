// A task that is its own awaiter awaits itself. It destroys itself at its final suspend, or before it hands over to a successor,
// which a free list then puts at the same address.
#include <coroutine>
#include <cstdio>

alignas(16) static char arena[1 << 16];
static char* top = arena;
static void* spare;
static unsigned long digest;

struct Task {
  struct promise_type {
    std::coroutine_handle<> parent = std::noop_coroutine();

    static void* operator new(std::size_t) {
      void* block = spare;
      if (block) {
        spare = *static_cast<void**>(block);
        return block;
      }
      top += 256;
      return top - 256;
    }

    static void operator delete(void* block) {
      *static_cast<void**>(block) = spare;
      spare = block;
    }

    struct Final : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        auto parent = self.promise().parent;
        self.destroy();
        return parent;
      }
    };

    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    Final final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };

  std::coroutine_handle<promise_type> handle;

  bool await_ready() { return false; }
  void await_resume() {}

  std::coroutine_handle<> await_suspend(std::coroutine_handle<> parent) {
    handle.promise().parent = parent;
    return handle;
  }
};

static Task walk(int n);

struct Become : std::suspend_always {
  int n;

  std::coroutine_handle<> await_suspend(std::coroutine_handle<Task::promise_type> self) {
    const int next = n;
    auto parent = self.promise().parent;
    self.destroy();
    auto successor = walk(next).handle;
    successor.promise().parent = parent;
    return successor;
  }
};

static Task walk(int n) {
  digest = digest * 31 + n;
  if (n <= 0) co_return;
  co_await walk(n - 1);
  if (n % 3 == 0) co_await Become{{}, n - 2};
  co_await walk(n - 2);
  digest ^= n;
}

int main() {
  walk(12).handle.resume();
  std::printf("digest %lu\n", digest);
}
