#include "fuzz/bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace frit::fuzz::bounds {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The gap between 1 and the next number.
double epsilon_of(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case DType::f64:
    case DType::c128:
      return std::ldexp(1, -52);
    case DType::f16:
      return std::ldexp(1, -10);
    case DType::bf16:
      return std::ldexp(1, -7);
    default:
      return std::ldexp(1, -23);
  }
}

/// The power of two that makes all finite elements whole, or infinity if it is large.
double grain_of(const Tensor& tensor) {
  constexpr double finest = 1024;
  double scale = 1;
  for (const double value : parts_of(tensor)) {
    while (std::isfinite(value) && value * scale != std::trunc(value * scale)) {
      scale *= 2;
      if (scale > finest) {
        return infinity;
      }
    }
  }
  return scale;
}

/// The largest finite magnitude, in units of the finest power of two that any element needs.
double steps_of(const Tensor& tensor) {
  return magnitude_of(tensor) * grain_of(tensor);
}

/// The epsilon of the dtype that the work for `result` is done in.
double working_epsilon(const Tensor& result) {
  return std::min(epsilon_of(result), std::ldexp(1, -23));
}

/// Whether integers up to `steps` are all representable in the dtype in which `result` is summed.
bool never_rounds(double steps, const Tensor& result) {
  return steps <=
         std::ldexp(1, result.dtype() == DType::f64 || result.dtype() == DType::c128 ? 53 : 24);
}

bool involves_complex(const Trial& trial) {
  return is_complex(trial.result.dtype()) ||
         std::ranges::any_of(trial.operands, is_complex, &Tensor::dtype);
}

/// How many real products make each part of one product.
double products_per_part(const Trial& trial) {
  return involves_complex(trial) ? 2 : 1;
}

double worst_error(const Trial& trial) {
  return trial.errors.empty() ? 0 : std::ranges::max(trial.errors);
}

/// Finite, and far from overflow, so that a small error stays small.
bool is_tame(const Tensor& tensor, double limit = 1e6) {
  return std::ranges::all_of(parts_of(tensor),
                             [&](double value) { return std::fabs(value) <= limit; });
}

/// Adds both sides' rounding of the result to an error that the operands pass on.
std::optional<double> rounded(const Trial& trial, double inherited) {
  if (!is_inexact(trial.result.dtype()) || !is_tame(trial.result) ||
      !std::ranges::all_of(trial.operands, [](const Tensor& x) { return is_tame(x); })) {
    return std::nullopt;
  }
  const double rounding = epsilon_of(trial.result) * (magnitude_of(trial.result) + inherited);
  return inherited + rounding + std::numeric_limits<float>::min();
}

double product_error(const Trial& trial) {
  const double left = magnitude_of(trial.operands[0]) + trial.errors[0];
  const double right = magnitude_of(trial.operands[1]) + trial.errors[1];
  const double inherited = trial.errors[0] * right + trial.errors[1] * left;
  // The two products of a complex part may cancel, and leave their rounding errors.
  return involves_complex(trial) && inherited > 0
             ? 2 * (inherited + epsilon_of(trial.result) * left * right)
             : inherited;
}

/// What goes into a sum, at worst.
struct Terms {
  double count;
  double steps;
  double magnitude;
  double error;
};

std::optional<double> total(const Trial& trial, const Terms& terms) {
  const bool is_exact =
      !is_inexact(trial.result.dtype()) || never_rounds(terms.count * terms.steps, trial.result);
  if (worst_error(trial) == 0 && is_exact) {
    return 0;
  }
  const double largest = terms.count * (terms.magnitude + terms.error);
  return rounded(trial, terms.count * (terms.error + epsilon_of(trial.result) * largest));
}

std::optional<double> total_of_first(const Trial& trial, std::int64_t count) {
  const Tensor& x = trial.operands[0];
  return total(trial, {static_cast<double>(count), steps_of(x), magnitude_of(x), trial.errors[0]});
}

