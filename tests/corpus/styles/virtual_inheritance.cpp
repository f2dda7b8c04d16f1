// A diamond of classes whose virtual functions are coroutines, with casts, thunks and typed catches.
// check-stops: not-modelled `__dynamic_cast`
#include <cstdio>
#include <memory>
#include <typeinfo>

#include "../include/generator.h"
#include "../include/task.h"

struct Device {
  explicit Device(int id) : id(id) { std::printf("device %d is a %s\n", id, kind()); }
  virtual ~Device() { std::printf("device %d goes\n", id); }
  virtual const char* kind() const { return "device"; }
  virtual Device* self() { return this; }
  int id;
};

struct Source : virtual Device {
  Source() : Device(-1) { std::printf("now a %s\n", kind()); }
  const char* kind() const override { return "source"; }
  virtual Generator<int> read(int count) = 0;
  long produced = 0;
};

struct Sink : virtual Device {
  Sink() : Device(-2) { std::printf("now a %s\n", kind()); }
  const char* kind() const override { return "sink"; }
  virtual Task<long> write(int value) = 0;
  long consumed = 0;
};

struct Fault {
  virtual ~Fault() = default;
  int severity = 3;
};
struct Overflow : virtual Fault {};
struct Retryable : virtual Fault {
  int delay = 40;
};
struct Full : Overflow, Retryable {};

struct Loopback final : Source, Sink {
  explicit Loopback(int id) : Device(id) {}
  const char* kind() const override { return "loopback"; }
  Loopback* self() override { return this; }

  Generator<int> read(int count) override {
    while (count--) co_yield id * static_cast<int>(++produced);
  }

  Task<long> write(int value) override {
    if (consumed > 30) throw Full{};
    co_return consumed += value;
  }
};

Task<long> pump(Device& device) {
  auto& source = dynamic_cast<Source&>(device);
  Sink* sink = dynamic_cast<Sink*>(&source);
  Task<long> (Sink::*write)(int) = &Sink::write;
  long last = 0;
  try {
    for (int value : source.read(10)) last = co_await (sink->*write)(value);
  } catch (const Retryable& fault) {
    std::printf("%s: retry in %d, severity %d\n", typeid(fault).name(), fault.delay, fault.severity);
  }
  co_return last;
}

int main() {
  std::unique_ptr<Device> loopback = std::make_unique<Loopback>(7);
  std::printf("%s took %ld\n", loopback->self()->kind(), sync_wait(pump(*loopback)));
  Device plain(8);
  try {
    sync_wait(pump(plain));
  } catch (const std::bad_cast& error) {
    std::printf("%s\n", error.what());
  }
}
