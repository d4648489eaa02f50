#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/ops/call.h"
#include "ir/types/window.h"

// The geometry of pooling and convolution, which their rules, decompositions and kernels share.
namespace frit::ir {

/// `leading`, followed by one field of each window: `extended({n, c}, windows, &Window::outputs)`.
template <class Field>
Shape extended(Shape leading, const Windows& windows, Field Window::* field) {
  for (const Window& window : windows) {
    leading.emplace_back(window.*field);
  }
  return leading;
}

/// The sizes before those that the windows move along.
Shape leading_sizes(const Shape& sizes, const Windows& windows);

struct Pooling {
  Windows windows;
  /// For averages.
  bool counts_padding = false;
  std::optional<std::int64_t> divisor;
};

/// For any pooling op, forward or backward. Raises if the arguments do not fit.
Pooling plan_pooling(const Call<TensorType>& call);

/// Filters [features, channels / groups, taps...] move over images [batch, channels, sizes...] and
/// give feature maps [batch, features, outputs...]. Transposed, the input is the feature maps.
struct Convolution {
  Windows windows;
  SymInt batch;
  std::int64_t groups = 1;
  SymInt channels;  ///< In each group.
  SymInt features;  ///< In each group.
  bool transposed = false;
};

/// For any convolution op, forward or backward. Raises if the arguments do not fit.
Convolution plan_convolution(const Call<TensorType>& call);

/// The ops that are computed in one way, whatever their rank and however their windows are given.
enum class WindowOps : std::uint8_t {
  max_pool,
  max_pool_backward,
  average_pool,
  average_pool_backward,
  convolution,
  convolution_backward,
};
std::vector<std::string_view> ops_of(WindowOps kind);

template <class Operand>
Call<TensorType> types_of(const Call<Operand>& call) {
  return call.map([](const Operand& operand) { return operand.type(); });
}

/// One value for each of `count` axes, from as many or from a single one.
Shape per_axis(std::string_view name, Shape values, std::int64_t count);

/// Raises if an axis from `first` on is empty.
void require_nonempty(const TensorType& input, std::int64_t first);

}  // namespace frit::ir
