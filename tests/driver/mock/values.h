#pragma once

#include <array>
#include <functional>
#include <vector>

#include "runtime/core/array.h"

// The arithmetic behind the mocks of cuDNN and MIOpen.
namespace frit::testing::mock {

using Index = std::vector<std::int64_t>;

/// A tensor of doubles, in row-major order.
struct Values {
  Index sizes;
  std::vector<double> elements;

  static Values filled(const Index& sizes, double value);
  static Values read(const runtime::Array& array);

  /// An axis that is shorter than `whole`'s repeats each of its elements, if `whole` is given.
  double& at(const Index& index, const Index* whole = nullptr);
};

void for_each_index(const Index& sizes, const std::function<void(const Index&)>& visit);

/// Whether the tensor is contiguous, with its channels either first or last.
bool is_packed(const runtime::Array& tensor, bool is_channels_last);

struct Convolution {
  Index strides;
  Index dilations;
  Index padding_before;
  Index padding_after;

  /// Whether the sizes of the images, the filters and the feature maps agree.
  [[nodiscard]] bool fits(const Index& images, const Index& filters, const Index& maps) const;
  /// Computes one of the images, the filters and the feature maps from the other two.
  void compute(std::array<Values, 3>& tensors, std::size_t wanted) const;
};

}  // namespace frit::testing::mock
