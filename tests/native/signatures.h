// The start of the generated program in suites/native/signatures.rs. It is compiled twice, once as the peer.
#include <cstdarg>
#include <cstdio>

#ifdef PEER
#define OURS(name) peer_##name
#define THEIRS(name) main_##name
#else
#define OURS(name) main_##name
#define THEIRS(name) peer_##name
#endif

using Hash = unsigned long;
using Byte = signed char;
using UByte = unsigned char;
using UShort = unsigned short;
using Wide = __int128;
using Extended = long double;
using Pointer = void*;
using Vector = float __attribute__((vector_size(16)));
using Complex = _Complex long double;

template <class Item, int count>
struct Array {
  Item items[count];
};
template <class First, class Second>
struct Pair {
  First first;
  Second second;
};
struct alignas(32) Aligned32 {
  long item;
};
using Bytes3 = Array<Byte, 3>;
using Ints3 = Array<int, 3>;
using Longs2 = Array<long, 2>;
using Longs3 = Array<long, 3>;
using Halves2 = Array<_Float16, 2>;
using Halves3 = Array<_Float16, 3>;
using Brains4 = Array<__bf16, 4>;
using Floats2 = Array<float, 2>;
using Floats3 = Array<float, 3>;
using Doubles2 = Array<double, 2>;
using Doubles4 = Array<double, 4>;
using LongDouble = Pair<long, double>;
using DoubleInt = Pair<double, int>;
using OneWide = Array<Wide, 1>;
using OneExtended = Array<Extended, 1>;
using Bytes37 = Array<Byte, 37>;
using Longs40 = Array<long, 40>;

namespace {

Hash next(Hash& state) {
  state = state * 6364136223846793005 + 1442695040888963407;
  return state ^ state >> 29;
}

// Either fills each scalar from the hash, or mixes each into it.
template <bool fills, class Scalar>
void visit(Hash& hash, Scalar& value) {
  if (fills) value = (Scalar)(long(next(hash)) >> 2);
  if (!fills) hash = next(hash) + Hash(long(value));
}
template <bool fills>
void visit(Hash& hash, bool& value) {
  if (fills) value = next(hash) & 1;
  if (!fills) hash = next(hash) + value;
}
template <bool fills, class Item, int count>
void visit(Hash& hash, Array<Item, count>& value);
template <bool fills, class Whole, class Item, int count>
void visit_as(Hash& hash, Whole& value) {
  auto parts = __builtin_bit_cast(Array<Item, count>, value);
  visit<fills>(hash, parts);
  value = __builtin_bit_cast(Whole, parts);
}
template <bool fills>
void visit(Hash& hash, _Float16& value) { visit_as<fills, _Float16, short, 1>(hash, value); }
template <bool fills>
void visit(Hash& hash, __bf16& value) { visit_as<fills, __bf16, short, 1>(hash, value); }
template <bool fills>
void visit(Hash& hash, Wide& value) { visit_as<fills, Wide, long, 2>(hash, value); }
template <bool fills>
void visit(Hash& hash, Vector& value) { visit_as<fills, Vector, float, 4>(hash, value); }
template <bool fills>
void visit(Hash& hash, Complex& value) { visit_as<fills, Complex, Extended, 2>(hash, value); }
template <bool fills>
void visit(Hash& hash, Aligned32& value) { visit<fills>(hash, value.item); }
template <bool fills, class First, class Second>
void visit(Hash& hash, Pair<First, Second>& value) {
  visit<fills>(hash, value.first), visit<fills>(hash, value.second);
}
template <bool fills, class Item, int count>
void visit(Hash& hash, Array<Item, count>& value) {
  for (Item& item : value.items) visit<fills>(hash, item);
}

template <class Value>
[[gnu::noinline]] void mix(Hash& hash, const Value& value) {
  Value copy = value;
  visit<false>(hash, copy);
}

template <class Value>
[[gnu::noinline]] Value make(Hash seed) {
  Value value{};
  visit<true>(seed, value);
  return value;
}

// A new argument, which joins the hash that the callee is expected to reach.
template <class Value>
[[gnu::noinline]] Value argument(Hash& expected) {
  const Value value = make<Value>(expected);
  mix(expected, value);
  return value;
}

template <class Value>
[[gnu::noinline]] bool check(int function, const Value& result, Hash seed) {
  Hash got = 0, expected = 0;
  mix(got, result), mix(expected, make<Value>(seed));
  if (got != expected) std::printf("f%d is wrong\n", function);
  return got == expected;
}

}  // namespace

int main_call_all();
int peer_call_all();

#ifndef PEER
int main() {
  std::printf("%d calls out\n", main_call_all());
  std::printf("%d calls in\n", peer_call_all());
}
#endif
