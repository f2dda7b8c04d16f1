#include <cstdio>

int elsewhere;
extern int state, partner;
extern "C" int strong();

int main() { std::printf("%d%d%d ", state, partner, strong()); }
