#include <cstdio>

int exported_inline(), twice_the_knob();
extern int knob;
extern "C" int scale(int, int);

int main() {
  knob = 10;
  std::printf("%d %d %d\n", exported_inline(), twice_the_knob(), scale(0, 3));
}
