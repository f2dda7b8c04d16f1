int level = 1;
extern const int limit = 2;
int small() { return 3; }
void quiet() {}
[[gnu::visibility("hidden")]] int own() { return 4; }

struct Widget {
  int size;
  Widget();
  virtual ~Widget();
};
Widget::Widget() : size(5) {}
Widget::~Widget() {}

int api() {
  const int *address = &limit;
  try {
    quiet();
  } catch (int thrown) {
    return level * 100000 + *address * 10000 + small() * 1000 + own() * 100 + Widget().size * 10 + thrown;
  }
  return level;
}
