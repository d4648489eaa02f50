// Ops that read a tensor between its elements. Points are found in the precision that PyTorch uses,
// `Real`, because its rounding decides which elements are read.

#include "ir/ops/layers/resampling.h"

#include <algorithm>

#include "runtime/eager/rows.h"
#include "runtime/eager/run.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using ir::Outside;
using ir::Sampling;

/// An element that a point reads. The position is whole, and may be outside.
struct Tap {
  double position;
  double weight;
};

double cubic_weight(double distance) {
  constexpr double a = ir::cubic_slope;
  if (distance <= 1) {
    return (distance - 1) * ((a + 2) * distance * distance - distance - 1);
  }
  return a * (distance - 1) * (distance - 2) * (distance - 2);
}

std::vector<Tap> taps_around(double point, Sampling sampling) {
  const double below = std::floor(point);
  if (sampling <= Sampling::nearest_exact) {
    return {{below, 1}};
  }
  const int radius = sampling == Sampling::cubic ? 2 : 1;
  std::vector<Tap> taps;
  for (int offset = 1 - radius; offset <= radius; ++offset) {
    const double distance = std::abs(point - below - offset);
    taps.push_back({below + offset, radius == 2 ? cubic_weight(distance) : 1 - distance});
  }
  return taps;
}

struct Resizing {
  Sampling sampling;
  std::optional<double> factor;
  bool aligned;
};

template <class Real>
double source_point(std::int64_t output, std::int64_t size, std::int64_t count,
                    const Resizing& how) {
  const auto at = static_cast<Real>(output);
  if (how.aligned) {
    return count == 1 ? 0 : at * (static_cast<Real>(size - 1) / static_cast<Real>(count - 1));
  }
  if (how.sampling == Sampling::linear && size == count) {
    return at;
  }
  const Real step = how.factor ? static_cast<Real>(1 / *how.factor)
                               : static_cast<Real>(size) / static_cast<Real>(count);
  const Real half = 0.5;
  switch (how.sampling) {
    case Sampling::nearest:
      return at * step;
    case Sampling::nearest_exact:
      return (at + half) * step;
    case Sampling::linear:
      return std::max<Real>((at + half) * step - half, 0);
    default:
      return (at + half) * step - half;
  }
}

/// In row-major order, from [outer, size, inner] to [outer, count, inner].
std::vector<double> resized(const std::vector<double>& values, std::int64_t size,
                            std::int64_t count, std::int64_t inner, const Resizing& how,
                            DType dtype) {
  const std::int64_t outer = std::ssize(values) / (size * inner);
  const bool is_wide = dtype == DType::f64 && how.sampling > Sampling::nearest_exact;
  const auto point_at = is_wide ? source_point<double> : source_point<float>;
  // Adding to -0 changes nothing, not even the sign of a zero.
  std::vector<double> result(outer * count * inner, -0.0);
  // As in PyTorch, both taps then read one element, so an infinity does not reach its neighbour.
  const bool is_kept = how.sampling == Sampling::linear && size == count;
  for (std::int64_t output = 0; output < count; ++output) {
    for (const Tap& tap : taps_around(point_at(output, size, count, how), how.sampling)) {
      const auto index =
          is_kept ? output : std::clamp<std::int64_t>(std::llround(tap.position), 0, size - 1);
      for (std::int64_t row = 0; row < outer; ++row) {
        for (std::int64_t column = 0; column < inner; ++column) {
          result[(row * count + output) * inner + column] +=
              tap.weight * values[(row * size + index) * inner + column];
        }
      }
    }
  }
  return result;
}

void interpolate(const Array& out, const Array& input, const std::optional<ir::Shape>& /*size*/,
                 std::optional<double> factor, const std::string& mode,
                 std::optional<bool> align_corners) {
  const Resizing how{ir::parse_sampling(mode), factor, align_corners.value_or(false)};
  if (how.sampling == Sampling::area) {
    const std::string pool = fmt::format("adaptive_avg_pool{}d", input.rank() - 2);
    const ir::Shape sizes(out.sizes.begin() + 2, out.sizes.end());
    copy_elements(out, run(ir::make_call<Array>(pool, input, sizes), nullptr).at(0));
    return;
  }
  std::vector<double> values = read_elements<double>(input);
  std::int64_t inner = 1;
  for (std::int64_t axis = input.rank() - 1; axis >= 2 && !values.empty(); --axis) {
    values = resized(values, input.sizes[axis], out.sizes[axis], inner, how, input.dtype);
    inner *= out.sizes[axis];
  }
  write_elements(out, values);
}

