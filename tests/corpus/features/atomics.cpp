// Atomic operations of each width and kind, contended by two threads.
// check-stops: not-modelled `std::thread::_M_start_thread`
#include <atomic>
#include <cstdio>
#include <thread>

struct Pair {
  short low, high;
};

std::atomic<unsigned char> bytes;
std::atomic<short> shorts;
std::atomic<long> longs;
std::atomic<double> doubles;
std::atomic<Pair> pairs;
int cells[40001];
std::atomic<int*> cursor{cells};
std::atomic_flag lock;
float floats;
int highest, lowest, guarded;
unsigned toggled;

void work(int sign) {
  for (int n = 0; n < 20000; ++n) {
    bytes.fetch_add(3, std::memory_order_relaxed);
    shorts.fetch_sub(1, std::memory_order_acq_rel);
    for (long seen = longs.load(std::memory_order_acquire); !longs.compare_exchange_weak(seen, seen + n);) {}
    doubles.fetch_add(0.5);
    __atomic_fetch_sub(&floats, 2.0f, __ATOMIC_SEQ_CST);
    for (Pair seen = pairs; !pairs.compare_exchange_strong(seen, {short(seen.low + 1), short(seen.high - 1)});) {}
    *cursor++ = 1;
    __atomic_fetch_max(&highest, sign * n, __ATOMIC_RELAXED);
    __atomic_fetch_min(&lowest, sign * n, __ATOMIC_RELAXED);
    __atomic_fetch_xor(&toggled, n * 2654435761u * (sign + 2), __ATOMIC_RELEASE);
    while (lock.test_and_set(std::memory_order_relaxed)) std::this_thread::yield();
    std::atomic_thread_fence(std::memory_order_acquire);
    ++guarded;
    lock.clear(std::memory_order_release);
  }
}

int main() {
  std::thread other(work, -1);
  work(1);
  other.join();
  std::printf("%d %d %ld %g %g\n", bytes.load(), shorts.load(), longs.load(), doubles.exchange(1), floats);
  std::printf("%d %d %td %d %d %x %d\n", pairs.load().low, pairs.load().high, cursor.exchange(nullptr) - cells, highest,
              lowest, toggled, guarded);
  std::printf("%x\n", __atomic_nand_fetch(&toggled, 0xff00ff, __ATOMIC_SEQ_CST));
}
