#include "runtime/cpu/fft/plan.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "runtime/cpu/fft/long_rows.h"

namespace frit::runtime::fft {
namespace {

/// exp(-2 pi i k / length). The angle is reduced in integers, so the error does not grow with it.
template <class Real>
std::complex<Real> root_of_unity(int64_t k, int64_t length) {
  const int64_t quarters = ((8 * k) + length) / (2 * length);
  const double angle = std::numbers::pi / 2 * static_cast<double>((4 * k) - (quarters * length)) /
                       static_cast<double>(length);
  const auto cos = static_cast<Real>(std::cos(angle));
  const auto sin = static_cast<Real>(std::sin(angle));
  const std::array<std::complex<Real>, 4> turned{
      {{cos, -sin}, {-sin, -cos}, {-cos, sin}, {sin, cos}}};
  return turned[quarters % 4];
}

/// The factors of the length that are at most `largest_radix`, with twos joined into fours and
/// eights.
std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  for (int twos = std::countr_zero<std::uint64_t>(length); twos > 0;) {
    const int taken = twos == 4 ? 2 : std::min(twos, 3);
    radices.push_back(1 << taken);
    twos -= taken;
  }
  for (int radix = 3; radix <= largest_radix; radix += 2) {
    for (; length % radix == 0; length /= radix) {
      radices.push_back(radix);
    }
  }
  return radices;
}

/// The least multiple of 4, with no prime factor above 5, that is at least `least`.
int64_t fast_length(int64_t least) {
  int64_t best = 8 * least;
  for (int64_t fives = 4; fives < best; fives *= 5) {
    for (int64_t threes = fives; threes < best; threes *= 3) {
      int64_t length = threes;
      while (length < least) {
        length *= 2;
      }
      best = std::min(best, length);
    }
  }
  // A power of two takes the fewest passes, which is worth a few more terms.
  const auto power = static_cast<int64_t>(std::bit_ceil<std::uint64_t>(least));
  return power <= best + (best / 8) ? power : best;
}

}  // namespace

bool is_smooth(int64_t length) {
  for (const int radix : radices_of(length)) {
    length /= radix;
  }
  return length == 1;
}

template <class Real>
Passes<Real>::Passes(int64_t length) : places{0} {
  int64_t span = 1;
  for (const int radix : radices_of(length)) {
    Pass<Real>& pass = passes.emplace_back(Pass<Real>{.radix = radix, .span = span});
    std::vector<std::int32_t> joined;
    for (int64_t term = 0; term < span; ++term) {
      for (int part = 0; part < radix; ++part) {
        joined.push_back(static_cast<std::int32_t>((part * span) + places[term]));
        if (part > 0) {
          pass.twiddles.push_back(root_of_unity<Real>(term * part, span * radix));
        }
      }
    }
    for (int part = 0; part < radix; ++part) {
      pass.roots.push_back(root_of_unity<Real>(part, radix));
    }
    places = std::move(joined);
    span *= radix;
  }
  places.push_back(static_cast<std::int32_t>(length));
}

template <class Real>
Chirp<Real>::Chirp(int64_t length)
    : padded(fast_length((2 * length) - 1)),
      filter{std::vector<Real>(padded), std::vector<Real>(padded)} {
  for (int64_t k = 0, square = 0; k < length; square = (square + (2 * k++) + 1) % (2 * length)) {
    chirp.push_back(root_of_unity<Real>(square, 2 * length));
    const int64_t mirror = (padded - k) % padded;
    filter.re[k] = filter.re[mirror] = chirp.re[k] / static_cast<Real>(padded);
    filter.im[k] = filter.im[mirror] = -chirp.im[k] / static_cast<Real>(padded);
  }
  const Row taps = row_at(filter.re.data(), filter.im.data());
  SmoothRow<Real>(padded).transform(taps, taps, 1);
}

template <class Real>
Grid<Real>::Grid(int64_t length) : rows(static_cast<int64_t>(std::sqrt(length))) {
  while (length % rows != 0) {
    --rows;
  }
  columns = length / rows;
  twiddles.re.reserve(length);
  twiddles.im.reserve(length);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      twiddles.push_back(root_of_unity<Real>(row * column, length));
    }
  }
}

template <class Real>
QuarterTurn<Real>::QuarterTurn(int64_t length) {
  for (int64_t k = 0; 4 * k <= length; ++k) {
    roots.push_back(root_of_unity<Real>(k, length));
  }
}

template struct Passes<float>;
template struct Passes<double>;
template struct Chirp<float>;
template struct Chirp<double>;
template struct Grid<float>;
template struct Grid<double>;
template struct QuarterTurn<float>;
template struct QuarterTurn<double>;

}  // namespace frit::runtime::fft
