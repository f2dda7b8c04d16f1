// What generated programs may use. It includes no header, since parsing one would cost more than the whole test.
// The program's own settings, the macros in capitals, come before it.

namespace std {
template <class T> constexpr T&& move(T& value) noexcept { return static_cast<T&&>(value); }
template <class Result, class...> struct coroutine_traits { using promise_type = typename Result::promise_type; };
template <class Promise = void> struct coroutine_handle;
template <> struct coroutine_handle<void> {
  void* frame;
  static coroutine_handle from_address(void* frame) noexcept { return {frame}; }
  void* address() const noexcept { return frame; }
};
template <class Promise> struct coroutine_handle : coroutine_handle<> {
  static coroutine_handle from_address(void* frame) noexcept { return {{frame}}; }
};
}  // namespace std
using Handle = std::coroutine_handle<>;
#define RESUME __builtin_coro_resume
#define DESTROY __builtin_coro_destroy
#define IS_DONE __builtin_coro_done
#define PROMISE_OF(frame) (*static_cast<promise_type*>(__builtin_coro_promise(frame, alignof(promise_type), false)))
#define FRAME_OF(promise) __builtin_coro_promise(promise, alignof(promise_type), true)

extern "C" {
// The C library, as glibc declares it.
struct FILE;
extern FILE* stdout;
int fflush(FILE*), fclose(FILE*), fputs(const char*, FILE*), fputc(int, FILE*), putc(int, FILE*), fgetc(FILE*);
int fprintf(FILE*, const char*, ...), printf(const char*, ...), puts(const char*), putchar(int);
int fseek(FILE*, long, int);
unsigned long fwrite(const void*, unsigned long, unsigned long, FILE*), fread(void*, unsigned long, unsigned long, FILE*);
void qsort(void*, unsigned long, unsigned long, int (*)(const void*, const void*));
void* bsearch(const void*, const void*, unsigned long, unsigned long, int (*)(const void*, const void*));
[[noreturn]] void pthread_exit(void*);

// host.cpp says what these do.
void print(unsigned) noexcept;
unsigned roll() noexcept;
void scribble() noexcept;
void unknown(void*) noexcept;
void call_back(void (*)(void*), void*);
void run_on_thread(void (*)(void*), void*) noexcept;
[[noreturn]] void end_thread() noexcept;
FILE* cancel_at_next_write() noexcept;
FILE* open_stream(void (*)(), bool is_buffered) noexcept;
void enqueue(void*) noexcept;
void* dequeue() noexcept;
void withdraw(void*) noexcept;
void* allocate(unsigned long);
void release(void*) noexcept;
extern __thread unsigned per_thread;
}

// Exceptions.

struct Failure { unsigned code; };
struct Busy : Failure {};
struct Gone : Failure {};
struct Stale : Busy {};
#if __cpp_exceptions
template <class Error> HELPER void fail_if(bool fails, unsigned code) { if (fails) throw Error{code}; }
#endif

template <unsigned (*function)(unsigned)> void guarded(void* number) {
#if __cpp_exceptions
  try { print(function((unsigned long)number)); }
  catch (Failure& failure) { print(failure.code); }
  catch (unsigned code) { print(code); }
#else
  print(function((unsigned long)number));
#endif
}

struct Trace {
  unsigned number;
  ~Trace() { print(number); }
};

// Where suspended coroutines wait. One that is overwritten is never resumed.

inline void *mailbox, *ring[4], *pending;
inline unsigned ring_end;
HELPER inline void put_in_ring(void* frame) noexcept { ring[ring_end++ % 4] = frame; }
inline void wake(void*& place) {
  if (void* frame = place) { place = nullptr; RESUME(frame); }
}
inline void stop_waiting(void* frame) noexcept {
  if (mailbox == frame) mailbox = nullptr;
  if constexpr (HAS_RING) for (void*& place : ring) if (place == frame) place = nullptr;
  if constexpr (HAS_QUEUE) withdraw(frame);
}
inline void wake_ring() { for (void*& place : ring) wake(place); }
inline void wake_queue() { if (void* frame = dequeue()) RESUME(frame); }
inline void wake_pending() { wake(pending); }
inline int compare_and_wake(const void*, const void*) { wake(pending); return 0; }
inline void resume_frame(void* frame) { RESUME(frame); }

