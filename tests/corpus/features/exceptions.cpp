// Typed catches, cleanups, rethrows, exception_ptr and noexcept, and throws to and from the C++ library.
// check-stops: not-modelled the conversion of a thrown pointer
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <string>

#include "../include/task.h"

struct Noisy {
  const char* name;
  ~Noisy() { std::printf("~%s (%d in flight)\n", name, std::uncaught_exceptions()); }
};

struct Base {
  virtual ~Base() = default;
};
struct Derived : Base {};

[[gnu::noinline]] void fail(int how) {
  Noisy local{"local"};
  static Derived derived;
  switch (how) {
    case 0: throw 42;
    case 1: throw 2.5;
    case 2: throw "text";
    case 3: throw Derived{};
    case 4: throw &derived;
    case 5: std::string("abc").at(7); break;
    case 6: std::stoi("x"); break;
    case 7: throw 'c';
  }
}

Task<int> classify(int how) {
  Noisy frame{"frame"};
  try {
    try {
      fail(how);
    } catch (double) {
      throw;
    } catch (const std::invalid_argument&) {
      std::throw_with_nested(std::runtime_error("outer"));
    }
  } catch (int value) {
    co_return value;
  } catch (double value) {
    co_return value * 2;
  } catch (const char* text) {
    co_return text[0];
  } catch (const Base&) {
    co_return 3;
  } catch (Base*) {
    co_return 4;
  } catch (const std::out_of_range&) {
    co_return 5;
  } catch (const std::exception& outer) {
    try {
      std::rethrow_if_nested(outer);
    } catch (const std::logic_error&) {
      co_return 6;
    }
  }
  co_return -1;
}

struct Member {
  Member(int how) try : first{"member"} { fail(how); } catch (int) { std::puts("constructor's handler"); }
  Noisy first;
};

[[gnu::noinline]] void promised() noexcept { fail(0); }

int main() {
  std::exception_ptr kept;
  for (int how = 0; how <= 8; ++how) {
    try {
      std::printf("%d gives %d\n", how, sync_wait(classify(how)));
    } catch (...) {
      kept = std::current_exception();
    }
  }
  try {
    std::rethrow_exception(kept);
  } catch (char letter) {
    std::printf("kept %c\n", letter);
  }
  try {
    delete new Member(0);
  } catch (int) {
    std::puts("rethrown");
  }

  // The library's own frames lie between the throw and the catch.
  int numbers[] = {2, 1};
  try {
    std::qsort(numbers, 2, sizeof(int), [](const void*, const void*) -> int { throw Derived{}; });
  } catch (Base&) {
    std::puts("through qsort");
  }

  std::set_terminate([] {
    std::puts("terminated");
    std::exit(0);
  });
  try {
    promised();
  } catch (...) {
    std::puts("noexcept was ignored");
  }
  return 1;
}
