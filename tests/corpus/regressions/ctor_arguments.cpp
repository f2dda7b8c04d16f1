// glibc calls constructors with argc, argv and envp.
#include <cstdio>
static int seen;

__attribute__((constructor(101))) static void first() { std::printf("%s %d %d\n", "first", 7, 8); }

__attribute__((constructor(102))) static void early(int argc, char** argv, char**) { seen = argc; }

int main(int argc, char**) { std::printf("%d\n", seen == argc); }