// Promises.

// Passes for a coroutine's frame.
struct Header { void (*resume)(void*), (*destroy)(void*); };

template <bool suspends> struct Pause {
  bool await_ready() noexcept { return !suspends; }
  void await_suspend(Handle) noexcept {}
  void await_resume() noexcept {}
};

// A promise that is read after every scope has ended, unless it was destroyed. So a leak shows.
inline struct Promise* watched;

struct Promise {
#if HAS_WATCH
  ~Promise() { if (watched == this) watched = nullptr; }
#endif
#if HEADER_IS_FIRST
  Header header;
  unsigned value = 0, count = 0;
#else
  unsigned value = 0, count = 0;
  Header header;
#endif
  bool has_failed = false;
  static Promise* around(void* header) { return (Promise*)((char*)header - __builtin_offsetof(Promise, header)); }
  void unhandled_exception() noexcept { has_failed = true; print(13); }
  unsigned result() {
#if __cpp_exceptions && FAILURE_IS_THROWN
    if (has_failed) throw Gone{value};
#endif
    return value;
  }
#if HAS_ALLOCATOR
  static void* operator new(unsigned long size) { return allocate(size); }
  static void operator delete(void* frame) { release(frame); }
#endif
};

// Holds a coroutine beyond every scope.
template <class Owner> Owner& kept() {
  static void* frame;
  return reinterpret_cast<Owner&>(frame);
}
template <class Owner> HELPER void keep(Owner& owner) { if (!kept<Owner>().frame) kept<Owner>().swap(owner); }

// Suspends only to yield. A shared one counts its owners in its promise.
template <bool is_lazy, bool is_shared> struct Generator {
  struct promise_type : Promise {
    promise_type() noexcept { if constexpr (HAS_HEADER) header = {on_header, on_header}; }
    Generator get_return_object() noexcept { return Generator(FRAME_OF(this)); }
    Pause<is_lazy> initial_suspend() noexcept { return {}; }
    Pause<true> final_suspend() noexcept { return {}; }
    Pause<true> yield_value(unsigned number) noexcept { value = number; return {}; }
    void return_void() noexcept {}
  };
  static void on_header(void* header) {
    ++Promise::around(header)->value;
    if constexpr (is_shared) { Generator another(FRAME_OF(Promise::around(header))); keep(another); }
  }

  void* frame = nullptr;
  Generator() = default;
  explicit Generator(void* frame) noexcept : frame(frame) { if constexpr (is_shared) if (frame) COUNT(PROMISE_OF(frame).count, 1); }
  Generator(const Generator& other) noexcept requires is_shared : Generator(other.frame) {}
  Generator(Generator&& other) noexcept : frame(other.frame) { other.frame = nullptr; }
  void operator=(Generator other) noexcept { swap(other); }
  MEMBER ~Generator() { if (frame && (!is_shared || COUNT(PROMISE_OF(frame).count, -1) == 0)) DESTROY(frame); }
  void swap(Generator& other) noexcept { void* own = frame; frame = other.frame; other.frame = own; }
  bool is_live() { return frame && !IS_DONE(frame); }
  MEMBER unsigned step() {
    if (!is_live()) return 0;
    RESUME(frame);
    return PROMISE_OF(frame).result();
  }
  Header* header() { return &PROMISE_OF(frame).header; }
};
using Unique = Generator<UNIQUE_IS_LAZY, false>;
using Shared = Generator<SHARED_IS_LAZY, true>;

