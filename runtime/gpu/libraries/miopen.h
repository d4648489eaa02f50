#pragma once

#include <array>

#include "runtime/gpu/libraries/entry.h"
#include "runtime/gpu/libraries/work.h"

namespace frit::runtime::gpu {

/// MIOpen's convolutions in its immediate mode, which chooses a kernel without timing any.
class MiopenApi final : public VendorLibrary {
 public:
  using Handle = struct MiopenHandle*;
  using Descriptor = struct MiopenDescriptor*;
  using In = const void*;

  /// miopenConvSolution_t
  struct Solution {
    float time;
    std::size_t workspace;
    std::uint64_t id;
    int algorithm;
  };

  static constexpr int type_f16 = 0;
  static constexpr int type_f32 = 1;
  static constexpr int type_bf16 = 5;
  static constexpr int plain_convolution = 0;
  static constexpr int attribute_deterministic = 1;
  static constexpr int algorithm_fft = 2;
  static constexpr int algorithm_winograd = 3;

  MiopenApi() : VendorLibrary(Device::Kind::hip, SharedLibrary("MIOpen", {"libMIOpen.so.1"})) {}

  [[nodiscard]] std::string describe(int status) const override {
    return text_of_status(status_text, status);
  }

  Symbol status_text = need("miopenGetErrorString");
  Entry<Handle*> create = need("miopenCreate");
  Entry<Handle, Stream> set_stream = need("miopenSetStream");
  Entry<Descriptor*> create_tensor = need("miopenCreateTensorDescriptor");
  Entry<Descriptor> destroy_tensor = need("miopenDestroyTensorDescriptor");
  Entry<Descriptor, int, int, const int*, const int*> set_tensor =
      need("miopenSetTensorDescriptor");
  Entry<Descriptor*> create_convolution = need("miopenCreateConvolutionDescriptor");
  Entry<Descriptor> destroy_convolution = need("miopenDestroyConvolutionDescriptor");
  Entry<Descriptor, int, const int*, const int*, const int*, int> set_windows =
      need("miopenInitConvolutionNdDescriptor");
  Entry<Descriptor, int> set_groups = need("miopenSetConvolutionGroupCount");
  Entry<Descriptor, int, int> set_attribute = need("miopenSetConvolutionAttribute");

  // These are in the order of Convolution::Wanted. Each takes two operands, the convolution, and
  // the result.
  std::array<Entry<Handle, Descriptor, Descriptor, Descriptor, Descriptor, std::size_t,
                   std::size_t*, Solution*>,
             3>
      solutions{need("miopenConvolutionForwardGetSolution"),
                need("miopenConvolutionBackwardDataGetSolution"),
                need("miopenConvolutionBackwardWeightsGetSolution")};
  std::array<Entry<Handle, Descriptor, In, Descriptor, In, Descriptor, Descriptor, void*, void*,
                   std::size_t, std::uint64_t>,
             3>
      execute{need("miopenConvolutionForwardImmediate"),
              need("miopenConvolutionBackwardDataImmediate"),
              need("miopenConvolutionBackwardWeightsImmediate")};
};

}  // namespace frit::runtime::gpu
