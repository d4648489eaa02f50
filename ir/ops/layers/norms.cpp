// Softmax, the normalisation layers, and the losses over classes.

#include <algorithm>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using Optional = std::optional<TensorType>;

bool guard_same(const Shape& left, const Shape& right) {
  return std::ranges::equal(left, right, guard_equal);
}

void require_sizes(std::string_view name, const Optional& given, const Shape& sizes) {
  if (given && !guard_same(given->sizes, sizes)) {
    fail(Error::Kind::shape, "{} must have the sizes {}", name, to_string(sizes));
  }
}

/// The halves may have their parameters in f32.
void require_parameter(std::string_view name, const Optional& given, DType dtype,
                       const Shape& sizes) {
  require_sizes(name, given, sizes);
  if (given && given->dtype != dtype && given->dtype != widened(dtype)) {
    fail(Error::Kind::dtype, "{} must have the input's dtype", name);
  }
}

void require_trailing(const TensorType& input, const Shape& normalized_shape) {
  if (normalized_shape.empty()) {
    fail(Error::Kind::argument, "normalized_shape must have at least one size");
  }
  const std::int64_t first = input.rank() - std::ssize(normalized_shape);
  if (first < 0 ||
      !guard_same({input.sizes.begin() + first, input.sizes.end()}, normalized_shape)) {
    fail(Error::Kind::shape, "the input's sizes must end in {}", to_string(normalized_shape));
  }
}

TensorType softmax(const TensorType& input, std::int64_t dim, std::optional<DType> dtype) {
  wrap_axis(dim, input.rank());
  require_floating(dtype.value_or(input.dtype));
  return TensorType::contiguous(dtype.value_or(input.dtype), input.sizes);
}

TensorType layer_norm(const TensorType& input, const Shape& normalized_shape,
                      const Optional& weight, const Optional& bias) {
  require_floating(input.dtype);
  require_trailing(input, normalized_shape);
  require_parameter("weight", weight, input.dtype, normalized_shape);
  require_parameter("bias", bias, input.dtype, normalized_shape);
  return TensorType::contiguous(input.dtype, input.sizes);
}

TensorType rms_norm(const TensorType& input, const Shape& normalized_shape,
                    const Optional& weight) {
  require_floating(input.dtype);
  require_floating(weight.value_or(input).dtype);
  require_trailing(input, normalized_shape);
  require_sizes("weight", weight, normalized_shape);
  return TensorType::contiguous(input.dtype, input.sizes);
}

TensorType group_norm(const TensorType& input, std::int64_t num_groups, const Optional& weight,
                      const Optional& bias) {
  require_floating(input.dtype);
  if (input.rank() < 2) {
    fail(Error::Kind::shape, "the input needs a batch axis and a channel axis");
  }
  if (num_groups < 1) {
    fail(Error::Kind::argument, "num_groups must be at least 1, got {}", num_groups);
  }
  const SymInt& channels = input.sizes[1];
  if (!guard_equal(mod(channels, num_groups), 0)) {
    fail(Error::Kind::shape, "{} channels do not divide into {} groups", example_of(channels),
         num_groups);
  }
  require_parameter("weight", weight, input.dtype, {channels});
  require_parameter("bias", bias, input.dtype, {channels});

  const Axes order = stride_order(input);
  const bool channels_last = order == Axes{0, 2, 3, 1} || order == Axes{0, 2, 3, 4, 1};
  return channels_last ? TensorType::dense(input.dtype, input.sizes, order)
                       : TensorType::contiguous(input.dtype, input.sizes);
}

TensorType normalize(const TensorType& input, double p, const Axes& dim) {
  require_floating_or_complex(input.dtype);
  require_norm(input, p, reduced_axes(dim, input.rank()));
  return TensorType::dense(input.dtype, input.sizes, stride_order(input));
}

/// Checks what the losses share, and gives the sizes of the input without its axis of classes.
Shape sample_sizes(const TensorType& input, const Optional& weight) {
  require_floating(input.dtype);
  if (input.rank() == 0) {
    fail(Error::Kind::shape, "the input needs an axis of classes");
  }
  const std::int64_t class_axis = input.rank() == 1 ? 0 : 1;
  require_parameter("weight", weight, input.dtype, {input.sizes[class_axis]});
  return reduced_sizes(input.sizes, {class_axis}, false);
}

