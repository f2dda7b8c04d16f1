// Runs two tables of functions on the same operands, and reports where they differ.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <vector>

using Wide = unsigned __int128;
#ifdef __x86_64__
using Quad = __float128;
#else
using Quad = long double;
#endif

// The name starts with the operands' type.
struct Case {
  const char* name;
  void (*run)(const Wide* a, const Wide* b, Wide* out);
};
extern "C" const Case reference[];

template <class Float>
static std::vector<Wide> floats() {
  std::vector<Wide> all;
  for (double number : {0.0, 0.5, 1.0, 2.5, 100.75, 200.0, 4e4, 3e9, 1e19, 2e38, 1e300, 1e-40, 5e-324,
                        double(INFINITY), double(NAN)}) {
    for (Float value : {Float(number), -Float(number), Float(number) / 3}) {
      std::memcpy(&all.emplace_back(), &value, sizeof value);
    }
  }
  return all;
}

static std::vector<Wide> operands(const char* name) {
  const auto is = [&](const char* type) { return !std::strncmp(name, type, std::strlen(type)); };
  if (is("i1:")) return {0, 1};
  if (is("float")) return floats<float>();
  if (is("double")) return floats<double>();
  if (is("x86_fp80")) return floats<long double>();
  if (is("fp128")) return floats<Quad>();
  std::vector<Wide> all = {2, 3, 10, Wide(0x0123456789abcdef) << 64 | 0xfedcba9876543210};
  for (int shift : {0, 4, 7, 8, 15, 16, 31, 32, 63, 64, 127}) {
    const Wide power = Wide(1) << shift;
    all.insert(all.end(), {power, power - 1, -power, power + 5});
  }
  return all;
}

static void show(const char* label, Wide bits) {
  std::printf(" %s=%016lx%016lx", label, long(bits >> 64), long(bits));
}

static bool agree(const Case& ours, const Case& theirs) {
  const std::vector<Wide> all = operands(ours.name);
  for (const Wide& a : all) {
    for (const Wide& b : all) {
      Wide got[2] = {}, expected[2] = {};
      ours.run(&a, &b, got);
      theirs.run(&a, &b, expected);
      if (!std::memcmp(got, expected, sizeof got)) continue;
      std::printf("%s\n", ours.name);
      show("a", a), show("b", b), show("got", got[0]), show("and", got[1]);
      show("expected", expected[0]), show("and", expected[1]);
      std::printf("\n");
      return false;
    }
  }
  return true;
}

extern "C" int compare(const Case* ours) {
  int right = 0;
  for (int index = 0; ours[index].name; index++) right += agree(ours[index], reference[index]);
  std::printf("%d operations agree\n", right);
  return 0;
}
