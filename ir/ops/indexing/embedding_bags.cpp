// Ops that combine runs of rows. A run is called a segment, or a bag if its rows are looked up.

#include "ir/ops/indexing/embedding_bags.h"

#include <algorithm>
#include <array>

#include "ir/ops/axes.h"
#include "ir/ops/call.h"
#include "ir/ops/indexing/indexing.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {

BagMode parse_bag_mode(std::string_view name) {
  constexpr std::array<std::string_view, 3> names = {"sum", "mean", "max"};
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail(Error::Kind::argument, "mode must be sum, mean or max, got '{}'", name);
  }
  return static_cast<BagMode>(found - names.begin());
}

Combine parse_segment_combine(std::string_view name) {
  if (name == "max" || name == "min") {
    return name == "max" ? Combine::amax : Combine::amin;
  }
  return parse_combine(name);
}

namespace {

using MaybeType = std::optional<TensorType>;
using Types = std::vector<TensorType>;

void check_bags(const TensorType& rows, const TensorType& indices, const TensorType& offsets,
                std::int64_t mode, const MaybeType& factors) {
  require_floating(rows.dtype);
  require_index_dtype(indices);
  require_index_dtype(offsets);
  if (rows.rank() != 2 || indices.rank() != 1 || offsets.rank() != 1) {
    fail(Error::Kind::shape, "expected a matrix of rows, and vectors of indices and offsets");
  }
  if (mode < 0 || mode > static_cast<int>(BagMode::max)) {
    fail(Error::Kind::argument, "mode must be 0, 1 or 2, got {}", mode);
  }
  if (factors && (BagMode(mode) != BagMode::sum || factors->dtype != rows.dtype ||
                  !std::ranges::equal(factors->sizes, indices.sizes, guard_equal))) {
    fail(Error::Kind::argument,
         "per_sample_weights need the mode sum, the weight's dtype and the indices' shape");
  }
}

Types with_statistics(const TensorType& weight, const TensorType& indices,
                      const TensorType& offsets, bool /*scale_grad_by_freq*/, std::int64_t mode,
                      bool /*sparse*/, const MaybeType& factors, bool include_last_offset) {
  check_bags(weight, indices, offsets, mode, factors);
  const SymInt count = offsets.sizes[0] - (include_last_offset ? 1 : 0);
  if (guard_less(count, 0)) {
    fail(Error::Kind::shape, "include_last_offset needs at least one offset");
  }
  const Shape pooled{count, weight.sizes[1]};
  return {
      TensorType::contiguous(weight.dtype, pooled),
      TensorType::contiguous(DType::i64, indices.sizes),
      TensorType::contiguous(DType::i64, {count}),
      TensorType::contiguous(DType::i64, BagMode(mode) == BagMode::max ? pooled : Shape{count})};
}

TensorType embedding_bag(const TensorType& input, const TensorType& weight,
                         const MaybeType& offsets, const std::string& mode, MaybeType factors,
                         bool include_last_offset, const std::optional<SymInt>& padding_idx) {
  if (input.rank() != (offsets ? 1 : 2)) {
    fail(Error::Kind::shape, "the input must be a vector with offsets, or a matrix without");
  }
  if (factors && std::ranges::equal(factors->sizes, input.sizes, guard_equal)) {
    factors = TensorType::contiguous(factors->dtype, {input.numel()});
  } else if (factors) {
    fail(Error::Kind::shape, "per_sample_weights must have the input's shape");
  }
  const Types results = with_statistics(
      weight, TensorType::contiguous(input.dtype, {input.numel()}),
      offsets.value_or(TensorType::contiguous(DType::i64, {input.sizes[0]})), false,
      static_cast<int>(parse_bag_mode(mode)), false, factors, offsets && include_last_offset);
  const SymInt& rows = weight.sizes[0];
  if (padding_idx && (guard_less(*padding_idx, -rows) || !guard_less(*padding_idx, rows))) {
    fail(Error::Kind::index, "padding_idx {} is not a row of the weight", example_of(*padding_idx));
  }
  return results.front();
}

TensorType backward(const TensorType& grad, const TensorType& indices, const TensorType& offsets,
                    const TensorType& /*offset2bag*/, const TensorType& /*bag_size*/,
                    const TensorType& winners, const SymInt& num_weights, bool scale_grad_by_freq,
                    std::int64_t mode, bool sparse, const MaybeType& factors) {
  check_bags(grad, indices, offsets, mode, factors);
  if (scale_grad_by_freq || sparse) {
    fail(Error::Kind::unsupported, "does not take scale_grad_by_freq or sparse");
  }
  if (BagMode(mode) == BagMode::max) {
    require_gather_index(grad, 0, winners);
  }
  return TensorType::contiguous(grad.dtype, {num_weights, grad.sizes[1]});
}

TensorType factors_backward(const TensorType& grad, const TensorType& weight,
                            const TensorType& indices, const TensorType& offsets,
                            const TensorType& /*offset2bag*/, std::int64_t mode) {
  TensorType result = TensorType::contiguous(grad.dtype, indices.sizes);
  check_bags(weight, indices, offsets, mode, result);
  if (grad.rank() != 2 || !guard_equal(grad.sizes[1], weight.sizes[1])) {
    fail(Error::Kind::shape, "grad must be a matrix that is as wide as the weight");
  }
  return result;
}

TensorType embedding_renorm(const TensorType& input, const TensorType& indices, double /*max_norm*/,
                            double norm_type) {
  require_floating(input.dtype);
  require_index_dtype(indices);
  if (input.rank() != 2) {
    fail(Error::Kind::shape, "the input must be a matrix");
  }
  require_norm(input, norm_type, {1});
  return TensorType::contiguous(input.dtype, input.sizes);
}

TensorType segment_reduce(const TensorType& data, const std::string& reduce,
                          const MaybeType& lengths, const MaybeType& offsets, std::int64_t dim) {
  require_floating(data.dtype);
  parse_segment_combine(reduce);
  if (!lengths && !offsets) {
    fail(Error::Kind::argument, "expected either lengths or offsets");
  }
  const TensorType& bounds = offsets ? *offsets : lengths.value();
  require_index_dtype(bounds);
  const std::int64_t axis = wrap_axis(dim, data.rank());
  if (data.rank() == 0 || bounds.rank() != axis + 1 ||
      !std::equal(bounds.sizes.begin(), bounds.sizes.end() - 1, data.sizes.begin(), guard_equal)) {
    fail(Error::Kind::shape,
         "the lengths or offsets must have the sizes of the data before the axis, and one more");
  }
  Shape sizes = data.sizes;
  sizes[axis] = bounds.sizes.back() - (offsets ? 1 : 0);
  if (guard_less(sizes[axis], 0)) {
    fail(Error::Kind::shape, "expected at least one offset");
  }
  return TensorType::contiguous(data.dtype, sizes);
}

}  // namespace

