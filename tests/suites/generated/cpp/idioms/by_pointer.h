// A self-freeing coroutine to call through a pointer. With `Ready` it never suspends, and otherwise only sometimes.

template <class Wait> Spawned at_once(unsigned number) {
  Trace trace{number};
  expose(&trace);
  if (number % 2) print(co_await Wait{});
}
