// An object that a coroutine borrows is freed on one path only, after the task in it has been given away.
#include <coroutine>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>

struct Task {
  struct promise_type {
    Task get_return_object() { return Task{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { throw; }
  };
  std::coroutine_handle<> handle;
  explicit Task(std::coroutine_handle<> handle) : handle(handle) {}
  Task(Task&& other) noexcept : handle(std::exchange(other.handle, {})) {}
  ~Task() { if (handle) handle.destroy(); }
};

static std::coroutine_handle<> kept;
volatile bool detaches = true;

static Task say(long number) {
  std::printf("%ld\n", number);
  co_return;
}

static Task frees_box(std::unique_ptr<Task>& box) {
  if (detaches) kept = std::exchange(box->handle, {}), box.reset();
  co_return;
}
[[gnu::noinline]] static void by_the_borrower() {
  auto box = std::make_unique<Task>(say(1));
  Task borrower = frees_box(box);
  borrower.handle.resume();
}

struct Request { std::coroutine_handle<> which; bool detach; };
static Task obeys(Task& lent, Request& request) {
  Task own = std::move(lent);
  if (request.detach) kept = std::exchange(own.handle, {});
  co_return;
}
[[gnu::noinline]] static void by_the_lender() {
  Task task = say(2);
  std::unique_ptr<Request> request(new Request{task.handle, false});
  Task borrower = obeys(task, *request);
  if (detaches) request->detach = true, borrower.handle.resume(), request.reset();
}

[[gnu::noinline]] static void finish() {
  volatile char junk[512];
  for (auto& byte : junk) byte = 0x55;
  kept.resume();
  kept.destroy();
}

int main() {
  by_the_borrower();
  finish();
  by_the_lender();
  finish();
}
