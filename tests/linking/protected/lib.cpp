#pragma GCC visibility push(protected)
int level = 1;
thread_local int depth = 100;
[[gnu::noinline]] int helper(int x) { return x + level + depth; }
[[gnu::noinline]] inline int shared_helper(int x) { return helper(x); }
int api(int x) { return shared_helper(x); }
