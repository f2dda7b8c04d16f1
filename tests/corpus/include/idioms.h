// Coroutine types in other idioms than generator.h and task.h.
#pragma once

#include <coroutine>
#include <exception>
#include <iterator>
#include <optional>
#include <utility>
#include <variant>

// Keeps its value in an optional, and ends its range with a sentinel. Exceptions go straight to the resumer.
template <typename T>
struct Sequence {
  struct promise_type {
    std::optional<T> value;

    Sequence get_return_object() { return Sequence(*this); }
    static std::suspend_always initial_suspend() { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { throw; }

    std::suspend_always yield_value(T next) {
      value = std::move(next);
      return {};
    }
  };

  struct Iterator {
    Sequence* owner;
    T& operator*() const { return *owner->handle.promise().value; }
    void operator++() { owner->handle.resume(); }
    bool operator==(std::default_sentinel_t) const { return owner->handle.done(); }
  };

  explicit Sequence(promise_type& promise) : handle(decltype(handle)::from_promise(promise)) {}
  Sequence(Sequence&& other) noexcept : handle(other.handle) { other.handle = {}; }

  Sequence& operator=(Sequence&& other) noexcept {
    std::swap(handle, other.handle);
    return *this;
  }

  ~Sequence() {
    if (handle) handle.destroy();
  }

  Iterator begin() {
    handle.resume();
    return {this};
  }

  std::default_sentinel_t end() { return {}; }

  std::optional<T> next() {
    if (!handle.done()) handle.resume();
    return handle.done() ? std::nullopt : handle.promise().value;
  }

  std::coroutine_handle<promise_type> handle;
};

// The part of a promise that keeps a result or an exception in a variant.
template <typename T>
struct VariantResult {
  std::variant<std::monostate, T, std::exception_ptr> result;

  void return_value(T value) { result.template emplace<1>(std::move(value)); }
  void unhandled_exception() { result.template emplace<2>(std::current_exception()); }

  T take() {
    if (auto* error = std::get_if<2>(&result)) std::rethrow_exception(*error);
    return std::get<1>(std::move(result));
  }
};

// A lazy task whose awaiter takes the coroutine over.
template <typename T>
struct Lazy {
  struct promise_type : VariantResult<T> {
    std::coroutine_handle<> waiter;

    Lazy get_return_object() { return Lazy(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }

    auto final_suspend() noexcept {
      struct Final : std::suspend_always {
        std::coroutine_handle<> await_suspend(Handle self) noexcept {
          if (auto waiter = self.promise().waiter) return waiter;
          return std::noop_coroutine();
        }
      };
      return Final{};
    }
  };
  using Handle = std::coroutine_handle<promise_type>;

  explicit Lazy(Handle handle) : handle(handle) {}
  Lazy(Lazy&& other) noexcept : handle(std::exchange(other.handle, {})) {}

  ~Lazy() {
    if (handle) handle.destroy();
  }

  auto operator co_await() && {
    struct Awaiter : std::suspend_always {
      Lazy task;
      T await_resume() { return task.handle.promise().take(); }

      Handle await_suspend(std::coroutine_handle<> waiter) {
        task.handle.promise().waiter = waiter;
        return task.handle;
      }
    };
    return Awaiter{{}, std::move(*this)};
  }

  T get() && {
    handle.resume();
    return handle.promise().take();
  }

  Handle handle;
};

// A task that starts at once. Its awaiter suspends only if it has not finished by then.
template <typename T>
struct Eager {
  struct promise_type : VariantResult<T> {
    std::coroutine_handle<> waiter;

    Eager get_return_object() { return Eager(*this); }
    std::suspend_never initial_suspend() { return {}; }

    auto final_suspend() noexcept {
      struct Final : std::suspend_always {
        void await_suspend(std::coroutine_handle<promise_type> self) noexcept {
          if (auto waiter = self.promise().waiter) waiter.resume();
        }
      };
      return Final{};
    }
  };

  explicit Eager(promise_type& promise) : promise(&promise) {}
  Eager(const Eager&) = delete;
  ~Eager() { handle().destroy(); }

  auto handle() const { return std::coroutine_handle<promise_type>::from_promise(*promise); }
  bool await_ready() const { return false; }
  T await_resume() { return promise->take(); }

  bool await_suspend(std::coroutine_handle<> waiter) {
    promise->waiter = waiter;
    return !handle().done();
  }

  promise_type* promise;
};

// Has no owner, and frees itself at its end.
struct Fiber {
  struct promise_type {
    Fiber get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

// Its waiters form an intrusive list through their frames.
class Signal {
  struct Node : std::suspend_always {
    Signal& signal;
    Node* next;
    std::coroutine_handle<> waiter;

    void await_suspend(std::coroutine_handle<> self) {
      waiter = self;
      next = std::exchange(signal.head_, this);
    }

    int await_resume() const { return signal.value_; }
  };

  Node* head_ = nullptr;
  int value_ = 0;

 public:
  Node operator co_await() { return {{}, *this, nullptr, {}}; }
  bool has_waiters() const { return head_; }

  void raise(int value) {
    value_ = value;
    for (Node* node = std::exchange(head_, nullptr); node;) std::exchange(node, node->next)->waiter.resume();
  }
};
