#include "machine.h"

#include <frit/error.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace frit::testing {
namespace {

constexpr int illegal_address = 700;
constexpr int unsupported_in_capture = 900;

}  // namespace

MockMachine& MockMachine::of(Device::Kind kind) {
  static auto& cuda = *new MockMachine;
  static auto& hip = *new MockMachine;
  return kind == Device::Kind::cuda ? cuda : hip;
}

int MockMachine::enter(const std::string& name, const std::function<void()>& body) {
  const std::lock_guard lock(mutex_);
  ++calls_[name];
  try {
    if (planted_.second != 0 && name.find(planted_.first) != std::string::npos) {
      // A wait reports the failure of work that has ended.
      if (name.find("Synchronize") != std::string::npos) {
        body();
      }
      throw Status{std::exchange(planted_.second, 0)};
    }
    body();
    return 0;
  } catch (const Status& status) {
    return last_failure = status.code;
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return last_failure = illegal_address;
  }
}

int MockMachine::calls(const std::string& part) const {
  int total = 0;
  for (const auto& [name, count] : calls_) {
    total += name.find(part) != std::string::npos ? count : 0;
  }
  return total;
}

void MockMachine::enqueue(void* handle, Work work) {
  Stream& to = stream(handle);
  to.is_capturing ? to.captured.push_back(std::move(work)) : to.queued.push_back(std::move(work));
}

void MockMachine::run_until(const Event& event) {
  Stream& stream = *event.stream;
  while (stream.done < event.position) {
    const Work work = std::move(stream.queued.front());
    stream.queued.pop_front();
    ++stream.done;
    work();
  }
}

void MockMachine::run_all() {
  if (std::ranges::any_of(streams_, &Stream::is_capturing)) {
    throw Status{unsupported_in_capture};
  }
  for (Stream& each : streams_) {
    run_until(end_of(each));
  }
}

bool MockMachine::is_idle() const {
  return std::ranges::all_of(streams_, [](const Stream& each) { return each.queued.empty(); });
}

}  // namespace frit::testing
