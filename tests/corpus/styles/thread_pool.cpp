// Tasks that hop onto a pool of threads, share an asynchronous mutex and report to a latch.
// not-with: -stdlib=libc++ Debian 12 has libc++ 22's headers but 19's shared library, which lacks what this uses
// check-stops: not-modelled `std::condition_variable::condition_variable`
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <latch>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include "../include/task.h"

std::atomic<int> workers_gone{0};

struct WorkerState {
  long jobs = 0;
  ~WorkerState() { ++workers_gone; }
};
thread_local WorkerState worker;

class Pool {
 public:
  explicit Pool(int size) {
    while (size--) threads_.emplace_back([this] { work(); });
  }

  ~Pool() {
    for (std::size_t n = 0; n < threads_.size(); ++n) post(nullptr);
    for (auto& thread : threads_) thread.join();
  }

  void post(std::coroutine_handle<> job) {
    std::lock_guard lock(mutex_);
    jobs_.push_back(job);
    ready_.notify_one();
  }

  auto schedule() {
    struct Awaiter : std::suspend_always {
      Pool* pool;
      void await_suspend(std::coroutine_handle<> job) const { pool->post(job); }
    };
    return Awaiter{{}, this};
  }

 private:
  void work() {
    for (;; ++worker.jobs) {
      std::unique_lock lock(mutex_);
      ready_.wait(lock, [this] { return !jobs_.empty(); });
      auto job = jobs_.front();
      jobs_.pop_front();
      lock.unlock();
      if (!job) break;
      job.resume();
    }
    ++worker.jobs;
  }

  std::mutex mutex_;
  std::condition_variable ready_;
  std::deque<std::coroutine_handle<>> jobs_;
  std::vector<std::thread> threads_;
};

class AsyncMutex {
 public:
  bool await_ready() const noexcept { return false; }
  void await_resume() const noexcept {}

  bool await_suspend(std::coroutine_handle<> waiter) {
    std::lock_guard lock(mutex_);
    if (!std::exchange(held_, true)) return false;
    waiters_.push_back(waiter);
    return true;
  }

  void unlock(Pool& pool) {
    std::lock_guard lock(mutex_);
    held_ = !waiters_.empty();
    if (!held_) return;
    pool.post(waiters_.back());
    waiters_.pop_back();
  }

 private:
  std::mutex mutex_;
  bool held_ = false;
  std::vector<std::coroutine_handle<>> waiters_;
};

struct Spawned {
  struct promise_type {
    Spawned get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Task<long> collatz_steps(Pool& pool, long n) {
  co_await pool.schedule();
  if (n % 50 == 0) throw std::range_error("round number");
  long steps = 0;
  for (; n != 1; ++steps) {
    n = n % 2 ? 3 * n + 1 : n / 2;
    if (steps % 16 == 0) co_await pool.schedule();
  }
  co_return steps;
}

long total = 0;
std::atomic<int> failures{0};

Spawned job(Pool& pool, AsyncMutex& guard, std::latch& done, long n) {
  try {
    long steps = co_await collatz_steps(pool, n);
    co_await guard;
    total += steps;
    guard.unlock(pool);
  } catch (const std::range_error&) {
    failures.fetch_add(1, std::memory_order_relaxed);
  }
  done.count_down();
}

int main() {
  constexpr int jobs = 400;
  AsyncMutex guard;
  std::latch done(jobs);
  {
    Pool pool(4);
    for (long n = 1; n <= jobs; ++n) job(pool, guard, done, n);
    done.wait();
  }
  std::printf("steps %ld, failures %d, workers gone %d\n", total, failures.load(), workers_gone.load());
}