std::optional<double> total_of_products(const Trial& trial, std::int64_t count) {
  const Tensor& left = trial.operands[0];
  const Tensor& right = trial.operands[1];
  // Which parts of a complex product an infinity turns to NaN depends on the order of the work.
  if (involves_complex(trial) && !(is_tame(left) && is_tame(right))) {
    return std::nullopt;
  }
  Terms terms{.count = static_cast<double>(count) * products_per_part(trial),
              .steps = 0,
              .magnitude = magnitude_of(left) * magnitude_of(right),
              .error = product_error(trial)};
  double grain = grain_of(left) * grain_of(right);
  if (trial.operands.size() > 2) {
    terms.count += 1;
    terms.magnitude = std::max(terms.magnitude, magnitude_of(trial.operands[2]));
    terms.error = std::max(terms.error, trial.errors[2]);
    grain *= grain_of(trial.operands[2]);
  }
  terms.steps = terms.magnitude * grain;
  return total(trial, terms);
}

std::int64_t longest_axis(const Tensor& tensor) {
  std::int64_t longest = 1;
  for (const Size& size : tensor.sizes()) {
    longest = std::max<std::int64_t>(longest, size);
  }
  return longest;
}

std::int64_t elements_per_result(const Trial& trial) {
  return trial.operands[0].numel() / sym_max(trial.result.numel(), 1);
}

/// The same, with 0 for what is not finite. Such results must still be eager's exactly.
Trial finite_part(Trial trial) {
  const auto make_finite = [](Tensor& x) {
    x = is_floating(x.dtype()) ? where(isfinite(x), x, 0) : x;
  };
  std::ranges::for_each(trial.operands, make_finite);
  make_finite(trial.result);
  return trial;
}

/// By how many roundings a weight of attention may be off. An error in a score is a relative error
/// in its weight.
std::optional<double> roundings_in_weights(const Trial& trial) {
  const Tensor& query = trial.operands[0];
  const Tensor& key = trial.operands[1];
  const auto width = static_cast<double>(query.size(-1));
  const double score = width * magnitude_of(query) * magnitude_of(key);
  if (worst_error(trial) > 0 ||
      !never_rounds(score * grain_of(query) * grain_of(key), trial.result)) {
    return std::nullopt;
  }
  return 4 * score + static_cast<double>(key.size(-2)) + 32;
}

}  // namespace

double magnitude_of(const Tensor& tensor) {
  double largest = 0;
  for (const double value : parts_of(tensor)) {
    largest = std::isfinite(value) ? std::max(largest, std::fabs(value)) : largest;
  }
  return largest;
}

std::optional<double> independent(const Trial& /*trial*/) {
  return 0;
}

std::optional<double> exact(const Trial& trial) {
  return worst_error(trial) == 0 ? std::optional(0.0) : std::nullopt;
}

std::optional<double> exact_without_nan(const Trial& trial) {
  const auto has_nan = [](const Tensor& x) { return any(isnan(x)).item<bool>(); };
  return std::ranges::any_of(trial.operands, has_nan) ? std::nullopt : exact(trial);
}

std::optional<double> exact_if_real(const Trial& trial) {
  return involves_complex(trial) ? transcendental(trial) : exact(trial);
}

std::optional<double> multiplied(const Trial& trial) {
  const bool may_round = is_inexact(trial.result.dtype()) && !is_tame(trial.operands[0], 1);
  return may_round ? std::nullopt : exact_if_real(trial);
}

std::optional<double> measures(const Trial& trial) {
  return involves_complex(trial) ? transcendental(trial) : moves(trial);
}

std::optional<double> moves(const Trial& trial) {
  return worst_error(trial);
}

std::optional<double> adds(const Trial& trial) {
  return worst_error(trial) == 0 ? 0 : rounded(trial, trial.errors[0] + trial.errors[1]);
}

std::optional<double> multiplies(const Trial& trial) {
  return worst_error(trial) == 0 ? 0 : rounded(trial, product_error(trial));
}

std::optional<double> sums(const Trial& trial) {
  return total_of_first(trial, elements_per_result(trial));
}

std::optional<double> scans(const Trial& trial) {
  return total_of_first(trial, longest_axis(trial.operands[0]));
}

std::optional<double> pools(const Trial& trial) {
  return total_of_first(trial, trial.operands[0].numel());
}

std::optional<double> contracts(const Trial& trial) {
  return total_of_products(trial, trial.operands[0].size(-1));
}

std::optional<double> convolves(const Trial& trial) {
  return total_of_products(trial, sym_min(trial.operands[0].numel(), trial.operands[1].numel()));
}