struct Probing {
  Sampling sampling;
  Outside outside;
  bool aligned;
};

template <class Real>
Real brought_inside(Real point, Real size, const Probing& how) {
  if (how.outside == Outside::reflection) {
    const Real edge = how.aligned ? 0 : -0.5;
    const Real span = how.aligned ? std::max<Real>(size - 1, 1) : size;
    const Real travelled = std::fmod(std::abs(point - edge), 2 * span);
    point = (travelled <= span ? travelled : 2 * span - travelled) + edge;
  }
  return how.outside == Outside::zeros ? point : std::clamp<Real>(point, 0, size - 1);
}

template <class Real>
std::vector<Tap> grid_taps(double coordinate, std::int64_t length, const Probing& how) {
  const auto size = static_cast<Real>(length);
  const Real doubled = static_cast<Real>(coordinate) + 1;
  const Real point = how.aligned ? doubled * (size - 1) / 2 : doubled * size / 2 - Real{0.5};
  if (how.sampling != Sampling::cubic) {
    const Real inside = brought_inside(point, size, how);
    return taps_around(how.sampling == Sampling::nearest ? std::nearbyint(inside) : inside,
                       how.sampling);
  }
  std::vector<Tap> taps = taps_around(point, how.sampling);
  for (Tap& tap : taps) {
    tap.position = brought_inside(static_cast<Real>(tap.position), size, how);
  }
  return taps;
}

/// The taps of one point, by their positions in a plane. Those outside it are at NaN.
std::vector<Tap> plane_taps(const Array& input, const double* point, const Probing& how) {
  const auto taps_at = input.dtype == DType::f64 ? grid_taps<double> : grid_taps<float>;
  std::vector<Tap> taps{{0, 1}};
  for (std::int64_t axis = 2; axis < input.rank(); ++axis) {
    const auto size = static_cast<double>(input.sizes[axis]);
    std::vector<Tap> finer;
    for (const Tap& tap : taps_at(point[input.rank() - 1 - axis], input.sizes[axis], how)) {
      const double position = tap.position >= 0 && tap.position < size ? tap.position : NAN;
      for (const Tap& outer : taps) {
        finer.push_back({outer.position * size + position, outer.weight * tap.weight});
      }
    }
    taps = std::move(finer);
  }
  return taps;
}

void grid_sample(const Array& out, const Array& input, const Array& grid, const std::string& mode,
                 const std::string& padding_mode, std::optional<bool> align_corners) {
  if (out.numel() == 0) {
    return;
  }
  const Probing how{ir::parse_sampling(mode), ir::parse_outside(padding_mode),
                    align_corners.value_or(false)};
  const std::vector<double> values = read_elements<double>(input);
  const std::vector<double> points = read_elements<double>(grid);
  const std::int64_t channels = input.sizes[1];
  const std::int64_t plane_size = input.numel() / (input.sizes[0] * channels);
  const std::int64_t outputs = out.numel() / (out.sizes[0] * channels);
  std::vector<double> totals(out.numel());
  for (std::int64_t point = 0; point < out.sizes[0] * outputs; ++point) {
    for (const Tap& tap : plane_taps(input, &points[point * grid.sizes.back()], how)) {
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const std::int64_t plane = point / outputs * channels + channel;
        const double value =
            std::isnan(tap.position) ? 0 : values[plane * plane_size + std::llround(tap.position)];
        totals[plane * outputs + point % outputs] += value * tap.weight;
      }
    }
  }
  write_elements(out, totals);
}

}  // namespace

std::vector<Kernel> resampling_kernels() {
  return {{"interpolate", kernel<interpolate>}, {"grid_sample", kernel<grid_sample>}};
}

}  // namespace frit::runtime::eager