std::vector<OpRow> embedding_bag_rows() {
  const OpTraits checked{.may_raise = true};
  return {
      {"segment_reduce(Tensor data, str reduce, *, Tensor? lengths=None, Tensor? offsets=None, "
       "int axis=0, bool unsafe=False, float? initial=None) -> Tensor",
       rule<segment_reduce>, checked},
      {"embedding_bag(Tensor input, Tensor weight, Tensor? offsets=None, *, str mode='mean', "
       "Tensor? per_sample_weights=None, bool include_last_offset=False, int? padding_idx=None) "
       "-> Tensor",
       rule<embedding_bag>, checked},
      // ATen's forms of the op and of its gradients, which the torch.compile backend meets.
      {"_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, "
       "bool scale_grad_by_freq=False, int mode=0, bool sparse=False, "
       "Tensor? per_sample_weights=None, bool include_last_offset=False, int padding_idx=-1) "
       "-> (Tensor output, Tensor offset2bag, Tensor bag_size, Tensor max_indices)",
       rule<with_statistics>, checked},
      {"_embedding_bag_backward(Tensor grad, Tensor indices, Tensor offsets, Tensor offset2bag, "
       "Tensor bag_size, Tensor maximum_indices, int num_weights, bool scale_grad_by_freq, "
       "int mode, bool sparse, Tensor? per_sample_weights, int padding_idx=-1) -> Tensor",
       rule<backward>, checked},
      {"_embedding_bag_per_sample_weights_backward(Tensor grad, Tensor weight, Tensor indices, "
       "Tensor offsets, Tensor offset2bag, int mode, int padding_idx=-1) -> Tensor",
       rule<factors_backward>, checked},
      // Shrinks each indexed row whose norm is above `max_norm`.
      {"embedding_renorm(Tensor input, Tensor indices, float max_norm, float norm_type) -> Tensor",
       rule<embedding_renorm>,
       {.may_raise = true}},
  };
}

}  // namespace frit::ir