TensorType loss(DType dtype, const Shape& samples, const std::string& reduction) {
  if (reduction != "none" && reduction != "mean" && reduction != "sum") {
    fail(Error::Kind::argument, "reduction must be none, mean or sum, got {:?}", reduction);
  }
  return TensorType::contiguous(dtype, reduction == "none" ? samples : Shape{});
}

TensorType nll_loss(const TensorType& input, const TensorType& target, const Optional& weight,
                    const SymInt& /*ignore_index*/, const std::string& reduction) {
  const Shape samples = sample_sizes(input, weight);
  if (target.dtype != DType::i64 && target.dtype != DType::u8) {
    fail(Error::Kind::dtype, "class indices must be i64 or u8, got {}", name_of(target.dtype));
  }
  const bool is_lone_sample = samples.empty() && target.rank() == 1;
  require_sizes("target", target, is_lone_sample ? Shape{1} : samples);
  return loss(input.dtype, samples, reduction);
}

TensorType cross_entropy(const TensorType& input, const TensorType& target, const Optional& weight,
                         const SymInt& ignore_index, const std::string& reduction,
                         double label_smoothing) {
  if (!(label_smoothing >= 0 && label_smoothing <= 1)) {
    fail(Error::Kind::argument, "label_smoothing must be from 0 to 1, got {}", label_smoothing);
  }
  if (!is_floating(target.dtype)) {
    return nll_loss(input, target, weight, ignore_index, reduction);
  }
  if (!guard_less(ignore_index, 0)) {
    fail(Error::Kind::argument, "ignore_index needs class indices, not probabilities");
  }
  const Shape samples = sample_sizes(input, weight);
  require_sizes("a target of probabilities", target, input.sizes);
  return loss(promote(input.dtype, target.dtype), samples, reduction);
}

void require_points(const TensorType& points, double p) {
  require_floating(points.dtype);
  if (points.rank() < 2) {
    fail(Error::Kind::shape, "the points must be the rows of a matrix, got rank {}", points.rank());
  }
  if (!(p >= 0)) {
    fail(Error::Kind::argument, "p must not be negative, got {}", p);
  }
}

TensorType cdist(const TensorType& left, const TensorType& right, double p) {
  require_points(left, p);
  require_points(right, p);
  if (left.dtype != right.dtype) {
    fail(Error::Kind::dtype, "the points must have one dtype");
  }
  if (!guard_equal(left.sizes.back(), right.sizes.back())) {
    fail(Error::Kind::shape, "the points must have the same number of coordinates");
  }
  Shape sizes = broadcast_shapes(Shape(left.sizes.begin(), left.sizes.end() - 2),
                                 Shape(right.sizes.begin(), right.sizes.end() - 2));
  sizes.insert(sizes.end(), {left.sizes.end()[-2], right.sizes.end()[-2]});
  return TensorType::contiguous(left.dtype, sizes);
}

void require_one_floating_dtype(const TensorType& input, const TensorType& other) {
  require_floating(input.dtype);
  if (other.dtype != input.dtype) {
    fail(Error::Kind::dtype, "the operands must have one dtype");
  }
}

TensorType binary_cross_entropy(const TensorType& input, const TensorType& target,
                                const Optional& weight, const std::string& reduction) {
  require_one_floating_dtype(input, target);
  require_sizes("target", target, input.sizes);
  if (weight) {
    require_floating(weight->dtype);
    if (!guard_same(broadcast_shapes(weight->sizes, input.sizes), input.sizes)) {
      fail(Error::Kind::shape, "weight must broadcast to the input");
    }
  }
  return loss(input.dtype, input.sizes, reduction);
}

