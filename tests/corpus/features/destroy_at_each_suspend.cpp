// Destroying a coroutine at each of its suspends in turn ends just what is alive there, in order. The suspends
// stand inside expressions, so that temporaries and half-built objects of every width live across them.
// check-stops: not-modelled arithmetic on f80
#include <cstdio>

#include "../include/generator.h"
#include "../include/support.h"

struct Named {
  char name;
  Named(char name) : name(name) { std::printf("%c", name); }
  Named(const Named& other) : Named(other.name + 1) {}
  ~Named() { std::printf("~%c", name); }
  int operator+(int n) const { return name + n; }
};

struct Pair {
  Named first;
  int middle;
  Named last;
};

Generator<int> tour(Named parameter, bool turn, long double extended, __int128 wide) {
  Named outer('e');
  for (int round = 0; round < 2; ++round) {
    Named inner('f');
    co_yield round ? Named('g') + 0 : 0;
    if (round == turn) continue;
    Pair pair{'h', (co_yield 1, 2), 'i'};
    Named row[] = {'j', (co_yield 2, 'k')};
    switch (pair.middle) {
      case 2: co_yield turn && (co_yield 3, Named('l') + 0) ? 4 : 5; [[fallthrough]];
      default: break;
    }
  }
  try {
    Named guarded('m');
    co_yield 6;
    throw Failure{7};
  } catch (Failure failure) {
    wide += failure.code;
  }
  std::printf("[%Lg %d]", extended * 3 + (co_yield 8, 1), static_cast<int>((wide * wide >> 64) + (co_yield 9, 0)));
}

int main() {
  for (int turn = 0; turn < 2; ++turn) {
    for (int steps = 0; steps < 12; ++steps) {
      {
        auto values = tour('a', opaque(turn), opaque(3) / 4.0L, static_cast<__int128>(opaque(5)) << 33);
        for (int step = 0; step < steps; ++step) values.begin();
        clobber_stack();
        std::printf("|");
      }
      std::printf("\n");
    }
  }
}
