#pragma once

// Runs functions on the emulated devices, and compares them with eager on the CPU.

#include <string>
#include <string_view>

#include "gpu_code/workloads.h"
#include "support/emulated_gpu.h"
#include "support/tensors.h"

namespace frit::testing {

using In = const Tensors&;

inline Device narrow_warps() {
  return gpu_for_tests(Device::Kind::cuda);
}

inline Device wide_warps() {
  return gpu_for_tests(Device::Kind::hip);
}

inline Tensors moved(Tensors tensors, Device device) {
  for (Tensor& tensor : tensors) {
    tensor = tensor.to(device);
  }
  return tensors;
}

/// Returns the source.
inline std::string check_on(Device device, bool dynamic, const TensorFunction& function,
                            In arguments) {
  INFO(to_string(device), ", dynamic: ", dynamic);
  const auto compiled = compile([&](In x) { return function(x); }, {.dynamic = dynamic});
  check_report(compare(compiled, moved(arguments, device)));
  return compiled.dump(name_of(device.kind()));
}

/// Static sizes at one warp width and symbolic ones at the other. Returns the static source.
inline std::string check(const TensorFunction& function, In arguments,
                         bool static_warp_is_32 = true) {
  check_on(static_warp_is_32 ? wide_warps() : narrow_warps(), true, function, arguments);
  const std::string source =
      check_on(static_warp_is_32 ? narrow_warps() : wide_warps(), false, function, arguments);
  return source.substr(source.find("__global__"));
}

inline bool has(const std::string& source, std::string_view text) {
  return source.find(text) != std::string::npos;
}

inline std::size_t kernels_in(const std::string& source) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = source.find("__global__", at)) != std::string::npos; ++at) {
    ++count;
  }
  return count;
}

/// Sums of these are exact in any order, and they tie often.
inline Tensor small_integers(const Sizes& sizes, DType dtype = DType::f32) {
  return to(randint(dtype == DType::u8 ? 0 : -3, 4, sizes), dtype);
}

}  // namespace frit::testing
