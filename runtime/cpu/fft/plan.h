#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/core/lanes.h"

namespace frit::runtime::fft {

using std::int64_t;

/// What is computed once for the forward complex transforms of one length. Any number of threads
/// may use it at once.
///
/// `Number` is a float, or the Lanes of one, which transforms as many signals at a time.
template <class Number>
class Plan {
 public:
  using Complex = std::complex<Number>;

  /// Each thread keeps the last few that it asked for.
  static std::shared_ptr<const Plan> of_length(int64_t length);

  virtual ~Plan() = default;

  /// Both have the plan's length, are aligned to 16 bytes, and do not overlap.
  virtual void transform(const Complex* signal, Complex* spectrum) const = 0;
};

/// exp(-2 pi i k / length), for k up to length / 2. Each thread keeps the last few.
template <class Real>
std::shared_ptr<const std::vector<std::complex<Real>>> half_turn(int64_t length);

/// Unlike the operator of std::complex, this has no slow path for infinities.
template <class Number, class Factor>
std::complex<Number> times(const std::complex<Number>& z, const std::complex<Factor>& w) {
  return {(z.real() * w.real()) - (z.imag() * w.imag()),
          (z.real() * w.imag()) + (z.imag() * w.real())};
}

}  // namespace frit::runtime::fft