std::optional<double> blends(const Trial& trial) {
  const double rounding = 64 * working_epsilon(trial.result) * magnitude_of(trial.operands[0]);
  const bool has_exact_points = trial.errors.size() == 1 || trial.errors[1] == 0;
  return has_exact_points ? rounded(trial, 4 * trial.errors[0] + rounding) : std::nullopt;
}

std::optional<double> spreads(const Trial& trial) {
  // No element is in more windows than there are, and none has a share of more than 1.
  const auto windows = std::min<double>(trial.operands[0].numel(), 7 * 7 * 7);
  const std::optional<double> error = blends(trial);
  return error ? std::optional(*error * std::sqrt(windows + 1)) : std::nullopt;
}

std::optional<double> attends(const Trial& trial) {
  const std::optional<double> roundings = roundings_in_weights(trial);
  // A mask may hold -inf, which is no threat to the bound.
  const Trial unmasked{{trial.operands.begin(), trial.operands.begin() + 3}, {}, trial.result};
  const double scale = std::max(magnitude_of(trial.operands[2]), 1.0);
  if (!roundings) {
    return std::nullopt;
  }
  // Attention in bf16 may round its weights to bf16, which leaves a logsumexp as it is.
  const double of_weights = trial.result.dtype() == DType::bf16
                                ? epsilon_of(trial.result) / 2 * magnitude_of(trial.operands[2])
                                : 0;
  return rounded(unmasked, *roundings * working_epsilon(trial.result) * scale + of_weights);
}

std::optional<double> attends_backward(const Trial& trial) {
  const std::optional<double> roundings = roundings_in_weights(trial);
  if (!roundings) {
    return std::nullopt;
  }
  const Tensors& x = trial.operands;
  const double of_weights = static_cast<double>(x[2].size(-1)) * magnitude_of(x.back()) *
                            std::max(magnitude_of(x[2]), 1.0);
  const double factor = std::max({magnitude_of(x[0]), magnitude_of(x[1]), 1.0});
  // The forward result is rounded to the dtype on the way.
  const double epsilon = *roundings * working_epsilon(trial.result) + epsilon_of(trial.result);
  return rounded(trial,
                 epsilon * of_weights * factor * std::sqrt(static_cast<double>(x[0].size(-2))));
}

std::optional<double> transcendental(const Trial& trial) {
  if (worst_error(trial) > 0 || !is_tame(trial.operands[0], 64)) {
    return std::nullopt;
  }
  return rounded(trial, 8 * epsilon_of(trial.result) * std::max(magnitude_of(trial.result), 1.0));
}

std::optional<double> elementary(const Trial& trial) {
  return is_inexact(trial.result.dtype())
             ? transcendental(involves_complex(trial) ? trial : finite_part(trial))
             : exact(trial);
}

std::optional<double> special(const Trial& trial) {
  if (worst_error(trial) > 0) {
    return std::nullopt;
  }
  const double scale = std::max(magnitude_of(trial.result), 1.0);
  return rounded(finite_part(trial), 256 * working_epsilon(trial.result) * scale);
}

std::optional<double> row_statistic(const Trial& trial) {
  const Tensor& x = trial.operands[0];
  const auto length = static_cast<double>(std::max(longest_axis(x), elements_per_result(trial)));
  if (worst_error(trial) > 0 || steps_of(x) > 64) {
    return std::nullopt;
  }
  // A weight magnifies the error, and a bias may cancel the result but not its error.
  double scale = std::max(magnitude_of(trial.result), 1.0);
  for (std::size_t parameter = 1; parameter < trial.operands.size(); ++parameter) {
    scale += magnitude_of(trial.operands[parameter]);
  }
  return rounded(trial, (length + 16) * epsilon_of(trial.result) * scale);
}

std::optional<double> weighs(const Trial& trial) {
  // On the cut of a complex logarithm, the last bit of a sum chooses between pi and -pi.
  if (is_complex(trial.result.dtype()) &&
      any(abs(abs(imag(trial.result)) - std::numbers::pi) < 0.01).item<bool>()) {
    return std::nullopt;
  }
  return row_statistic(finite_part(trial));
}

}  // namespace frit::fuzz::bounds