TensorType smooth_l1_loss_backward(const TensorType& gradient, const TensorType& input,
                                   const TensorType& target, const std::string& reduction) {
  require_floating(input.dtype);
  require_floating(gradient.dtype);
  require_floating(target.dtype);
  loss(input.dtype, {}, reduction);
  const Shape sizes = broadcast_shapes(broadcast_shapes(input.sizes, target.sizes), gradient.sizes);
  return TensorType::contiguous(input.dtype, sizes);
}

TensorType nll_loss_backward(const TensorType& gradient, const TensorType& input,
                             const TensorType& target, const Optional& weight,
                             const std::string& reduction, const SymInt& ignore_index,
                             const TensorType& total_weight) {
  if (input.rank() > 2) {
    fail(Error::Kind::shape, "the input must be a vector or a matrix");
  }
  const TensorType losses = nll_loss(input, target, weight, ignore_index, reduction);
  require_one_floating_dtype(input, gradient);
  require_one_floating_dtype(input, total_weight);
  if (!guard_equal(gradient.numel(), losses.numel()) || !guard_equal(total_weight.numel(), 1)) {
    fail(Error::Kind::shape, "there must be a gradient for each loss, and one total weight");
  }
  return TensorType::contiguous(input.dtype, input.sizes);
}

TensorType pdist(const TensorType& input, double p) {
  require_points(input, p);
  if (input.rank() > 2) {
    fail(Error::Kind::shape, "the points must not be batched, got rank {}", input.rank());
  }
  const SymInt& count = input.sizes[0];
  return TensorType::contiguous(input.dtype, {floor_div(count * max(count - 1, 0), 2)});
}

}  // namespace

std::vector<OpRow> norm_rows() {
  return {
      {"softmax(Tensor input, axis dim, dtype? dtype=None) -> Tensor",
       rule<softmax>,
       {.names = leading_names}},
      // A row that holds nothing but -inf gives zeros.
      {"_safe_softmax(Tensor input, axis dim, dtype? dtype=None) -> Tensor",
       rule<softmax>,
       {.names = leading_names}},
      {"log_softmax(Tensor input, axis dim, dtype? dtype=None) -> Tensor",
       rule<softmax>,
       {.names = leading_names}},
      {"layer_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
       "float eps=1e-05) -> Tensor",
       rule<layer_norm>,
       {.names = leading_names}},
      {"rms_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, float? eps=None)"
       " -> Tensor",
       rule<rms_norm>,
       {.names = leading_names}},
      {"group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, "
       "float eps=1e-05) -> Tensor",
       rule<group_norm>,
       {.names = leading_names}},
      {"normalize(Tensor input, float p=2, axis[] dim=1, float eps=1e-12) -> Tensor",
       rule<normalize>,
       {.names = leading_names}},
      {"nll_loss(Tensor input, Tensor target, Tensor? weight=None, *, int ignore_index=-100, "
       "str reduction=\"mean\") -> Tensor",
       rule<nll_loss>,
       {.may_raise = true}},
      {"cross_entropy(Tensor input, Tensor target, Tensor? weight=None, *, int ignore_index=-100, "
       "str reduction=\"mean\", float label_smoothing=0) -> Tensor",
       rule<cross_entropy>,
       {.may_raise = true}},
      {"nll_loss_backward(Tensor grad_output, Tensor input, Tensor target, Tensor? weight, "
       "str reduction, int ignore_index, Tensor total_weight) -> Tensor",
       rule<nll_loss_backward>,
       {.may_raise = true}},
      {"binary_cross_entropy(Tensor input, Tensor target, Tensor? weight=None, *, "
       "str reduction=\"mean\") -> Tensor",
       rule<binary_cross_entropy>,
       {.may_raise = true}},
      {"smooth_l1_loss_backward(Tensor grad_output, Tensor input, Tensor target, str reduction, "
       "float beta) -> Tensor",
       rule<smooth_l1_loss_backward>},
      // Distances always come from differences, so `compute_mode` changes nothing.
      {"_cdist_forward(Tensor x1, Tensor x2, float p=2, int? compute_mode=None) -> Tensor",
       rule<cdist>},
      {"_pdist_forward(Tensor input, float p=2) -> Tensor", rule<pdist>},
  };
}

}  // namespace frit::ir
