// einsum, and the other products that are not matmuls.

#include "ir/ops/linalg/contractions.h"

#include <map>
#include <ranges>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using Types = std::vector<TensorType>;

/// A letter's label is its character. The axes of an ellipsis, from the last, come after those.
constexpr std::int64_t first_unnamed_label = 128;
constexpr std::string_view ellipsis = "...";

/// The labels of one side of a comma or an arrow. An ellipsis stands for `unnamed` axes.
Axes labels_in(std::string_view subscripts, std::int64_t unnamed) {
  Axes labels;
  for (bool has_ellipsis = false; !subscripts.empty();) {
    const char letter = subscripts.front();
    if (subscripts.starts_with(ellipsis) && !has_ellipsis) {
      has_ellipsis = true;
      for (std::int64_t axis = unnamed; axis-- > 0;) {
        labels.push_back(first_unnamed_label + axis);
      }
      subscripts.remove_prefix(ellipsis.size());
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
      subscripts.remove_prefix(1);
    } else {
      fail(Error::Kind::argument, "subscripts are letters and at most one '...', got '{}'",
           subscripts);
    }
  }
  return labels;
}

Axes result_labels(std::optional<std::string_view> subscripts, const std::vector<Axes>& operands) {
  std::map<std::int64_t, int> counts;
  for (const std::int64_t label : std::views::join(operands)) {
    ++counts[label];
  }
  const auto unnamed = std::distance(counts.lower_bound(first_unnamed_label), counts.end());
  Axes labels = labels_in(subscripts.value_or(ellipsis), unnamed);
  for (const auto& [label, count] : counts) {
    if (!subscripts && count == 1 && label < first_unnamed_label) {
      labels.push_back(label);
    }
  }
  for (const std::int64_t label : labels) {
    if (!counts.contains(label) || std::ranges::count(labels, label) > 1) {
      fail(Error::Kind::argument,
           "the result's subscript {:c} must be in an operand, and in the "
           "result only once",
           static_cast<char>(label));
    }
  }
  return labels;
}

Contraction parse_einsum(std::string equation, const Types& operands) {
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::string_view terms = std::string_view(equation).substr(0, arrow);
  if (const auto count = std::ranges::count(terms, ',') + 1; count != std::ssize(operands)) {
    fail(Error::Kind::argument, "the equation has {} operands, got {}", count, operands.size());
  }
  Contraction contraction;
  for (const TensorType& operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const Axes labels = labels_in(term, operand.rank() - std::ssize(labels_in(term, 0)));
    if (std::ssize(labels) != operand.rank()) {
      fail(Error::Kind::shape, "the subscripts '{}' do not fit an operand of rank {}", term,
           operand.rank());
    }
    contraction.operands.push_back(labels);
  }
  contraction.result = result_labels(
      arrow == std::string::npos ? std::nullopt
                                 : std::optional(std::string_view(equation).substr(arrow + 2)),
      contraction.operands);
  return contraction;
}

Contraction parse_tensordot(const TensorType& left, const TensorType& right, const Axes& of_left,
                            const Axes& of_right) {
  if (of_left.size() != of_right.size() ||
      std::ssize(of_left) > std::min(left.rank(), right.rank())) {
    fail(Error::Kind::argument, "each operand must have as many axes to contract as the other");
  }
  const Axes firsts = wrap_axes(of_left, left.rank());
  const Axes seconds = wrap_axes(of_right, right.rank());
  Contraction contraction{
      .operands = {axis_range(0, left.rank()), axis_range(left.rank(), left.rank() + right.rank())},
      .result = axis_range(0, left.rank() + right.rank())};
  for (std::size_t pair = 0; pair < firsts.size(); ++pair) {
    contraction.operands[1][seconds[pair]] = firsts[pair];
    std::erase(contraction.result, firsts[pair]);
    std::erase(contraction.result, left.rank() + seconds[pair]);
  }
  return contraction;
}

Contraction parse_chain(const Types& factors) {
  const std::int64_t count = std::ssize(factors);
  if (count < 2) {
    fail(Error::Kind::argument, "expected at least 2 tensors, got {}", count);
  }
  Contraction contraction{.result = {0, count}};
  for (std::int64_t index = 0; index < count; ++index) {
    const TensorType& factor = factors[index];
    Axes& labels = contraction.operands.emplace_back(Axes{index, index + 1});
    if (factor.rank() == 1 && (index == 0 || index == count - 1)) {
      std::erase(labels, index == 0 ? 0 : count);
      std::erase(contraction.result, index == 0 ? 0 : count);
    } else if (factor.rank() != 2) {
      fail(Error::Kind::shape, "expected matrices, of which the first and last may be vectors");
    }
    if (index > 0 && !guard_equal(factors[index - 1].sizes.back(), factor.sizes.front())) {
      fail(Error::Kind::shape, "tensors {} and {} cannot be multiplied", index - 1, index);
    }
  }
  return contraction;
}

