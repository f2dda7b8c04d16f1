// Our coroutine and one of clang's hand control back and forth ten million times, in constant stack. Each side
// also resumes and destroys the other's.
#include <coroutine>
#include <cstdio>

struct Task {
  struct promise_type {
    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<> handle;
};

struct Transfer : std::suspend_always {
  std::coroutine_handle<> to;
  std::coroutine_handle<> await_suspend(std::coroutine_handle<>) { return to; }
};

struct Farewell {
  const char* who;
  ~Farewell() { std::printf("%s ends\n", who); }
};

struct Game {
  std::coroutine_handle<> ours, theirs;
  long transfers = 0;
  char* lowest = nullptr;
  char* highest = nullptr;
  void count();
};

Task their_player(Game& game);
void resume_there(std::coroutine_handle<> handle);
void destroy_there(std::coroutine_handle<> handle);

#ifdef PEER

[[gnu::noinline]] void Game::count() {
  char* here = static_cast<char*>(__builtin_frame_address(0));
  if (!lowest || here < lowest) lowest = here;
  if (here > highest) highest = here;
  transfers++;
}

Task their_player(Game& game) {
  Farewell farewell{"theirs"};
  for (;;) {
    game.count();
    co_await Transfer{{}, game.ours};
  }
}

void resume_there(std::coroutine_handle<> handle) { handle.resume(); }
void destroy_there(std::coroutine_handle<> handle) { handle.destroy(); }

#else

Task our_player(Game& game) {
  Farewell farewell{"ours"};
  while (game.transfers < 10'000'000) {
    game.count();
    co_await Transfer{{}, game.theirs};
  }
  co_await std::suspend_always{};
  std::puts("ours goes on");
  co_await std::suspend_always{};
}

int main() {
  Game game;
  game.ours = our_player(game).handle;
  game.theirs = their_player(game).handle;
  resume_there(game.ours);
  std::printf("%ld transfers, constant stack: %d\n", game.transfers, game.highest - game.lowest < 1024);
  game.theirs.resume();
  destroy_there(game.ours);
  game.theirs.destroy();
}

#endif
