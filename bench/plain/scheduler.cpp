// What tests/corpus/bench/scheduler.cpp computes, with no coroutines.
#include "../../tests/corpus/include/support.h"

#include <vector>

struct Agent {
  unsigned state;
  int steps;
};

int main(int argc, char** argv) {
  std::vector<Agent> agents(size_argument(argc, argv, 100'000));
  for (unsigned id = 0; id < agents.size(); ++id) agents[id] = {id, static_cast<int>(296 + id % 9)};
  unsigned long digest = 0;
  while (!agents.empty()) {
    auto kept = agents.begin();
    for (Agent agent : agents) {
      agent.state = agent.state * 1664525u + 1013904223u;
      if (--agent.steps > 0) {
        *kept++ = agent;
      } else {
        digest = digest * 31 + agent.state;
      }
    }
    agents.erase(kept, agents.end());
  }
  std::printf("digest %lu\n", digest);
}
