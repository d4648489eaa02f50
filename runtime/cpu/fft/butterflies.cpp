#include "runtime/cpu/fft/butterflies.h"

#include <numbers>
#include <span>

#include "runtime/core/lanes.h"

namespace frit::runtime::fft {
namespace {

/// The transform of 2, 4 or 8 terms, from those of the even and of the odd ones.
template <class Real, class Vector, std::size_t radix>
void halving_butterfly(std::array<Term<Vector>, radix>& terms) {
  if constexpr (radix > 1) {
    std::array<Term<Vector>, radix / 2> even;
    std::array<Term<Vector>, radix / 2> odd;
#pragma GCC unroll 4
    for (std::size_t k = 0; k < radix / 2; ++k) {
      even[k] = terms[2 * k];
      odd[k] = terms[(2 * k) + 1];
    }
    halving_butterfly<Real>(even);
    halving_butterfly<Real>(odd);
#pragma GCC unroll 4
    for (std::size_t k = 0; k < radix / 2; ++k) {
      const std::size_t eighths = 8 * k / radix;
      Term<Vector> rotated = eighths >= 2 ? odd[k].turned() : odd[k];
      if (eighths % 2 == 1) {
        rotated = (rotated + rotated.turned()) * (std::numbers::sqrt2_v<Real> / 2);
      }
      terms[k] = even[k] + rotated;
      terms[k + (radix / 2)] = even[k] - rotated;
    }
  }
}

/// The transform of an odd number of terms. Mirrored terms share their cosines and their sines.
template <class Real, class Vector, std::size_t capacity>
void odd_butterfly(std::array<Term<Vector>, capacity>& terms, int radix,
                   const std::complex<Real>* roots) {
  std::array<Term<Vector>, (capacity / 2) + 1> sums;
  std::array<Term<Vector>, (capacity / 2) + 1> differences;
  const Term<Vector> first = terms[0];
#pragma GCC unroll 3
  for (int j = 1; j <= radix / 2; ++j) {
    sums[j] = terms[j] + terms[radix - j];
    differences[j] = terms[j] - terms[radix - j];
    terms[0] = terms[0] + sums[j];
  }
#pragma GCC unroll 3
  for (int k = 1; k <= radix / 2; ++k) {
    Term<Vector> cosines = first + (sums[1] * roots[k].real());
    Term<Vector> sines = differences[1] * roots[k].imag();
    int power = k;
#pragma GCC unroll 2
    for (int j = 2; j <= radix / 2; ++j) {
      power += power + k < radix ? k : k - radix;
      cosines = cosines + (sums[j] * roots[power].real());
      sines = sines + (differences[j] * roots[power].imag());
    }
    terms[k] = cosines - sines.turned();
    terms[radix - k] = cosines + sines.turned();
  }
}

/// `capacity` is the radix, or `largest_radix` for the rare ones that have no code of their own.
template <class Vector, int capacity, class Real>
void run_pass(const Pass<Real>& pass, Real* terms, int64_t count) {
  const int radix = capacity == largest_radix ? pass.radix : capacity;
  const int64_t span = pass.span;
  const std::complex<Real>* const roots = pass.roots.data();
  const std::complex<Real>* const all_twiddles = pass.twiddles.data();
  std::array<Term<Vector>, capacity> values{};
  for (int64_t start = 0; start < count; start += radix * span) {
    for (int64_t term = 0; term < span; ++term) {
      const auto each_part = [&](const auto& visit) {
        if constexpr (capacity == largest_radix) {
          for (int part = 0; part < radix; ++part) {
            visit(part, start + term + (part * span));
          }
        } else {
#pragma GCC unroll 8
          for (int part = 0; part < capacity; ++part) {
            visit(part, start + term + (part * span));
          }
        }
      };
      each_part([&](int part, int64_t index) { values[part] = Term<Vector>::load(terms, index); });
      if (term > 0) {
        const std::complex<Real>* const twiddles = all_twiddles + (term * (radix - 1));
        each_part([&](int part, int64_t /*index*/) {
          if (part > 0) {
            const std::complex<Real>& twiddle = twiddles[part - 1];
            values[part] = values[part] * Term<Vector>{twiddle.real(), twiddle.imag()};
          }
        });
      }
      if constexpr (capacity % 2 == 0) {
        halving_butterfly<Real>(values);
      } else {
        odd_butterfly(values, radix, roots);
      }
      each_part([&](int part, int64_t index) { values[part].store(terms, index); });
    }
  }
}

template <int capacity, class Real>
void run_wide_pass(const Pass<Real>& pass, Real* terms, int64_t count) {
  on_widest_lanes<Real>([&]<class Vector>() { run_pass<Vector, capacity>(pass, terms, count); });
}

template <class Real>
void run_any_pass(const Pass<Real>& pass, Real* terms, int64_t count) {
  switch (pass.radix) {
    case 2:
      return run_wide_pass<2>(pass, terms, count);
    case 3:
      return run_wide_pass<3>(pass, terms, count);
    case 4:
      return run_wide_pass<4>(pass, terms, count);
    case 5:
      return run_wide_pass<5>(pass, terms, count);
    case 8:
      return run_wide_pass<8>(pass, terms, count);
    default:
      return run_wide_pass<largest_radix>(pass, terms, count);
  }
}

/// Finishes each part before it begins the next, so that most passes run within the L1 cache.
template <class Real>
void run_depth_first(std::span<const Pass<Real>> passes, Real* terms) {
  constexpr int64_t cached_bytes = 32 << 10;
  const Pass<Real>& last = passes.back();
  const int64_t count = last.span * last.radix;
  const auto earlier = passes.first(passes.size() - 1);
  if (count * 2 * widest_vector_bytes() <= cached_bytes) {
    for (const Pass<Real>& pass : earlier) {
      run_any_pass(pass, terms, count);
    }
  } else {
    for (int part = 0; part < last.radix; ++part) {
      run_depth_first(earlier, terms + (part * last.span * 2 * widest_lane_count<Real>()));
    }
  }
  run_any_pass(last, terms, count);
}

}  // namespace

template <class Real>
void run_passes(const Passes<Real>& plan, Real* terms) {
  if (!plan.passes.empty()) {
    run_depth_first<Real>(plan.passes, terms);
  }
}

template void run_passes(const Passes<float>&, float*);
template void run_passes(const Passes<double>&, double*);

}  // namespace frit::runtime::fft
