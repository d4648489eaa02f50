// KISS FFT does the transforms whose lengths have only small factors, always on vectors. The other
// plans here reduce a transform to one of those.

#include "runtime/cpu/fft/plan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <kissfft/kissfft.hh>
#include <numbers>
#include <numeric>

#include "runtime/core/workspace.h"

namespace frit::runtime::fft {
namespace {

/// KISS FFT takes quadratic time in each prime factor.
constexpr int64_t largest_radix = 31;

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

/// The factors in the order in which KISS FFT likes them. The last may be large, and not prime.
std::vector<std::size_t> radices_of(std::size_t length) {
  std::vector<std::size_t> radices;
  for (; length % 4 == 0; length /= 4) {
    radices.push_back(4);
  }
  for (std::size_t radix = 2; radix <= largest_radix; ++radix) {
    for (; length % radix == 0; length /= radix) {
      radices.push_back(radix);
    }
  }
  if (length > 1 || radices.empty()) {
    radices.push_back(length);
  }
  return radices;
}

template <class Real>
void fill_tables(std::size_t length, std::vector<std::complex<Lanes<Real>>>& twiddles,
                 std::vector<std::size_t>& radices, std::vector<std::size_t>& remainders) {
  twiddles.reserve(length);
  for (std::size_t k = 0; k < length; ++k) {
    const std::complex<Real> root = root_of_unity<Real>(k, length);
    twiddles.emplace_back(root.real(), root.imag());
  }
  radices = radices_of(length);
  for (const std::size_t radix : radices) {
    remainders.push_back(length /= radix);
  }
}

}  // namespace
}  // namespace frit::runtime::fft

// KISS FFT's own constructor computes its twiddle factors in the type of the signal. That cannot be
// a vector, and in float it would lose two bits. These make only forward transforms.

template <>
kissfft<frit::runtime::Lanes<float>>::kissfft(const std::size_t nfft, const bool /*inverse*/)
    : _nfft(nfft), _inverse(false) {
  frit::runtime::fft::fill_tables(nfft, _twiddles, _stageRadix, _stageRemainder);
}

template <>
kissfft<frit::runtime::Lanes<double>>::kissfft(const std::size_t nfft, const bool /*inverse*/)
    : _nfft(nfft), _inverse(false) {
  frit::runtime::fft::fill_tables(nfft, _twiddles, _stageRadix, _stageRemainder);
}

namespace frit::runtime::fft {
namespace {

template <class Number>
struct RealIn {
  using Type = Number;
};
template <class Real>
struct RealIn<Lanes<Real>> {
  using Type = Real;
};

/// What this thread last made for this length, or else what `make` gives.
template <class Value>
std::shared_ptr<const Value> remembered(int64_t length, const auto& make) {
  struct Recent {
    bool& has_ended;
    std::array<std::pair<int64_t, std::shared_ptr<const Value>>, 8> entries = {};
    ~Recent() { has_ended = true; }
  };
  // The destructors of a thread that is ending may still make calls.
  thread_local bool has_ended = false;
  if (has_ended) {
    return make();
  }
  thread_local Recent recent{has_ended};
  auto& entries = recent.entries;
  auto found = std::ranges::find(entries, length, [](const auto& entry) { return entry.first; });
  if (found == entries.end()) {
    std::shared_ptr<const Value> made = make();
    *--found = {length, std::move(made)};
  }
  std::rotate(entries.begin(), found, found + 1);
  return entries.front().second;
}

template <class Real>
class KissPlan final : public Plan<Lanes<Real>> {
 public:
  using Complex = std::complex<Lanes<Real>>;

  explicit KissPlan(int64_t length)
      : length_(length), has_scratch_(radices_of(length).back() > 5), kiss_(length, false) {}

  void transform(const Complex* signal, Complex* spectrum) const override {
    if (!has_scratch_) {
      kiss_.transform(signal, spectrum);
      return;
    }
    // For radices above 5, KISS FFT writes to scratch in its plan, so each thread needs its own.
    const auto copy = [this] { return std::make_shared<const Kiss>(kiss_); };
    remembered<Kiss>(length_, copy)->transform(signal, spectrum);
  }

 private:
  using Kiss = kissfft<Lanes<Real>>;

  int64_t length_;
  bool has_scratch_;
  Kiss kiss_;
};

/// Transforms one signal by dealing its elements out to the lanes of a vector. A last step of
/// Cooley and Tukey's then combines the spectra of the lanes.
template <class Real>
class DealtPlan final : public Plan<Real> {
 public:
  using Complex = std::complex<Real>;
  using Vector = Lanes<Real>;

  explicit DealtPlan(int64_t length)
      : hands_(std::gcd<int64_t>(length, Vector::count)),
        share_(length / hands_),
        inner_(Plan<Vector>::of_length(share_)) {
    twiddles_.reserve(share_);
    for (int64_t k = 0; k < share_; ++k) {
      std::array<Complex, Vector::count> roots;
      for (int64_t lane = 0; lane < hands_; ++lane) {
        roots[lane] = root_of_unity<Real>(k * lane, length);
      }
      twiddles_.push_back(dealt(roots.data()));
    }
  }

