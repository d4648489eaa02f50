#include "frontend/compare/compare_values.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/base/dtypes.h"
#include "runtime/eager/elements.h"

namespace frit::frontend {
namespace {

using runtime::Array;
using runtime::eager::read_elements;

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Precision {
  int fraction_bits;
  int least_exponent;
  /// For f32 and f64, this leaves room for reordered sums and a deep chain of ops. The halves are
  /// computed in f32, so they get two units in the last place.
  double tolerance;
};

Precision precision_of(DType dtype) {
  switch (ir::real_dtype(dtype)) {
    case DType::bf16:
      return {7, -126, 1.6e-2};
    case DType::f16:
      return {10, -14, 2e-3};
    case DType::f32:
      return {23, -126, 2e-5};
    case DType::f64:
      return {52, -1022, 1e-12};
    default:
      return {};
  }
}

bool is_inexact(DType dtype) {
  return ir::is_floating(dtype) || ir::is_complex(dtype);
}

/// The elements, with the parts of a complex one side by side.
std::vector<double> real_parts(const Array& array) {
  if (!ir::is_complex(array.dtype)) {
    return read_elements<double>(array);
  }
  std::vector<double> parts;
  for (const auto& value : read_elements<runtime::eager::Complex>(array)) {
    parts.insert(parts.end(), {value.real(), value.imag()});
  }
  return parts;
}

/// The absolute difference. Two NaNs, or two equal infinities, do not differ, and any other pair
/// with a non-finite value differs infinitely.
double difference(double eager, double compiled) {
  if (eager == compiled || (std::isnan(eager) && std::isnan(compiled))) {
    return 0;
  }
  return std::isfinite(eager) && std::isfinite(compiled) ? std::abs(eager - compiled) : infinity;
}

/// The mean magnitude of the elements that differ. Those that agree, such as the huge values of a
/// mask, say nothing about rounding and must not widen the bound.
double scale_of(const std::vector<double>& eager, const std::vector<double>& compiled) {
  double mean = 0;
  double count = 0;
  for (std::size_t index = 0; index < eager.size(); ++index) {
    const double error = difference(eager[index], compiled[index]);
    if (error > 0 && error < infinity) {
      mean += (std::abs(eager[index]) - mean) / ++count;
    }
  }
  return mean;
}

std::vector<std::int64_t> index_at(std::int64_t position, const runtime::Extents& sizes) {
  std::vector<std::int64_t> index(sizes.size());
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    index[axis] = position % sizes[axis];
    position /= sizes[axis];
  }
  return index;
}

/// Gathers a row from its elements' errors.
class Tally {
 public:
  explicit Tally(Report::Row& row) : row_(row) {}

  void add(std::int64_t position, double eager, double compiled, double error, double ulp) {
    const bool is_finite = error < infinity;
    const double bound = row_.absolute_tolerance + row_.relative_tolerance * std::abs(eager);
    row_.absolute_error = std::max(row_.absolute_error, error);
    row_.relative_error =
        std::max(row_.relative_error, is_finite ? error / std::abs(eager) : error);
    row_.ulp_error = std::max(row_.ulp_error, is_finite ? error / ulp : error);
    if ((!is_finite || error > bound) && position != last_mismatch_) {
      ++row_.mismatches;
      last_mismatch_ = position;
    }
    // The worst element is the one that uses the largest share of its bound. Ties, as when the
    // bound is 0, go to the larger error.
    const std::pair<double, double> badness{is_finite ? error / bound : error, error};
    if (badness > worst_badness_) {
      worst_badness_ = badness;
      worst_ = position;
      row_.worst_eager = eager;
      row_.worst_compiled = compiled;
    }
  }

  void finish(const runtime::Extents& sizes) {
    if (worst_ >= 0) {
      row_.worst_index = index_at(worst_, sizes);
    }
  }

 private:
  Report::Row& row_;
  std::int64_t last_mismatch_ = -1;
  std::int64_t worst_ = -1;
  std::pair<double, double> worst_badness_;
};

template <class Integer>
void compare_integers(const Array& eager, const Array& compiled, Tally& tally) {
  const std::vector<Integer> wanted = read_elements<Integer>(eager);
  const std::vector<Integer> actual = read_elements<Integer>(compiled);
  for (std::int64_t index = 0; index < std::ssize(wanted); ++index) {
    const auto [low, high] = std::minmax(wanted[index], actual[index]);
    if (low != high) {
      const auto gap = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
      tally.add(index, static_cast<double>(wanted[index]), static_cast<double>(actual[index]),
                static_cast<double>(gap), 1);
    }
  }
}

}  // namespace

DType coarser(DType left, DType right) {
  return precision_of(right).tolerance > precision_of(left).tolerance ? right : left;
}

double largest_magnitude(const Array& array) {
  double largest = 0;
  for (const double value : real_parts(array)) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  return largest;
}

Report::Cause::Errors errors_against(const Array& exact, const Array& eager,
                                     const Array& compiled) {
  const std::vector<double> truth = real_parts(exact);
  const std::vector<double> wanted = real_parts(eager);
  const std::vector<double> actual = real_parts(compiled);
  Report::Cause::Errors errors;
  for (std::size_t index = 0; index < truth.size(); ++index) {
    if (difference(wanted[index], actual[index]) > 0) {
      errors.eager = std::max(errors.eager, difference(truth[index], wanted[index]));
      errors.compiled = std::max(errors.compiled, difference(truth[index], actual[index]));
    }
  }
  return errors;
}

Report::Row compare_values(const Array& eager, const Array& compiled, const Tolerance& tolerance,
                           const ErrorModel& model) {
  Report::Row row{.type = to_string(eager.type())};
  Tally tally(row);
  if (!is_inexact(eager.dtype)) {
    eager.dtype == DType::u64 ? compare_integers<std::uint64_t>(eager, compiled, tally)
                              : compare_integers<std::int64_t>(eager, compiled, tally);
    tally.finish(eager.sizes);
    return row;
  }

  const std::vector<double> wanted = real_parts(eager);
  const std::vector<double> actual = real_parts(compiled);
  const double standard = precision_of(coarser(eager.dtype, model.precision)).tolerance;
  const double scale = std::max(scale_of(wanted, actual), model.least_scale);
  row.relative_tolerance = tolerance.relative.value_or(standard);
  row.absolute_tolerance = tolerance.absolute.value_or(standard * scale);

  const Precision precision = precision_of(eager.dtype);
  const std::int64_t parts = ir::is_complex(eager.dtype) ? 2 : 1;
  for (std::int64_t index = 0; index < std::ssize(wanted); ++index) {
    const double error = difference(wanted[index], actual[index]);
    if (error > 0) {
      const int exponent = std::clamp(std::ilogb(wanted[index]), precision.least_exponent, 1023);
      tally.add(index / parts, wanted[index], actual[index], error,
                std::ldexp(1.0, exponent - precision.fraction_bits));
    }
  }
  tally.finish(eager.sizes);
  return row;
}

}  // namespace frit::frontend
