// Ops that count values in bins, as a binary search and a scatter.

#include <limits>

#include "passes/decompositions/indexing.h"
#include "passes/decompositions/table.h"
#include "passes/decompositions/windows/sliding.h"

namespace frit::passes {
namespace {

using ir::SymInt;
using Tensors = std::vector<Value>;

Value histogram_bin_edges(const Value& input, const SymInt& bins, std::optional<double> min,
                          std::optional<double> max) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  Builder& builder = input.builder();
  const auto end = [&](std::optional<double> given, std::string_view op, double none, int usual) {
    if (given) {
      return builder.constant(*given, DType::f64);
    }
    const Value found = call(op, call("pad", flattened(input), ir::Shape{0, 1}, "constant", none));
    return where(builder.constant(input.type().numel(), DType::i64) == 0, usual,
                 cast(found, DType::f64));
  };
  const Value low = end(min, "min", infinity, 0);
  const Value high = end(max, "max", -infinity, 1);
  call("require", call("isfinite", low) & call("isfinite", high),
       "histogram: the range of the bins is not finite");
  const Value margin = where(low == high, builder.constant(0.5, DType::f64), 0);
  return call("linspace.Tensor", low - margin, high + margin, bins + 1, input.dtype());
}

Value histogramdd(const Value& input, const Tensors& bins, const std::optional<Value>& weight,
                  bool density) {
  Builder& builder = input.builder();
  ir::Shape sizes;
  Value slots = builder.number(0);
  Value is_inside = builder.number(true);
  for (const Value& edges : bins) {
    const Value x = flattened(call("select", input, -1, std::ssize(sizes)));
    sizes.push_back(edges.size(0) - 1);
    is_inside =
        is_inside & (x >= call("select", edges, 0, 0)) & (x <= call("select", edges, 0, -1));
    const Value inner = call("narrow", edges, 0, 1, sizes.back() - 1);
    slots = slots * sizes.back() + call("bucketize", x, inner, false, /*right=*/true);
  }
  // In f64, the counts are exact.
  const Value terms =
      weight ? cast(flattened(*weight), DType::f64) : builder.constant(1, DType::f64);
  const Value zeros = builder.full({ir::product(sizes)}, 0, DType::f64);
  Value totals = reshape(call("index_add", zeros, 0, slots, where(is_inside, terms, 0)), sizes);
  if (density) {
    totals = totals / call("sum", totals);
    for (std::size_t axis = 0; axis < bins.size(); ++axis) {
      const Value widths = call("slice", bins[axis], 0, 1) - call("slice", bins[axis], 0, 0, -1);
      totals = totals / before_axes(widths, bins.size() - 1 - axis);
    }
  }
  return cast(totals, input.dtype());
}

Tensors between_edges(const Value& input, const Value& bins, const std::optional<Value>& weight,
                      bool density) {
  return {histogramdd(reshape(input, {input.type().numel(), 1}), {bins}, weight, density), bins};
}

Tensors histogram(const Value& input, const SymInt& bins, std::optional<double> min,
                  std::optional<double> max, const std::optional<Value>& weight, bool density) {
  return between_edges(input, histogram_bin_edges(input, bins, min, max), weight, density);
}

}  // namespace

std::vector<Decomposition> histogram_decompositions() {
  constexpr auto as_given = Decomposition::Operands::as_given;
  return {
      {"histogram_bin_edges", decomposition<histogram_bin_edges>, as_given},
      {"histogram", decomposition<histogram>, as_given},
      {"histogram.bins_tensor", decomposition<between_edges>, as_given},
      {"histogramdd", decomposition<histogramdd>, as_given},
  };
}

}  // namespace frit::passes