  void transform(const Complex* signal, Complex* spectrum) const override {
    const auto memory = allocate_temporary(2 * share_ * sizeof(std::complex<Vector>));
    auto* const signals = reinterpret_cast<std::complex<Vector>*>(memory.get());
    auto* const spectra = signals + share_;
    for (int64_t k = 0; k < share_; ++k) {
      signals[k] = dealt(signal + (k * hands_));
    }
    inner_->transform(signals, spectra);
    for (int64_t k = 0; k < share_; ++k) {
      const std::complex<Vector> terms = times(spectra[k], twiddles_[k]);
      const auto term = [&](int lane) { return Complex(terms.real()[lane], terms.imag()[lane]); };
      if (hands_ == 1) {
        spectrum[k] = term(0);
      } else if (hands_ == 2) {
        spectrum[k] = term(0) + term(1);
        spectrum[k + share_] = term(0) - term(1);
      } else if constexpr (Vector::count == 4) {
        const Complex odd = term(1) - term(3);
        const Complex turned(odd.imag(), -odd.real());
        spectrum[k] = (term(0) + term(2)) + (term(1) + term(3));
        spectrum[k + share_] = (term(0) - term(2)) + turned;
        spectrum[k + (2 * share_)] = (term(0) + term(2)) - (term(1) + term(3));
        spectrum[k + (3 * share_)] = (term(0) - term(2)) - turned;
      }
    }
  }

 private:
  /// Spare lanes repeat the others.
  [[nodiscard]] std::complex<Vector> dealt(const Complex* elements) const {
    return {Vector::of([&](int lane) { return elements[lane & (hands_ - 1)].real(); }),
            Vector::of([&](int lane) { return elements[lane & (hands_ - 1)].imag(); })};
  }

  int64_t hands_;
  int64_t share_;
  std::shared_ptr<const Plan<Vector>> inner_;
  std::vector<std::complex<Vector>> twiddles_;
};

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
  return best;
}

/// Bluestein's algorithm, for a length with a large prime factor. As jk = (j^2 + k^2 - (k - j)^2) /
/// 2, the transform is a convolution with a chirp, which transforms of any longer length can do.
template <class Number>
class ChirpPlan final : public Plan<Number> {
 public:
  using Complex = std::complex<Number>;
  using Real = typename RealIn<Number>::Type;

  explicit ChirpPlan(int64_t length)
      : padded_(fast_length((2 * length) - 1)),
        inner_(Plan<Number>::of_length(padded_)),
        filter_(padded_) {
    std::vector<std::complex<Real>> taps(padded_);
    chirp_.reserve(length);
    for (int64_t k = 0, square = 0; k < length; square = (square + (2 * k++) + 1) % (2 * length)) {
      chirp_.push_back(root_of_unity<Real>(square, 2 * length));
      taps[k] = taps[(padded_ - k) % padded_] = std::conj(chirp_[k]) / static_cast<Real>(padded_);
    }
    Plan<Real>::of_length(padded_)->transform(taps.data(), filter_.data());
  }

  void transform(const Complex* signal, Complex* spectrum) const override {
    const auto memory = allocate_temporary(2 * padded_ * sizeof(Complex));
    auto* const first = reinterpret_cast<Complex*>(memory.get());
    auto* const second = first + padded_;
    std::ranges::transform(signal, signal + chirp_.size(), chirp_.begin(), chirp_.end(), first,
                           times<Number, Real>);
    std::fill(first + chirp_.size(), second, Complex());
    inner_->transform(first, second);
    // Between two conjugations, a forward transform is the inverse.
    for (int64_t k = 0; k < padded_; ++k) {
      first[k] = std::conj(times(second[k], filter_[k]));
    }
    inner_->transform(first, second);
    for (std::size_t k = 0; k < chirp_.size(); ++k) {
      spectrum[k] = times(std::conj(second[k]), chirp_[k]);
    }
  }

 private:
  int64_t padded_;
  std::shared_ptr<const Plan<Number>> inner_;
  std::vector<std::complex<Real>> chirp_;
  std::vector<std::complex<Real>> filter_;
};

}  // namespace

template <class Number>
std::shared_ptr<const Plan<Number>> Plan<Number>::of_length(int64_t length) {
  using Real = typename RealIn<Number>::Type;
  return remembered<Plan>(length, [length]() -> std::shared_ptr<const Plan> {
    if (radices_of(length).back() > largest_radix) {
      return std::make_shared<ChirpPlan<Number>>(length);
    }
    using Direct = std::conditional_t<std::same_as<Number, Real>, DealtPlan<Real>, KissPlan<Real>>;
    return std::make_shared<Direct>(length);
  });
}

template <class Real>
std::shared_ptr<const std::vector<std::complex<Real>>> half_turn(int64_t length) {
  using Roots = std::vector<std::complex<Real>>;
  return remembered<Roots>(length, [length] {
    auto roots = std::make_shared<Roots>((length / 2) + 1);
    for (int64_t k = 0; k <= length / 2; ++k) {
      (*roots)[k] = root_of_unity<Real>(k, length);
    }
    return roots;
  });
}

template class Plan<float>;
template class Plan<double>;
template class Plan<Lanes<float>>;
template class Plan<Lanes<double>>;
template std::shared_ptr<const std::vector<std::complex<float>>> half_turn(int64_t);
template std::shared_ptr<const std::vector<std::complex<double>>> half_turn(int64_t);

}  // namespace frit::runtime::fft
