// The steps that random programs are made of. A recipe draws everything random before it returns:
// its function runs many times, on tensors of other sizes and on traced ones.

#include <algorithm>
#include <cmath>
#include <complex>

#include "fuzz/bounds.h"
#include "fuzz/generator.h"

namespace frit::fuzz {
namespace {

using Args = const Operands&;
using Axis = std::int64_t;
using Count = std::int64_t;

/// One of several ops that a recipe treats alike.
template <class... Parameters>
struct Choice {
  const char* name;
  Tensor (*function)(Args x, Parameters...);
  ErrorBound bound = bounds::exact;
};

template <class... Parameters>
Step step_of(const Choice<Parameters...>& choice, std::vector<Slot> operands,
             const std::type_identity_t<Parameters>&... parameters) {
  const auto apply = [=](Args x) { return choice.function(x, parameters...); };
  return {choice.name, std::move(operands), apply, choice.bound};
}

// What recipes ask of their operands.

bool holds_floats(const Tensor& x) {
  return is_floating(x.dtype());
}

bool has_axes(const Tensor& x) {
  return x.rank() > 0;
}

bool has_matrices(const Tensor& x) {
  return x.rank() > 1;
}

/// The elements in the broadcast of two tensors, or none if they do not broadcast.
std::optional<std::int64_t> broadcast_elements(const Tensor& left, const Tensor& right) {
  std::int64_t elements = 1;
  for (Axis axis = -1; axis >= -std::max(left.rank(), right.rank()); --axis) {
    const std::int64_t first = -axis <= left.rank() ? left.size(axis) : Size(1);
    const std::int64_t second = -axis <= right.rank() ? right.size(axis) : Size(1);
    if (first != second && first != 1 && second != 1) {
      return std::nullopt;
    }
    elements *= first == 1 ? second : first;
  }
  return elements;
}

bool broadcast(const Tensor& left, const Tensor& right) {
  return broadcast_elements(left, right).value_or(max_elements + 1) <= max_elements;
}

bool fits_into(const Tensor& target, const Tensor& source) {
  return source.rank() <= target.rank() && broadcast_elements(target, source) == target.numel();
}

bool have_small_product(const Tensor& left, const Tensor& right) {
  return left.numel() * right.numel() <= 20 * max_elements;
}

// Pointwise ops.

Step unary(Draft& draft) {
  static const Choice<> choices[] = {
      {"neg", [](Args x) { return -x[0]; }, bounds::moves},
      {"abs", [](Args x) { return abs(x[0]); }, bounds::measures},
      {"relu", [](Args x) { return relu(x[0]); }, bounds::moves},
      {"clamp", [](Args x) { return clamp(x[0], 0, 3); }, bounds::moves},
      {"clone", [](Args x) { return clone(x[0]); }, bounds::moves},
      {"sign", [](Args x) { return sign(x[0]); }},
      {"square", [](Args x) { return square(x[0]); }},
      {"sqrt", [](Args x) { return sqrt(x[0]); }, bounds::exact_if_real},
      {"reciprocal", [](Args x) { return reciprocal(x[0]); }, bounds::exact_if_real},
      {"floor", [](Args x) { return floor(x[0]); }},
      {"round", [](Args x) { return round(x[0]); }},
      {"ceil", [](Args x) { return ceil(x[0]); }},
      {"trunc", [](Args x) { return trunc(x[0]); }},
      {"hardtanh", [](Args x) { return hardtanh(x[0], 0, 2); }, bounds::moves},
      {"leaky_relu", [](Args x) { return leaky_relu(x[0], 0.25); }},
      {"isfinite", [](Args x) { return isfinite(x[0]); }},
      {"triu", [](Args x) { return triu(x[0], 1); }, bounds::moves},
      {"add_eye", [](Args x) { return x[0] + eye(x[0].size(-2), x[0].size(-1), x[0].dtype()); }},
      {"isnan", [](Args x) { return isnan(x[0]); }},
      {"logical_not", [](Args x) { return logical_not(x[0]); }},
      {"bitwise_not", [](Args x) { return ~x[0]; }},
      {"ones_like", [](Args x) { return ones_like(x[0]); }},
      {"tril", [](Args x) { return tril(x[0]); }, bounds::moves},
      {"add_number", [](Args x) { return x[0] + x.number; }},
      {"mul_number", [](Args x) { return x[0] * x.number; }},
      {"add_numel", [](Args x) { return x[0] + x[0].numel() % 5; }},
      {"add_arange", [](Args x) { return x[0] + arange(x[0].size(-1)) % 7; }},
  };
  const Choice<> choice = draft.random().among(choices);
  return step_of(choice, {draft.pick()});
}

Step transcendental(Draft& draft) {
  static const Choice<> choices[] = {
      {"exp", [](Args x) { return exp(x[0]); }},
      {"log1p", [](Args x) { return log1p(abs(x[0])); }},
      {"sin", [](Args x) { return sin(x[0]); }},
      {"tanh", [](Args x) { return tanh(x[0]); }},
      {"erf", [](Args x) { return erf(x[0]); }},
      {"sigmoid", [](Args x) { return sigmoid(x[0]); }},
      {"silu", [](Args x) { return silu(x[0]); }},
      {"gelu", [](Args x) { return gelu(x[0]); }},
  };
  Choice<> choice = draft.random().among(choices);
  choice.bound = bounds::transcendental;
  return step_of(choice, {draft.pick()});
}

Step real_transcendental(Draft& draft) {
  static const Choice<> choices[] = {
      {"cos", [](Args x) { return cos(x[0]); }},
      {"atan", [](Args x) { return atan(x[0]); }},
      {"atan2", [](Args x) { return atan2(x[0], 1 - x[0]); }},
      {"asinh", [](Args x) { return asinh(x[0]); }},
      {"cosh", [](Args x) { return cosh(x[0]); }},
      {"exp2", [](Args x) { return exp2(x[0]); }},
      {"expm1", [](Args x) { return expm1(x[0]); }},
      {"log2", [](Args x) { return log2(abs(x[0]) + 1); }},
      {"rsqrt", [](Args x) { return rsqrt(abs(x[0]) + 1); }},
      {"pow", [](Args x) { return pow(abs(x[0]), 1.5); }},
      {"erfc", [](Args x) { return erfc(x[0]); }},
      {"elu", [](Args x) { return elu(x[0]); }},
      {"softplus", [](Args x) { return softplus(x[0]); }},
      {"gelu_tanh", [](Args x) { return gelu(x[0], "tanh"); }},
  };
  Choice<> choice = draft.random().among(choices);
  choice.bound = bounds::transcendental;
  return step_of(choice, {draft.pick(holds_floats)});
}

Step drawn(Draft& draft) {
  static const Choice<> choices[] = {
      {"rand_like", [](Args x) { return rand_like(x[0]); }},
      {"randn_like", [](Args x) { return randn_like(x[0]); }},
      {"randint", [](Args x) { return randint(0, 2, x[0].sizes(), x[0].dtype()); }},
      {"dropout", [](Args x) { return x[0] * (rand(x[0].sizes()) > 0.5); }},
      {"shuffle", [](Args x) { return index_select(x[0], 0, randperm(x[0].size(0))); }},
  };
  const Choice<> choice = draft.random().among(choices);
  Step step = step_of(choice, {draft.pick()});
  step.draws = true;
  return step;
}

Step complex_parts(Draft& draft) {
  static const Choice<> choices[] = {
      {"real", [](Args x) { return real(x[0]); }, bounds::moves},
      {"imag", [](Args x) { return imag(x[0]); }, bounds::moves},
      {"conj", [](Args x) { return conj(x[0]); }, bounds::moves},
      {"view_as_real", [](Args x) { return view_as_real(x[0]); }, bounds::moves},
      {"view_as_complex", [](Args x) { return view_as_complex(stack({x[0], -x[0]}, -1)); },
       bounds::moves},
      {"rotate", [](Args x) { return x[0] * std::complex(0.0, 1.0); }},
      {"complex", [](Args x) { return complex(x[0], x[0] + 1); }},
      {"isinf", [](Args x) { return isinf(x[0]); }},
      {"sgn", [](Args x) { return sgn(x[0]); }, bounds::exact_if_real},
      {"angle", [](Args x) { return angle(x[0]); }, bounds::exact_if_real},
  };
  const Choice<> choice = draft.random().among(choices);
  return step_of(choice, {draft.pick([](const Tensor& x) { return is_inexact(x.dtype()); })});
}

Step convert(Draft& draft) {
  const DType dtype = draft.random().among(dtypes);
  return step_of(Choice<DType>{"to", [](Args x, DType target) { return to(x[0], target); }},
                 {draft.pick()}, dtype);
}

Step binary(Draft& draft) {
  static const Choice<> choices[] = {
      {"add", [](Args x) { return x[0] + x[1]; }, bounds::adds},
      {"sub", [](Args x) { return x[0] - x[1]; }, bounds::adds},
      {"mul", [](Args x) { return x[0] * x[1]; }, bounds::multiplies},
      {"div", [](Args x) { return x[0] / x[1]; }, bounds::exact_if_real},
      {"floor_divide", [](Args x) { return floor_divide(x[0], x[1]); }},
      {"remainder", [](Args x) { return x[0] % where(x[1] == 0, 3, x[1]); }},
      {"add_alpha", [](Args x) { return add(x[0], x[1], 2); }, bounds::exact_if_real},
      {"maximum", [](Args x) { return maximum(x[0], x[1]); }},
      {"minimum", [](Args x) { return minimum(x[0], x[1]); }},
      {"eq", [](Args x) { return x[0] == x[1]; }},
      {"lt", [](Args x) { return x[0] < x[1]; }},
      {"ge", [](Args x) { return x[0] >= x[1]; }},
      {"copysign", [](Args x) { return copysign(x[0], where(isnan(x[1]), 1, x[1])); }},
      {"clamp_between", [](Args x) { return clamp(x[0], x[1], 2); }},
      {"addcmul", [](Args x) { return addcmul(x[0], x[1], x[0]); }, bounds::exact_if_real},
      {"lerp", [](Args x) { return lerp(x[0], x[1], 0.25); }, bounds::exact_if_real},
      {"logical_or", [](Args x) { return logical_or(x[0], x[1]); }},
      {"bitwise_or", [](Args x) { return x[0] | x[1]; }},
      {"bitwise_and", [](Args x) { return x[0] & x[1]; }},
      {"bitwise_xor", [](Args x) { return x[0] ^ x[1]; }},
      {"left_shift", [](Args x) { return x[0] << x[1]; }},
      {"right_shift", [](Args x) { return x[0] >> x[1]; }},
      {"where", [](Args x) { return where(x[0] > 0, x[0], x[1]); }},
      {"masked_fill", [](Args x) { return masked_fill(x[0], x[1] > 1, 1); }},
  };
  // The first three come up most, as they do in real programs.
  Random& random = draft.random();
  const Choice<> choice = random.one_in(2) ? choices[random.between(0, 2)] : random.among(choices);
  const Slot left = draft.pick();
  return step_of(choice, {left, draft.pick_with(left, broadcast)});
}

Step with_literal(Draft& draft) {
  static const Choice<const Scalar&> choices[] = {
      {"add_literal", [](Args x, const Scalar& k) { return x[0] + k; }},
      {"rsub_literal", [](Args x, const Scalar& k) { return k - x[0]; }},
      {"mul_literal", [](Args x, const Scalar& k) { return x[0] * k; }},
      {"div_literal", [](Args x, const Scalar& k) { return x[0] / k; }, bounds::exact_if_real},
      {"fmod_literal", [](Args x, const Scalar& k) { return fmod(x[0], k); }},
      {"gt_literal", [](Args x, const Scalar& k) { return x[0] > k; }},
  };
  const Choice<const Scalar&> choice = draft.random().among(choices);
  const auto literal = draft.random().among<Scalar>({0, 1, -1, 2, 3, 0.0, 1.0, 0.5, true});
  return step_of(choice, {draft.pick()}, literal);
}

// Views and copies.

/// The piece that `k` picks, however many there are.
Tensor piece(const Tensors& pieces, std::int64_t k) {
  return pieces.at(k % pieces.size());
}

Step rearrange(Draft& draft) {
  // The axes are in range, and may be the same; k is from 1 to 3.
  static const Choice<Axis, Axis, Count> choices[] = {
      {"transpose", [](Args x, Axis a, Axis b, Count) { return transpose(x[0], a, b); }},
      {"movedim", [](Args x, Axis a, Axis b, Count) { return movedim(x[0], a, b); }},
      {"flatten", [](Args x, Axis a, Axis b, Count) { return flatten(x[0], a, b); }},
      {"diagonal", [](Args x, Axis a, Axis b, Count k) { return diagonal(x[0], k - 2, a, b); }},
      {"unsqueeze", [](Args x, Axis a, Axis, Count) { return unsqueeze(x[0], a); }},
      {"squeeze", [](Args x, Axis a, Axis, Count) { return squeeze(x[0], a); }},
      {"contiguous", [](Args x, Axis, Axis, Count) { return contiguous(x[0]); }},
      {"view_flat", [](Args x, Axis, Axis, Count) { return view(x[0], {x[0].numel()}); }},
      {"reshape_reversed",
       [](Args x, Axis, Axis, Count) {
         Sizes sizes = x[0].sizes();
         std::ranges::reverse(sizes);
         return reshape(x[0], sizes);
       }},
      {"unflatten",
       [](Args x, Axis a, Axis, Count k) {
         const Size groups = x[0].size(a) / k;
         return unflatten(narrow(x[0], a, 0, groups * k), a, {groups, k});
       }},
      {"expand",
       [](Args x, Axis, Axis, Count k) {
         Sizes sizes = x[0].sizes();
         sizes.insert(sizes.begin(), k);
         return expand(x[0], sizes);
       }},
      {"slice_from", [](Args x, Axis a, Axis, Count k) { return slice(x[0], a, k); }},
      {"slice_to", [](Args x, Axis a, Axis, Count k) { return slice(x[0], a, {}, -k); }},
      {"slice_step", [](Args x, Axis a, Axis, Count k) { return slice(x[0], a, k - 1, {}, k); }},
      {"narrow_half", [](Args x, Axis a, Axis,
                         Count) { return narrow(x[0], a, x[0].size(a) / 3, x[0].size(a) / 2); }},
      {"select", [](Args x, Axis a, Axis, Count k) { return select(x[0], a, k - 2); }},
      {"unfold", [](Args x, Axis a, Axis, Count k) { return unfold(x[0], a, k, 2); }},
      {"chunk", [](Args x, Axis a, Axis, Count k) { return piece(chunk(x[0], k + 1, a), k); }},
      {"unsafe_chunk",
       [](Args x, Axis a, Axis, Count k) { return piece(unsafe_chunk(x[0], 2, a), k); }},
      {"split", [](Args x, Axis a, Axis,
                   Count k) { return piece(split(x[0], x[0].size(a) / 3 + 1, a), k); }},
      {"tensor_split",
       [](Args x, Axis a, Axis, Count k) { return piece(tensor_split(x[0], 3, a), k); }},
      {"flip", [](Args x, Axis a, Axis, Count) { return flip(x[0], a); }},
      {"roll", [](Args x, Axis a, Axis, Count k) { return roll(x[0], {k}, a); }},
      {"repeat",
       [](Args x, Axis, Axis, Count k) {
         Sizes counts(std::max<std::int64_t>(x[0].rank(), 1), Size(1));
         counts.back() = k;
         return repeat(x[0], counts);
       }},
  };
  auto choice = draft.random().among(choices);
  choice.bound = bounds::moves;
  const Slot x = draft.pick();
  const Axis first = draft.pick_axis(x);
  const Axis second = draft.pick_axis(x);
  return step_of(choice, {x}, first, second, draft.random().between(1, 3));
}

Step padding(Draft& draft) {
  Random& random = draft.random();
  const Slot padded = draft.pick(has_axes);
  const std::string mode =
      random.among({"constant", "constant", "reflect", "replicate", "circular"});
  Integers amounts(2 * random.between(1, std::min<std::int64_t>(draft.rank(padded), 2)));
  for (std::int64_t& amount : amounts) {
    amount = random.among({0, 0, 1, 1, 2, 9, -1});
  }
  const auto apply = [=](Args x) {
    return mode == "constant" ? pad(x[0], amounts, mode, 1) : pad(x[0], amounts, mode);
  };
  return {"pad_" + mode, {padded}, apply, bounds::moves};
}

Step join(Draft& draft) {
  static const Choice<Axis> choices[] = {
      {"cat", [](Args x, Axis axis) { return cat({x[0], x[1]}, axis); }},
      {"cat_three", [](Args x, Axis axis) { return cat({x[1], x[0], x[1]}, axis); }},
      {"stack", [](Args x, Axis axis) { return stack({x[0], x[1]}, axis); }},
  };
  const Choice<Axis> choice = draft.random().among(choices);
  const Slot first = draft.pick();
  const Slot second = draft.pick_with(
      first, [](const Tensor& left, const Tensor& right) { return left.rank() == right.rank(); });
  return step_of(choice, {first, second}, draft.pick_axis(first));
}

// Writes. Their targets are any tensors so far: inputs, temporaries, and views of either.

Step write(Draft& draft) {
  static const Choice<> choices[] = {
      {"copy_", [](Args x) { return copy_(x[0], x[1]); }},
      {"add_", [](Args x) { return add_(x[0], x[1]); }},
      {"mul_", [](Args x) { return mul_(x[0], x[1]); }},
      {"masked_fill_", [](Args x) { return masked_fill_(x[0], x[1] > 0, 1); }},
  };
  const Choice<> choice = draft.random().among(choices);
  const Slot target = draft.pick();
  Step step = step_of(choice, {target, draft.pick_with(target, fits_into)});
  step.writes = true;
  return step;
}

Step write_alone(Draft& draft) {
  static const Choice<Axis> choices[] = {
      {"fill_", [](Args x, Axis) { return fill_(x[0], 1); }},
      {"neg_", [](Args x, Axis) { return neg_(x[0]); }},
      {"increment_", [](Args x, Axis) { return add_(x[0], 1); }},
      {"reverse_", [](Args x, Axis a) { return copy_(x[0], flip(x[0], a)); }},
      {"shift_", [](Args x, Axis a) { return copy_(slice(x[0], a, 1), slice(x[0], a, {}, -1)); }},
      {"double_odd_", [](Args x, Axis a) { return mul_(slice(x[0], a, 1, {}, 2), 2); }},
      {"zero_piece_", [](Args x, Axis a) { return zero_(unsafe_chunk(x[0], 3, a).back()); }},
  };
  const Choice<Axis> choice = draft.random().among(choices);
  const Slot target = draft.pick();
  Step step = step_of(choice, {target}, draft.pick_axis(target));
  step.writes = true;
  return step;
}

// Ops over rows.

/// Which of two zeros an extreme finds depends on the order of the search.
Tensor without_negative_zero(const Tensor& x) {
  return holds_floats(x) ? x + 0 : x;
}

/// Factors whose product does not round.
Tensor factors_of(const Tensor& x) {
  if (is_complex(x.dtype())) {
    return sign(real(x)) * std::complex(0.0, 1.0);
  }
  return holds_floats(x) ? sign(x) : x;
}

Step reduction(Draft& draft) {
  static const Choice<const Dims&, bool> choices[] = {
      {"sum", [](Args x, const Dims& d, bool keep) { return sum(x[0], d, keep); }, bounds::sums},
      {"mean", [](Args x, const Dims& d, bool keep) { return mean(x[0], d, keep); }, bounds::sums},
      {"prod", [](Args x, const Dims& d, bool keep) { return prod(factors_of(x[0]), d, keep); },
       bounds::exact_if_real},
      {"amax",
       [](Args x, const Dims& d, bool keep) { return without_negative_zero(amax(x[0], d, keep)); },
       bounds::moves},
      {"amin",
       [](Args x, const Dims& d, bool keep) { return without_negative_zero(amin(x[0], d, keep)); },
       bounds::moves},
      {"any", [](Args x, const Dims& d, bool keep) { return any(x[0], d, keep); }},
      {"all", [](Args x, const Dims& d, bool keep) { return all(x[0], d, keep); }},
      {"var", [](Args x, const Dims& d, bool keep) { return var(x[0], d, 0, keep); },
       bounds::row_statistic},
      {"std", [](Args x, const Dims& d, bool keep) { return frit::std(x[0], d, 0, keep); },
       bounds::row_statistic},
      {"logsumexp", [](Args x, const Dims& d, bool keep) { return logsumexp(x[0], d, keep); },
       bounds::row_statistic},
      {"vector_norm",
       [](Args x, const Dims& d, bool keep) { return vector_norm(x[0], 2, d, keep); },
       bounds::row_statistic},
  };
  Random& random = draft.random();
  const auto choice = random.one_in(3) ? choices[0] : random.among(choices);
  const Slot x = draft.pick();
  Integers axes = random.permutation(draft.rank(x));
  axes.resize(std::min<std::size_t>(axes.size(), random.among({1, 1, 1, 2, 3})));
  return step_of(choice, {x}, axes, random.one_in(2));
}

Step along_axis(Draft& draft) {
  static const Choice<Axis> choices[] = {
      {"argmax", [](Args x, Axis a) { return argmax(x[0], a); }},
      {"argmin_flat", [](Args x, Axis) { return argmin(x[0]); }},
      {"min_indices", [](Args x, Axis a) { return std::get<1>(min(x[0], a, true)); }},
      {"cumsum", [](Args x, Axis a) { return cumsum(x[0], a); }, bounds::scans},
      {"cumprod", [](Args x, Axis a) { return cumprod(factors_of(x[0]), a); },
       bounds::exact_if_real},
      {"softmax", [](Args x, Axis a) { return softmax(x[0], a); }, bounds::row_statistic},
      {"log_softmax", [](Args x, Axis a) { return log_softmax(x[0], a); }, bounds::row_statistic},
      {"normalize", [](Args x, Axis a) { return normalize(x[0], 2, a); }, bounds::row_statistic},
      // Exact programs with the structure of softmax: a reduction that its own input meets again.
      {"less_sum", [](Args x, Axis a) { return x[0] - sum(to(x[0], DType::i32), a, true); }},
      {"count_maxima", [](Args x, Axis a) { return sum(x[0] == amax(x[0], a, true), a); }},
  };
  const Choice<Axis> choice = draft.random().among(choices);
  const Slot x = draft.pick();
  return step_of(choice, {x}, draft.pick_axis(x));
}

Step normalisation(Draft& draft) {
  static const Choice<> choices[] = {
      {"layer_norm",
       [](Args x) {
         const Tensor weight = to(arange(x[0].size(-1)) % 3, x[0].dtype());
         return layer_norm(x[0], weight.sizes(), weight);
       }},
      {"rms_norm", [](Args x) { return rms_norm(x[0], {x[0].size(-1)}); }},
      {"group_norm", [](Args x) { return group_norm(flatten(x[0], 0, -2), 2); }},
      {"cross_entropy",
       [](Args x) {
         const Tensor rows = flatten(x[0], 0, -2);
         return cross_entropy(rows, argmin(rows, 1), {.reduction = "none"});
       }},
      {"softmax_rows", [](Args x) { return softmax(x[0], -1); }},
  };
  Choice<> choice = draft.random().among(choices);
  choice.bound = bounds::row_statistic;
  return step_of(choice, {draft.pick(holds_floats)});
}

/// Indices made of any data. Unless `may_stray`, they are in range when there is any range.
Tensor indices_from(const Tensor& data, const Size& limit, bool may_stray) {
  return may_stray ? to(data, DType::i64) : to(data, DType::i64) % sym_max(limit, 1);
}

Step lookup(Draft& draft) {
  static const Choice<Axis, bool> choices[] = {
      {"gather",
       [](Args x, Axis a, bool stray) {
         return gather(x[0], a, indices_from(x[1], x[0].size(a), stray));
       }},
      {"take_along_dim",
       [](Args x, Axis a, bool stray) {
         return take_along_dim(x[0], indices_from(x[1], x[0].size(a), stray), a);
       }},
      {"index_select",
       [](Args x, Axis a, bool stray) {
         return index_select(x[0], a, flatten(indices_from(x[1], x[0].size(a), stray)));
       }},
      {"embedding",
       [](Args x, Axis, bool stray) {
         return embedding(indices_from(x[1], x[0].size(0), stray), x[0]);
       }},
      {"index",
       [](Args x, Axis a, bool stray) {
         return index(x[0], {indices_from(x[1], x[0].size(a), stray) - 1}, a);
       }},
  };
  const auto choice = draft.random().among(choices);
  const Slot source = draft.pick(has_axes);
  const Slot data = draft.pick_with(source, have_small_product);
  const Axis axis = draft.pick_axis(source);
  return step_of(choice, {source, data}, axis, draft.random().one_in(4));
}

/// Whether linear(left, right) is small, for a right side that may be a batch.
bool share_last_axis(const Tensor& left, const Tensor& right) {
  if (!has_axes(right) || left.size(-1) != right.size(-1) || left.dtype() != right.dtype()) {
    return false;
  }
  const auto rows = [](const Tensor& x) { return x.numel() / sym_max(x.size(-1), 1); };
  return left.numel() > 0 ? left.numel() * rows(right) <= 40 * max_elements
                          : !has_matrices(right) || right.size(-2) <= 130;
}

Step product(Draft& draft) {
  static const Choice<> choices[] = {
      {"linear", [](Args x) { return linear(x[0], x[1]); }},
      {"matmul_transposed", [](Args x) { return matmul(x[0], transpose(x[1], -1, -2)); }},
      {"matmul", [](Args x) { return matmul(x[0], contiguous(movedim(x[1], -1, -2))); }},
  };
  Choice<> choice = draft.random().among(choices);
  choice.bound = bounds::contracts;
  const Slot left = draft.pick(has_axes);
  return step_of(choice, {left, draft.pick_with(left, share_last_axis)});
}

}  // namespace

const std::vector<Recipe>& recipes() {
  static const std::vector<Recipe> table = {
      {6, unary},
      {2, transcendental},
      {3, convert},
      {12, binary},
      {3, with_literal},
      {14, rearrange},
      {2, padding},
      {3, join},
      {4, write},
      {3, write_alone},
      {7, reduction},
      {5, along_axis},
      {2, normalisation},
      {4, lookup},
      {6, product},
      {4, complex_parts},
      {5, scattering},
      {3, ordering},
      {1, real_transcendental},
      {1, drawn},
      {4, dense_layer},
      {2, attention},
      {3, convolution},
      {3, pooling},
      {1, resampling},
  };
  return table;
}

}  // namespace frit::fuzz
