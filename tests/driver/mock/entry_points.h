#pragma once

// How the mocks define the vendors' functions.

#include <vector>

#include "machine.h"

namespace frit::testing::mock {

using Kind = Device::Kind;

inline constexpr int invalid_value = 1;
inline constexpr int invalid_context = 201;

inline void require(bool holds, int code = invalid_value) {
  if (!holds) {
    throw MockMachine::Status{code};
  }
}

inline bool is_cuda(const MockMachine& machine) {
  return &machine == &MockMachine::of(Kind::cuda);
}

/// Whether all of the range is in one allocation on the device.
inline bool is_on_device(const MockMachine& machine, const void* first, std::size_t bytes) {
  auto after = machine.allocations.upper_bound(const_cast<void*>(first));
  if (after == machine.allocations.begin()) {
    return false;
  }
  const auto& [start, size] = *--after;
  return static_cast<const std::byte*>(first) + bytes <= static_cast<std::byte*>(start) + size;
}

/// This thread's stack of CUDA contexts. The only context is the machine's address.
inline std::vector<void*>& contexts() {
  thread_local std::vector<void*> stack;
  return stack;
}

template <class... Parameters>
int anywhere(Kind kind, const char* name, void (*body)(MockMachine&, Parameters...),
             auto... arguments) {
  MockMachine& machine = MockMachine::of(kind);
  return machine.enter(name, [&] { body(machine, arguments...); });
}

int in_context(Kind kind, const char* name, auto body, auto... arguments) {
  const bool is_current = kind == Kind::hip || !contexts().empty();
  return is_current ? anywhere(kind, name, body, arguments...) : invalid_context;
}

}  // namespace frit::testing::mock

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ENTRY(kind, how, name, body, parameters, ...)               \
  extern "C" int name parameters {                                  \
    return how(Kind::kind, #name, body __VA_OPT__(, ) __VA_ARGS__); \
  }
#define BOTH(how, cuda_name, hip_name, ...) \
  ENTRY(cuda, how, cuda_name, __VA_ARGS__) ENTRY(hip, how, hip_name, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