Shape label_sizes(const std::vector<Axes>& labels, const Types& operands) {
  Shape sizes;
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const Shape& own = operands[index].sizes;
    for (std::size_t axis = 0; axis < own.size(); ++axis) {
      const std::int64_t label = labels[index][axis];
      const auto first = std::ranges::find(labels[index], label) - labels[index].begin();
      if (!guard_equal(own[first], own[axis])) {
        fail(Error::Kind::shape, "the axes of a diagonal must have one size");
      }
      sizes.resize(std::max<std::size_t>(sizes.size(), label + 1), 1);
      sizes[label] = broadcast_shapes({sizes[label]}, {own[axis]}).front();
    }
  }
  return sizes;
}

Results contracted(const Call<TensorType>& call) {
  const Contraction contraction = contraction_of(call);
  DType dtype = call.operands.front().dtype;
  for (const TensorType& operand : call.operands) {
    if (operand.dtype != dtype && call.op->name != "einsum") {
      fail(Error::Kind::dtype, "the operands must have one dtype");
    }
    dtype = promote(dtype, operand.dtype);
  }
  const auto is_summed = [&](std::int64_t label) {
    return std::ranges::count(contraction.result, label) == 0;
  };
  if (std::ranges::any_of(std::views::join(contraction.operands), is_summed)) {
    dtype = call.operands.size() == 1 ? total_dtype(dtype, std::nullopt) : dtype;
    if (dtype == DType::boolean) {
      fail(Error::Kind::dtype, "bool is not accepted: cast it to a numeric dtype");
    }
  }
  return TensorType::contiguous(dtype, sizes_along(contraction.sizes, contraction.result));
}

TensorType trace(const TensorType& input) {
  if (input.rank() != 2) {
    fail(Error::Kind::shape, "expected a matrix, got rank {}", input.rank());
  }
  return TensorType::contiguous(total_dtype(input.dtype, std::nullopt), {});
}

TensorType kron(const TensorType& left, const TensorType& right) {
  Shape sizes(std::max(left.rank(), right.rank()), 1);
  for (const Shape* factor : {&left.sizes, &right.sizes}) {
    std::transform(factor->rbegin(), factor->rend(), sizes.rbegin(), sizes.rbegin(),
                   std::multiplies());
  }
  return TensorType::contiguous(promote(left.dtype, right.dtype), sizes);
}

Shape paired_sizes(const TensorType& left, const TensorType& right) {
  if (left.dtype != right.dtype || left.dtype == DType::boolean) {
    fail(Error::Kind::dtype, "the operands must have one numeric dtype");
  }
  return broadcast_shapes(left.sizes, right.sizes);
}

TensorType vecdot(const TensorType& x, const TensorType& y, std::int64_t dim) {
  require_floating_or_complex(x.dtype);
  const Shape sizes = paired_sizes(x, y);
  return TensorType::contiguous(x.dtype,
                                reduced_sizes(sizes, reduced_axes(dim, std::ssize(sizes)), false));
}

TensorType cross(const TensorType& left, const TensorType& right, std::int64_t dim) {
  const auto has_triples = [dim](const TensorType& x) {
    return x.rank() > 0 && guard_equal(x.sizes[wrap_axis(dim, x.rank())], 3);
  };
  if (left.rank() != right.rank() || !has_triples(left) || !has_triples(right)) {
    fail(Error::Kind::shape, "the operands must have one rank, and size 3 along axis {}", dim);
  }
  return TensorType::contiguous(left.dtype, paired_sizes(left, right));
}

TensorType vander(const TensorType& x, const std::optional<SymInt>& columns) {
  if (x.dtype == DType::boolean || is_half(x.dtype)) {
    fail(Error::Kind::dtype, "{} is not accepted", name_of(x.dtype));
  }
  const Shape sizes = x.rank() == 0 ? Shape{1} : x.sizes;
  const SymInt count = columns.value_or(sizes.back());
  if (guard_less(count, 2)) {
    fail(Error::Kind::argument, "N must be greater than 1");
  }
  return TensorType::contiguous(total_dtype(x.dtype, std::nullopt), joined(sizes, {count}));
}

}  // namespace

Contraction contraction_of(const Call<TensorType>& call) {
  Contraction contraction;
  if (call.op->name == "einsum") {
    contraction = unpack(parse_einsum, call);
  } else {
    contraction =
        call.op->name == "tensordot" ? unpack(parse_tensordot, call) : unpack(parse_chain, call);
  }
  contraction.sizes = label_sizes(contraction.operands, call.operands);
  return contraction;
}

std::vector<OpRow> contraction_rows() {
  return {
      {"einsum(str equation, Tensor[] tensors) -> Tensor", contracted},
      {"tensordot(Tensor input, Tensor other, axis[] dims_self, axis[] dims_other) -> Tensor",
       contracted},
      {"linalg_multi_dot(Tensor[] tensors) -> Tensor", contracted},
      {"trace(Tensor input) -> Tensor", rule<trace>},
      {"kron(Tensor input, Tensor other) -> Tensor", rule<kron>},
      {"linalg_vecdot(Tensor x, Tensor y, *, axis dim=-1) -> Tensor", rule<vecdot>},
      {"linalg_cross(Tensor input, Tensor other, *, axis dim=-1) -> Tensor", rule<cross>},
      {"linalg_vander(Tensor x, *, int? N=None) -> Tensor", rule<vander>},
  };
}

}  // namespace frit::ir
