#include <cstdio>

int level = 9;
extern const int limit = 8;
int small() { return 7; }
void fill(int *out) { *out = 1; }
int own() { return 0; }

struct Widget {
  int size;
  Widget();
  virtual ~Widget();
};
Widget::Widget() : size(6) {}

int api();
int by_aliases();
int main() { std::printf("%d %d\n", api(), by_aliases()); }