// May wait anywhere. At its end it transfers to the coroutine that awaits it.
struct TASK_ATTRIBUTE Task {
  struct promise_type : Promise {
    void* continuation = __builtin_coro_noop();
    bool has_started = !TASK_IS_LAZY;
    struct Final : Pause<true> {
      Handle await_suspend(Handle self) noexcept { return {PROMISE_OF(self.frame).continuation}; }
    };
    promise_type() noexcept {}
    ~promise_type() { stop_waiting(FRAME_OF(this)); }
    Task get_return_object() noexcept { return Task(FRAME_OF(this)); }
    Pause<TASK_IS_LAZY> initial_suspend() noexcept { return {}; }
    Final final_suspend() noexcept { return {}; }
    void return_value(unsigned number) noexcept { value = number; }
  };

  void* frame = nullptr;
  Task() = default;
  explicit Task(void* frame) noexcept : frame(frame) {}
  Task(Task&& other) noexcept : frame(other.frame) { other.frame = nullptr; }
  void operator=(Task other) noexcept { swap(other); }
  MEMBER ~Task() { if (frame) DESTROY(frame); }
  void swap(Task& other) noexcept { void* own = frame; frame = other.frame; other.frame = own; }
  void* start() noexcept {
    if (PROMISE_OF(frame).has_started) return __builtin_coro_noop();
    PROMISE_OF(frame).has_started = true;
    return frame;
  }
  MEMBER unsigned step() {
    if (frame) RESUME(start());
    return await_resume();
  }
  bool await_ready() noexcept { return !frame || IS_DONE(frame); }
  Handle await_suspend(Handle parent) noexcept { PROMISE_OF(frame).continuation = parent.frame; return {start()}; }
  unsigned await_resume() { return frame ? PROMISE_OF(frame).result() : 0; }
};

// Has no owner, and frees itself at its end. Its header leaves it in the mailbox.
template <bool is_lazy> struct Detached {
  struct promise_type : Promise {
    promise_type() noexcept { if constexpr (is_lazy) header = {on_header, on_header}; }
    Detached get_return_object() noexcept { return {FRAME_OF(this)}; }
    Pause<is_lazy> initial_suspend() noexcept { return {}; }
    Pause<false> final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
  };
  static void on_header(void* header) { mailbox = FRAME_OF(Promise::around(header)); }
  void* frame;
  ~Detached() {}
  Header* header() { return &PROMISE_OF(frame).header; }
};
using Job = Detached<true>;
using Spawned = Detached<false>;

// What owners are kept in.

template <class Owner> struct Box {
  Owner* item;
  ~Box() { delete item; }
};
template <class Owner> struct List {
  Owner item;
  List* next;
  ~List() { delete next; }
  unsigned step() { return item.step() + (next ? next->step() : 0); }
};
template <class Owner> struct Holder {
  virtual Owner& get() = 0;
  virtual ~Holder() {}
};
template <class Owner> struct Holding : Holder<Owner> {
  Owner item;
  Holding(Owner item) : item(std::move(item)) {}
  Owner& get() override { return item; }
};

// Calls that the compiler has to see through, or give up on.

template <class Result> struct Callable { virtual Result call() = 0; };
template <class Result> [[gnu::noinline]] Result dispatch(Callable<Result>&& callable) { return callable.call(); }
template <class Closure> struct Virtual : Callable<decltype((*(Closure*)0)())> {
  Closure closure;
  Virtual(Closure closure) : closure(closure) {}
  decltype((*(Closure*)0)()) call() override { return closure(); }
};
template <class Pointer> Pointer hidden(Pointer pointer) { Pointer volatile copy = pointer; return copy; }
template <class Owner> void step_owner(void* owner) { print(static_cast<Owner*>(owner)->step()); }
inline unsigned recursions_left = 4;

// Ways to end a thread.

[[noreturn]] HELPER inline void quit() { pthread_exit(nullptr); }
HELPER inline void quit_if(bool quits) { if (quits) pthread_exit(nullptr); }
