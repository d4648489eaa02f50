// Ops that count values in bins. A bin holds its left edge, and the last holds its right one too.

#include "ir/ops/call.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using MaybeType = std::optional<TensorType>;

TensorType histogram_bin_edges(const TensorType& input, const SymInt& bins,
                               std::optional<double> min, std::optional<double> max) {
  require_floating(input.dtype);
  if (guard_less(bins, 1)) {
    fail(Error::Kind::argument, "bins must be at least 1, got {}", example_of(bins));
  }
  if (min.has_value() != max.has_value() || min > max) {
    fail(Error::Kind::argument, "give both min and max, in that order, or neither");
  }
  return TensorType::contiguous(input.dtype, {bins + 1});
}

TensorType counts_in(const TensorType& input, const Shape& points,
                     const std::vector<TensorType>& bins, const MaybeType& weight) {
  require_floating(input.dtype);
  Shape sizes;
  for (const TensorType& edges : bins) {
    if (edges.dtype != input.dtype || edges.rank() != 1 || guard_less(edges.sizes[0], 2)) {
      fail(Error::Kind::argument, "the edges must be a vector of 2 or more, of the input's dtype");
    }
    sizes.push_back(edges.sizes[0] - 1);
  }
  if (weight && (weight->dtype != input.dtype || !guard_equal(weight->numel(), product(points)))) {
    fail(Error::Kind::argument, "there must be a weight for each point, of the input's dtype");
  }
  return TensorType::contiguous(input.dtype, sizes);
}

TensorType histogramdd(const TensorType& input, const std::vector<TensorType>& bins,
                       const MaybeType& weight) {
  if (input.rank() < 2 || bins.empty() || !guard_equal(input.sizes.back(), bins.size())) {
    fail(Error::Kind::shape, "the input must be [points..., axes], with edges for each axis");
  }
  return counts_in(input, Shape(input.sizes.begin(), input.sizes.end() - 1), bins, weight);
}

std::vector<TensorType> between_edges(const TensorType& input, const TensorType& bins,
                                      const MaybeType& weight) {
  return {counts_in(input, input.sizes, {bins}, weight),
          TensorType::contiguous(bins.dtype, bins.sizes)};
}

std::vector<TensorType> histogram(const TensorType& input, const SymInt& bins,
                                  std::optional<double> min, std::optional<double> max,
                                  const MaybeType& weight) {
  return between_edges(input, histogram_bin_edges(input, bins, min, max), weight);
}

}  // namespace

std::vector<OpRow> histogram_rows() {
  return {
      // With no `min` and `max`, the edges span the input.
      {"histogram_bin_edges(Tensor input, int bins=100, *, float? min=None, float? max=None) "
       "-> Tensor",
       rule<histogram_bin_edges>,
       {.may_raise = true}},
      {"histogram(Tensor input, int bins=100, *, float? min=None, float? max=None, "
       "Tensor? weight=None, bool density=False) -> (Tensor hist, Tensor bin_edges)",
       rule<histogram>,
       {.may_raise = true}},
      {"histogram.bins_tensor(Tensor input, Tensor bins, *, Tensor? weight=None, "
       "bool density=False) -> (Tensor hist, Tensor bin_edges)",
       rule<between_edges>},
      {"histogramdd(Tensor input, Tensor[] bins, *, Tensor? weight=None, bool density=False) "
       "-> Tensor",
       rule<histogramdd>},
  };
}

}  // namespace frit::ir
