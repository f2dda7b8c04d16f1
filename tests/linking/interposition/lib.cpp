int level = 1;
extern const int limit = 2;
int small() { return 3; }
void fill(int *) {}
[[gnu::visibility("hidden")]] int own() { return 4; }

// These always mean this file's `small`.
static int local_name() __attribute__((alias("_Z5smallv")));
[[gnu::visibility("hidden")]] int hidden_name() __attribute__((alias("_Z5smallv")));
int by_aliases() { return local_name() * 10 + hidden_name(); }

struct Widget {
  int size;
  Widget();
  virtual ~Widget();
};
Widget::Widget() : size(5) {}
Widget::~Widget() {}

int api() {
  const int *address = &limit;
  int written = 0;
  fill(&written);
  return level * 100000 + *address * 10000 + small() * 1000 + own() * 100 + Widget().size * 10 + written;
}
