#include <cstdio>

int level = 500;
thread_local int depth = 7000;
int helper(int) { return -1; }
int shared_helper(int) { return -2; }
int api(int);

int main() { std::printf("%d\n", api(10)); }
