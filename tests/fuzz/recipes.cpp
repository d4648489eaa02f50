// The steps that random programs are made of. A recipe draws everything random before it returns:
// its function runs many times, on tensors of other sizes and on traced ones.

#include <algorithm>
#include <cmath>
#include <complex>

#include "fuzz/bounds.h"
#include "fuzz/linalg_recipes.h"
#include "fuzz/op_call.h"
#include "fuzz/special_recipes.h"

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

// Any op, by its schema.

/// Now and then with a cast, as an op may take none of the dtypes at hand.
OpCall call_of_op(Draft& draft) {
  Random& random = draft.random();
  const Slot slot = draft.pick();
  return {draft, draft.op(), random.one_in(5) ? draft.keep_as(slot, random.among(dtypes)) : slot};
}

template <ErrorBound bound>
Step by_schema(Draft& draft) {
  return call_of_op(draft).step(bound);
}

Step extreme(Draft& draft) {
  return call_of_op(draft).without_negative_zero().step(bounds::exact);
}

/// On integers, since the bits of a NaN are not defined.
Step hashing(Draft& draft) {
  const auto apply = [](Args x) { return hash_tensor(cumsum(x[0] != 0, 0), -1); };
  return {"hash_tensor", {draft.pick()}, apply, bounds::exact};
}

// Pointwise ops.

Step unary(Draft& draft) {
  static const Choice<> choices[] = {
      {"neg", [](Args x) { return -x[0]; }, bounds::moves},
      {"abs", [](Args x) { return abs(x[0]); }, bounds::measures},
      {"relu", [](Args x) { return relu(x[0]); }, bounds::moves},
      {"clamp", [](Args x) { return clamp(x[0], 0, 3); }, bounds::moves},
      {"clone", [](Args x) { return clone(x[0]); }, bounds::moves},
      {"hardtanh", [](Args x) { return hardtanh(x[0], 0, 2); }, bounds::moves},
      {"triu", [](Args x) { return triu(x[0], 1); }, bounds::moves},
      {"add_eye", [](Args x) { return x[0] + eye(x[0].size(-2), x[0].size(-1), x[0].dtype()); }},
      {"tril", [](Args x) { return tril(x[0]); }, bounds::moves},
      {"add_number", [](Args x) { return x[0] + x.number; }},
      {"mul_number", [](Args x) { return x[0] * x.number; }},
      {"add_count", [](Args x) { return x[0] + x.count; }},
      {"add_numel", [](Args x) { return x[0] + x[0].numel() % 5; }},
      {"add_arange", [](Args x) { return x[0] + arange(x[0].size(-1)) % 7; }},
  };
  const Choice<> choice = draft.random().among(choices);
  return step_of(choice, {draft.pick()});
}

Step drawn(Draft& draft) {
  static const Choice<> choices[] = {
      {"dropout", [](Args x) { return x[0] * (rand(x[0].sizes()) > 0.5); }},
      {"shuffle", [](Args x) { return index_select(x[0], 0, randperm(x[0].size(0))); }},
  };
  const Choice<> choice = draft.random().among(choices);
  Step step = step_of(choice, {draft.pick()});
  step.draws = true;
  return step;
}

/// Weights of 1 and 2 have exact sums. Among many draws without replacement, two might nearly tie.
Step sampling(Draft& draft) {
  OpCall call(draft, draft.op(), draft.pick(has_axes));
  call.derived("input", [](Args x) { return to(x[0] != 0, DType::f32) + 1; });
  const bool replacement = draft.random().one_in(2);
  if (!replacement) {
    call.value("num_samples", Scalar(1));
  }
  return call.value("replacement", Scalar(replacement)).step(bounds::exact);
}

Step trials(Draft& draft) {
  const auto chances = [](Args x) { return to(x[0] != 0, DType::f32) / 2 + 0.25; };
  OpCall call = call_of_op(draft);
  if (draft.random().one_in(2)) {
    return call.derived("p", chances).step(bounds::exact);
  }
  return call.derived("input", chances).value("p", std::nullopt).step(bounds::exact);
}

