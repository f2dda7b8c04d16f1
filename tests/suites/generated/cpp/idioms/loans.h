// What lenders and borrowers do with an owner.

template <class Owner> void watch(Owner& owner) {
  using promise_type = typename Owner::promise_type;
  if (owner.frame) watched = &PROMISE_OF(owner.frame);
}
template <class Owner> void keep_owner(void* owner) { keep(*static_cast<Owner*>(owner)); }
template <class Owner> void* give_up(Owner& owner) {
  void* frame = owner.frame;
  return owner.frame = nullptr, frame;
}
template <class Owner> Owner adopt(void* frame) {
  Owner owner;
  return owner.frame = frame, std::move(owner);
}

// Coroutines that are made only to be lent, so that their verdicts can be counted.

template <class Wait> HELPER Task lent_task(unsigned number) {
  Trace trace{number};
  expose(&trace);
  co_return number + co_await Wait{};
}
template <class Owner> HELPER Owner lent_generator(unsigned number) {
  Trace trace{number};
  expose(&trace);
  for (;;) co_yield ++trace.number;
}
