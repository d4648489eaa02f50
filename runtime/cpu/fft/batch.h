#pragma once

#include <span>

#include "runtime/core/array.h"
#include "runtime/cpu/fft/plan.h"

namespace frit::runtime::fft {

/// Transforms many rows of one length, with a row in each lane.
///
/// A real signal of even length is taken for a complex one of half the length, whose spectrum is
/// then untangled. An inverse is a forward transform between two swaps of the real and imaginary
/// parts.
template <class Real>
class Batch {
 public:
  explicit Batch(int64_t length, bool is_inverse = false, bool is_real = false);

  /// Each span has the parts of a tensor, which do not overlap those of the other. A complex
  /// transform takes missing imaginary parts for zeros, and does not store those that have no
  /// array.
  void transform(std::span<const Array> operands, std::span<const Array> results,
                 int threads) const;

 private:
  /// The rows that share the vectors: those from `first`, of `count` in all.
  struct Group {
    int64_t first;
    int64_t count;
  };

  void load(std::span<const Array> parts, Group group, Real* terms) const;
  void store(Real* terms, std::span<const Array> parts, Group group) const;
  void convolve(Real* terms) const;
  void mix_mirrored(Real* terms, const std::int32_t* places) const;
  void complete(Real* terms, const std::int32_t* places) const;

  int64_t length_;
  bool is_inverse_;
  bool is_real_;
  /// The length of the complex transform.
  int64_t size_;
  /// The tables of Bluestein's method. They are null if `size_` is smooth, and so needs none.
  std::shared_ptr<const Chirp<Real>> chirp_;
  std::shared_ptr<const Passes<Real>> passes_;
  /// The twiddles of a real transform. They are null unless `size_` is half of its length.
  std::shared_ptr<const QuarterTurn<Real>> turn_;
};

}  // namespace frit::runtime::fft