/// The draws that a bound is worked out from are not those of the program, and these distributions
/// have long tails. So the results are clamped, and the bound does not read them.
Step long_tailed(Draft& draft) {
  constexpr ErrorBound bound = [](const Trial& trial) -> std::optional<double> {
    return trial.result.dtype() == DType::f64 ? 1e-13 : 2e-5;
  };
  // In f32, a geometric draw could be within rounding of the step from one integer to the next.
  const bool is_wide = draft.op() == "geometric" || draft.random().one_in(2);
  OpCall call(draft, draft.op(), draft.keep_as(draft.pick(), is_wide ? DType::f64 : DType::f32));
  Step step = call.step(bound);
  step.apply = [drawn = step.apply](Args x) { return clamp(drawn(x), -4, 4); };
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
  };
  const Choice<> choice = draft.random().among(choices);
  return step_of(choice, {draft.pick([](const Tensor& x) { return is_inexact(x.dtype()); })});
}

Step binary(Draft& draft) {
  static const Choice<> choices[] = {
      {"add", [](Args x) { return x[0] + x[1]; }, bounds::adds},
      {"sub", [](Args x) { return x[0] - x[1]; }, bounds::adds},
      {"mul", [](Args x) { return x[0] * x[1]; }, bounds::multiplies},
      {"remainder", [](Args x) { return x[0] % where(x[1] == 0, 3, x[1]); }},
      {"where", [](Args x) { return where(x[0] > 0, x[0], x[1]); }},
  };
  // The first three come up most, as they do in real programs.
  Random& random = draft.random();
  const Choice<> choice = random.one_in(2) ? choices[random.between(0, 2)] : random.among(choices);
  const Slot left = draft.pick();
  return step_of(choice, {left, draft.pick_with(left, broadcast)});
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

/// Factors whose product does not round.
Tensor factors_of(const Tensor& x) {
  if (is_complex(x.dtype())) {
    return sign(real(x)) * std::complex(0.0, 1.0);
  }
  return holds_floats(x) ? sign(x) : x;
}

Step multiplication(Draft& draft) {
  return call_of_op(draft)
      .derived("input", [](Args x) { return factors_of(x[0]); })
      .step(bounds::multiplied);
}

/// The rows are sorted beforehand, or else come with a `sorter`.
Step searching(Draft& draft) {
  const Slot rows = draft.pick(has_axes);
  const bool is_batch = draft.op() == "searchsorted" && draft.random().one_in(2);
  const auto sequence = [=](Args x) { return is_batch ? x[0] : flatten(x[0]); };
  const auto sorted = [=](Args x) { return std::get<0>(sort(sequence(x))); };
  OpCall call(draft, draft.op(), rows);
  call.tensor("input", draft.pick()).derived("boundaries", sorted);
  if (draft.random().one_in(2)) {
    call.derived("sorted_sequence", sorted).value("sorter", std::nullopt);
  } else {
    call.derived("sorted_sequence", sequence).derived("sorter", [=](Args x) {
      return argsort(sequence(x));
    });
  }
  return call.step(bounds::exact);
}

Step along_axis(Draft& draft) {
  static const Choice<Axis> choices[] = {
      {"amax", [](Args x, Axis a) { return amax(x[0], a) + 0; }, bounds::moves},
      // Exact programs with the structure of softmax: a reduction that its own input meets again.
      {"less_sum", [](Args x, Axis a) { return x[0] - sum(to(x[0], DType::i32), a, true); }},
      {"count_maxima", [](Args x, Axis a) { return sum(x[0] == amax(x[0], a, true), a); }},
  };
  const Choice<Axis> choice = draft.random().among(choices);
  const Slot x = draft.pick();
  return step_of(choice, {x}, draft.pick_axis(x));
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

Step outer_product(Draft& draft) {
  const Slot left = draft.pick();
  OpCall call(draft, draft.op(), left);
  call.operand(draft.pick_with(left, [](const Tensor& x, const Tensor& y) {
    return x.numel() * y.numel() <= max_elements;
  }));
  return call.derived("input", [](Args x) { return flatten(x[0]); })
      .derived("vec2", [](Args x) { return flatten(x[1]); })
      .step(bounds::exact);
}

Step dot_product(Draft& draft) {
  const Slot left =
      draft.keep({"flatten", {draft.pick()}, [](Args x) { return flatten(x[0]); }, bounds::moves});
  const Slot right =
      draft.keep({"flip", {left}, [](Args x) { return flip(x[0], 0); }, bounds::moves});
  return OpCall(draft, draft.op(), left).tensor("tensor", right).step(bounds::contracts);
}

Step distances(Draft& draft) {
  const Slot left = draft.pick(
      [](const Tensor& x) { return has_matrices(x) && holds_floats(x) && x.size(-2) <= 300; });
  OpCall call(draft, draft.op(), left);
  return call.tensor("x2", draft.pick_with(left, share_last_axis)).step(bounds::row_statistic);
}

Step pairing(Draft& draft) {
  const Slot pairs = draft.keep({"stack",
                                 {draft.pick(holds_floats)},
                                 [](Args x) { return stack({x[0], -x[0]}, -1); },
                                 bounds::moves});
  return OpCall(draft, draft.op(), pairs).step(bounds::moves);
}

/// Sizes that depend on data, and the reductions that need none.
Step selecting(Draft& draft) {
  static const Choice<> choices[] = {
      {"masked_select", [](Args x) { return masked_select(x[0], x[0] != 0); }, bounds::moves},
      {"nonzero", [](Args x) { return nonzero(x[0]); }},
      {"unique", [](Args x) { return unique_all(to(x[0] != 1, DType::i32)).counts; }},
      {"masked_any", [](Args x) { return any(masked_select(x[0], x[0] != 0) != 1); }},
  };
  const Slot x = draft.pick();
  if (draft.random().one_in(2)) {
    return step_of(draft.random().among(choices), {x});
  }
  OpCall call(draft, "masked_select_static", x);
  return call.derived("mask", [](Args x) { return x[0] != 0; })
      .value("dim", Scalar(0))
      .value("is_whole", Scalar(false))
      .step(bounds::moves);
}

Step numbering(Draft& draft) {
  const Slot total =
      draft.keep({"sum", {draft.pick()}, [](Args x) { return sum(x[0]); }, bounds::sums});
  return OpCall(draft, draft.op(), total).step(bounds::exact);
}

}  // namespace

Recipe default_recipe() {
  return {0, by_schema<bounds::exact>};
}

const std::vector<Recipe>& recipes() {
  static const std::vector<Recipe> table = {
      // What real programs are full of, and what can follow an inexact step.
      {5, unary},
      {10, binary},
      {14, rearrange},
      {2, padding},
      {5, write},
      {4, write_alone},
      {2, along_axis},
      {2, complex_parts},
      {1, drawn},
      {4, control_flow},
      {3, product},

      {4, by_schema<bounds::exact>, "to"},
      {4, by_schema<bounds::exact>, "cat stack"},
      {4, by_schema<bounds::exact>, "slice narrow permute reshape expand flip pad select"},
      {4, by_schema<bounds::exact>, "mul where masked_fill maximum clamp lt eq floor_divide"},
      {3, by_schema<bounds::exact>, "any all argmax argmin sort topk cummax"},
      {1, by_schema<bounds::exact>, "median median.dim nanmedian nanmedian.dim mode kthvalue"},
      {4, by_schema<bounds::exact_if_real>,
       "add sub div lerp addcmul addcdiv abs sgn angle reciprocal sqrt rsqrt linspace.Tensor"},
      {0, by_schema<bounds::exact_without_nan>, "copysign signbit bitcast"},
      {2, by_schema<bounds::elementary>,
       "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh "
       "acosh atanh erf erfc pow hypot ldexp"},
      {1, by_schema<bounds::special>, "lgamma digamma polygamma erfinv erfcx ndtri i0 i1 i0e i1e"},
      {0, by_schema<bounds::special>,
       "bessel_j0 bessel_j1 bessel_y0 bessel_y1 modified_bessel_k0 modified_bessel_k1 airy_ai "
       "scaled_modified_bessel_k0 scaled_modified_bessel_k1 spherical_bessel_j0 logcumsumexp"},
      {0, iterating,
       "zeta igamma igammac chebyshev_polynomial_t chebyshev_polynomial_u chebyshev_polynomial_v "
       "chebyshev_polynomial_w shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u "
       "shifted_chebyshev_polynomial_v shifted_chebyshev_polynomial_w hermite_polynomial_h "
       "hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p"},
      {0, binning, "histogram histogram.bins_tensor histogram_bin_edges histogramdd"},
      {0, transcribing, "ctc_loss"},
      {0, windowing,
       "interpolate.antialias upsample_antialiased_backward fractional_max_pool2d "
       "fractional_max_pool3d"},
      {1, by_schema<bounds::transcendental>, "sigmoid silu gelu elu elu_backward softplus polar"},
      {6, by_schema<bounds::sums>, "sum mean"},
      {2, by_schema<bounds::scans>, "cumsum"},
      {2, by_schema<bounds::row_statistic>, "var std var_mean vector_norm normalize"},
      {2, by_schema<bounds::weighs>, "softmax _safe_softmax log_softmax logsumexp"},
      {3, extreme, "amax amin max min max.dim min.dim"},
      {0, hashing, "hash_tensor"},
      {1, multiplication, "prod cumprod"},
      {1, searching, "searchsorted bucketize"},
      {0, sampling, "multinomial"},
      {0, trials, "bernoulli"},
      {0, long_tailed, "exponential log_normal cauchy geometric"},
      {0, outer_product, "outer"},
      {0, dot_product, "dot"},
      {0, distances, "_cdist_forward _pdist_forward"},
      {0, pairing, "view_as_complex"},
      {1, selecting, "masked_select_static"},
      {0, numbering, "as_number"},

      {3, lookup, "gather take_along_dim index_select embedding index"},
      {3, scattering,
       "scatter scatter_add scatter_reduce index_put index_copy index_add index_reduce index_fill "
       "masked_scatter embedding_dense_backward"},
      {0, bagging,
       "embedding_bag _embedding_bag _embedding_bag_backward "
       "_embedding_bag_per_sample_weights_backward"},
      {1, segmenting, "segment_reduce"},
      {0, renormalising, "embedding_renorm"},
      {0, counting, "bincount repeat_interleave"},
      {0, histogram, "histc"},
      {1, view_scattering, "slice_scatter select_scatter diagonal_scatter"},

      {1, experts, "grouped_mm"},
      {4, dense_layer, "linear matmul mm bmm addmm"},
      {2, attention,
       "scaled_dot_product_attention attention_with_dropout attention_with_logsumexp "
       "attention_backward"},
      {2, normalisation, "layer_norm rms_norm group_norm"},
      {1, loss, "nll_loss cross_entropy"},
      {0, probability_loss, "binary_cross_entropy"},
      {0, loss_gradient, "nll_loss_backward"},
      {0, linear_algebra,
       "linalg_cholesky linalg_cholesky_ex linalg_lu_factor linalg_lu_factor_ex linalg_lu "
       "lu_unpack "
       "linalg_qr geqrf linalg_householder_product ormqr linalg_eigh linalg_eigvalsh linalg_eig "
       "linalg_eigvals linalg_svd linalg_svdvals linalg_solve linalg_solve_ex "
       "linalg_solve_triangular linalg_lu_solve cholesky_solve cholesky_inverse linalg_inv "
       "linalg_inv_ex linalg_det linalg_slogdet logdet linalg_tensorinv linalg_tensorsolve "
       "linalg_pinv linalg_matrix_rank linalg_lstsq linalg_norm linalg_norm.named "
       "linalg_matrix_norm linalg_matrix_norm.named linalg_cond linalg_cond.named "
       "linalg_matrix_exp linalg_matrix_power einsum tensordot linalg_multi_dot trace kron "
       "linalg_vecdot linalg_cross linalg_vander linalg_ldl_factor linalg_ldl_factor_ex "
       "linalg_ldl_solve linalg_polar linalg_matrix_sqrth"},
      {0, fourier_transform,
       "fft_fft fft_fft2 fft_fftn fft_ifft fft_ifft2 fft_ifftn fft_rfft fft_rfft2 fft_rfftn "
       "fft_irfft fft_irfft2 fft_irfftn fft_hfft fft_hfft2 fft_hfftn fft_ihfft fft_ihfft2 "
       "fft_ihfftn stft istft hann_window hamming_window"},
      {1, quantization, "quantize dequantize"},
      {1, quantized_layer, "quantized_linear"},
      {2, convolution,
       "convolution convolution_backward conv1d conv2d conv3d conv1d.padding conv2d.padding "
       "conv3d.padding conv_transpose1d conv_transpose2d conv_transpose3d"},
      {1, pooling,
       "max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices "
       "max_pool3d_with_indices max_pool2d_with_indices_backward max_pool3d_with_indices_backward "
       "avg_pool1d avg_pool2d avg_pool3d avg_pool2d_backward avg_pool3d_backward"},
      {0, pooling,
       "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d "
       "adaptive_max_pool1d_with_indices adaptive_max_pool2d_with_indices "
       "adaptive_max_pool3d_with_indices adaptive_max_pool2d_backward adaptive_max_pool3d_backward "
       "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_avg_pool2d_backward "
       "adaptive_avg_pool3d_backward"},
      {1, resampling, "interpolate grid_sample"},
      {0, resampling_gradient,
       "upsample_backward reflection_pad_backward replication_pad_backward"},
  };
  return table;
}

}  // namespace frit::fuzz
