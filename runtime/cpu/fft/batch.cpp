#include "runtime/cpu/fft/batch.h"

#include <bit>

#include "runtime/core/batches.h"
#include "runtime/core/lanes.h"
#include "runtime/core/rounding.h"
#include "runtime/core/threads.h"
#include "runtime/core/workspace.h"
#include "runtime/cpu/fft/butterflies.h"
#include "runtime/cpu/fft/lane_rows.h"

namespace frit::runtime::fft {
namespace {

/// Whether the rows hold their real and imaginary parts in turn, with no gaps.
template <class Real>
bool are_interleaved(std::span<const Array> parts) {
  return parts.size() == 2 && parts[1].data == parts[0].data + sizeof(Real) &&
         parts[0].strides == parts[1].strides && parts[0].strides.back() == 2;
}

/// Moves each term, times its factor, to its place. `is_swapped` exchanges the parts of the terms
/// before that, and `swaps` after it.
template <class Vector, bool is_swapped, bool swaps, class Real>
void scale_terms(const Real* from, const Factors<Real>& factors, Real* to, Slots places) {
  const std::span re(factors.re);
  const std::span im(factors.im);
  for (int64_t k = 0; k < std::ssize(re); ++k) {
    Term<Vector> term = Term<Vector>::load(from, k);
    term = (is_swapped ? Term<Vector>{term.im, term.re} : term) * Term<Vector>{re[k], im[k]};
    (swaps ? Term<Vector>{term.im, term.re} : term).store(to, places.of(k) / 2);
  }
}

/// Combines each term with the conjugate of its mirror image. That takes the spectrum of a packed
/// signal to that of the real one. With swapped parts, it takes the latter back to twice the
/// former.
template <class Vector, bool is_inverse, class Real>
void mix_terms(Real* terms, int64_t size, const Factors<Real>& roots, Slots places) {
  using Complex = Term<Vector>;
  const auto conjugate = [](const Complex& z) {
    return is_inverse ? Complex{-z.re, z.im} : Complex{z.re, -z.im};
  };
  const Complex first = Complex::load(terms, 0);
  if constexpr (is_inverse) {
    const Vector last = Complex::load(terms, size).im;
    Complex{first.im - last, first.im + last}.store(terms, 0);
  } else {
    Complex{first.re + first.im, Real()}.store(terms, 0);
    Complex{first.re - first.im, Real()}.store(terms, size);
  }
  const Real factor = is_inverse ? 1 : 0.5;
  const std::span re(roots.re);
  const std::span im(roots.im);
  for (int64_t k = 1; 2 * k <= size; ++k) {
    const int64_t own = places.of(k) / 2;
    const int64_t other = places.of(size - k) / 2;
    const Complex term = Complex::load(terms, own) * factor;
    const Complex mirror = conjugate(Complex::load(terms, other)) * factor;
    const Complex even = term + mirror;
    const Complex odd = (term - mirror) * Complex{im[k], -re[k]};
    (even + odd).store(terms, own);
    conjugate(even - odd).store(terms, other);
  }
}

}  // namespace

template <class Real>
Batch<Real>::Batch(int64_t length, bool is_inverse, bool is_real)
    : length_(length),
      is_inverse_(is_inverse),
      is_real_(is_real),
      size_(is_real && length % 2 == 0 ? length / 2 : length),
      chirp_(is_smooth(size_) ? nullptr : table_for<Chirp<Real>>(size_)),
      passes_(table_for<Passes<Real>>(chirp_ ? chirp_->padded : size_)),
      turn_(size_ < length ? table_for<QuarterTurn<Real>>(length) : nullptr) {}

template <class Real>
void Batch<Real>::transform(std::span<const Array> operands, std::span<const Array> results,
                            int threads) const {
  const int lanes = widest_lane_count<Real>();
  const int64_t count = batch_size(operands.front(), operands.front().rank() - 1);
  // Half a spectrum has one more term.
  const int64_t term_count = chirp_ ? 2 * chirp_->padded : size_ + 1;
  const auto run_groups = [&](int64_t begin, int64_t end, int /*worker*/) {
    const auto memory = allocate_temporary(term_count * 2 * widest_vector_bytes());
    auto* const terms = reinterpret_cast<Real*>(memory.get());
    for (int64_t first = begin * lanes; first < end * lanes; first += lanes) {
      load(operands, {first, count}, terms);
      chirp_ ? convolve(terms) : run_passes(*passes_, terms);
      store(terms, results, {first, count});
    }
  };
  const int64_t cost = 8 * term_count * (2 + std::bit_width<std::uint64_t>(size_));
  parallel_for(ceil_div(count, lanes), cost, threads, run_groups);
}

template <class Real>
void Batch<Real>::load(std::span<const Array> parts, Group group, Real* terms) const {
  const std::int32_t* const places = chirp_ ? nullptr : passes_->places.data();
  const int real_part = is_inverse_ ? 1 : 0;
  const int64_t length = parts.front().sizes.back();
  LaneRows<Real> rows(parts.front(), group.first, group.count);
  if (turn_ && !is_inverse_) {
    rows.read(length, terms, {places, real_part, 1});
  } else if (are_interleaved<Real>(parts)) {
    rows.include_imaginary_parts();
    rows.read(2 * length, terms, {places, real_part, 1});
  } else if (parts.size() == 1) {
    std::fill_n(terms, 2 * size_ * widest_lane_count<Real>(), Real());
    rows.read(length, terms, {places, real_part});
  } else {
    rows.read(length, terms, {places, real_part});
    LaneRows<Real>(parts.back(), group.first, group.count)
        .read(length, terms, {places, 1 - real_part});
  }
  if (is_real_ && is_inverse_) {
    turn_ ? mix_mirrored(terms, places) : complete(terms, places);
  }
}

template <class Real>
void Batch<Real>::store(Real* terms, std::span<const Array> parts, Group group) const {
  const int lanes = widest_lane_count<Real>();
  if (is_real_ && !is_inverse_) {
    turn_ ? mix_mirrored(terms, nullptr) : std::fill(terms + lanes, terms + (2 * lanes), Real());
  }
  const int real_part = is_inverse_ ? 1 : 0;
  const int64_t length = parts.front().sizes.back();
  LaneRows<Real> rows(parts.front(), group.first, group.count);
  if (are_interleaved<Real>(parts)) {
    rows.include_imaginary_parts();
    rows.write(2 * length, terms, {nullptr, real_part, 1});
    return;
  }
  rows.write(length, terms, {nullptr, real_part, turn_ && is_inverse_ ? 1 : 0});
  if (parts.size() == 2) {
    LaneRows<Real>(parts.back(), group.first, group.count)
        .write(length, terms, {nullptr, 1 - real_part});
  }
}

template <class Real>
void Batch<Real>::convolve(Real* terms) const {
  const int64_t reals = 2 * chirp_->padded * widest_lane_count<Real>();
  const Slots places{passes_->places.data()};
  Real* const other = terms + reals;
  std::fill_n(other, reals, Real());
  on_widest_lanes<Real>([&]<class Vector>() {
    scale_terms<Vector, false, false>(terms, chirp_->chirp, other, places);
  });
  run_passes(*passes_, other);
  on_widest_lanes<Real>([&]<class Vector>() {
    scale_terms<Vector, false, true>(other, chirp_->filter, terms, places);
  });
  run_passes(*passes_, terms);
  on_widest_lanes<Real>(
      [&]<class Vector>() { scale_terms<Vector, true, false>(terms, chirp_->chirp, terms, {}); });
}

template <class Real>
void Batch<Real>::mix_mirrored(Real* terms, const std::int32_t* places) const {
  on_widest_lanes<Real>([&]<class Vector>() {
    is_inverse_ ? mix_terms<Vector, true>(terms, size_, turn_->roots, {places})
                : mix_terms<Vector, false>(terms, size_, turn_->roots, {places});
  });
}

/// From half a spectrum of odd length to the whole, both with swapped parts.
template <class Real>
void Batch<Real>::complete(Real* terms, const std::int32_t* places) const {
  on_widest_lanes<Real>([&]<class Vector>() {
    const Slots slots{places};
    Vector(0).store(terms);
    for (int64_t k = 1; 2 * k < size_; ++k) {
      const auto term = Term<Vector>::load(terms, slots.of(k) / 2);
      Term<Vector>{-term.re, term.im}.store(terms, slots.of(size_ - k) / 2);
    }
  });
}

template class Batch<float>;
template class Batch<double>;

}  // namespace frit::runtime::fft
