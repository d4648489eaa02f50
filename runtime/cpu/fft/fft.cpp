// Brings rows of any layout to a plan, a few at a time, and makes real transforms of complex ones.

#include "runtime/cpu/fft/fft.h"

#include <array>
#include <bit>

#include "ir/ops/linalg_primitives.h"
#include "runtime/core/batches.h"
#include "runtime/core/threads.h"
#include "runtime/core/workspace.h"
#include "runtime/cpu/fft/plan.h"

namespace frit::runtime {
namespace {

using namespace fft;

/// One row of a real array for each of the lanes of `Number`. Spare lanes repeat the last row.
template <class Real, class Number>
class Rows {
 public:
  static constexpr int lanes = std::same_as<Real, Number> ? 1 : Lanes<Real>::count;

  Rows(const Array& array, int64_t first, int64_t count)
      : step_(array.strides.back() * int64_t{sizeof(Real)}) {
    for (int lane = 0; lane < lanes; ++lane) {
      starts_[lane] = start_of_item(array, array.rank() - 1, std::min(first + lane, count - 1));
    }
  }

  Number operator[](int64_t index) const {
    const auto element = [&](int lane) {
      return read_element<Real>(starts_[lane] + (index * step_));
    };
    if constexpr (lanes == 1) {
      return element(0);
    } else {
      return Number::of(element);
    }
  }

  void set(int64_t index, Number value) const {
    const auto values = std::bit_cast<std::array<Real, lanes>>(value);
#pragma GCC unroll 4
    for (int lane = 0; lane < lanes; ++lane) {
      write_element(starts_[lane] + (index * step_), values[lane]);
    }
  }

 private:
  std::array<std::byte*, lanes> starts_;
  int64_t step_;
};

/// The transforms of one call. A real signal of even length is taken for a complex one of half the
/// length, whose spectrum is then untangled. An inverse is a forward transform with the real and
/// imaginary parts swapped, before and after.
template <class Real, class Number>
class Transformer {
 public:
  using Complex = std::complex<Number>;
  using Part = Rows<Real, Number>;

  Transformer(int64_t length, bool is_inverse, bool is_real)
      : length_(length),
        is_inverse_(is_inverse),
        is_real_(is_real),
        size_(is_real && length % 2 == 0 ? length / 2 : length),
        plan_(Plan<Number>::of_length(size_)),
        roots_(size_ < length ? half_turn<Real>(length) : nullptr) {}

  void run(std::span<const Array> operands, std::span<const Array> results, int64_t count,
           int threads) const {
    const auto run_groups = [&](int64_t begin, int64_t end, int /*worker*/) {
      // An even number of elements keeps the second half aligned.
      const int64_t room = size_ + (size_ % 2);
      const auto memory = allocate_temporary(2 * room * sizeof(Complex));
      auto* const in = reinterpret_cast<Complex*>(memory.get());
      for (int64_t row = begin * Part::lanes; row < end * Part::lanes; row += Part::lanes) {
        load({operands.front(), row, count}, {operands.back(), row, count}, in);
        plan_->transform(in, in + room);
        store(in + room, {results.front(), row, count}, {results.back(), row, count});
      }
    };
    const int64_t cost = 6 * size_ * std::bit_width<std::uint64_t>(size_);
    parallel_for((count + Part::lanes - 1) / Part::lanes, cost, threads, run_groups);
  }

 private:
  static Complex swapped(const Complex& z) { return {z.imag(), z.real()}; }

  // A real array is given as both `re` and `im`.

  void load(const Part re, const Part im, Complex* in) const {
    const int64_t size = size_;
    if (!is_real_) {
      for (int64_t k = 0; k < size; ++k) {
        in[k] = is_inverse_ ? Complex(im[k], re[k]) : Complex(re[k], im[k]);
      }
    } else if (is_inverse_) {
      load_half_spectrum(re, im, in);
    } else if (size == length_) {
      for (int64_t k = 0; k < size; ++k) {
        in[k] = {re[k], Number()};
      }
    } else {
      for (int64_t k = 0; k < size; ++k) {
        in[k] = {re[2 * k], re[(2 * k) + 1]};
      }
    }
  }

  void load_half_spectrum(const Part re, const Part im, Complex* in) const {
    const int64_t size = size_;
    if (size == length_) {
      in[0] = {Number(), re[0]};
      for (int64_t k = 1; 2 * k < size; ++k) {
        in[k] = {im[k], re[k]};
        in[size - k] = {-im[k], re[k]};
      }
      return;
    }
    in[0] = {re[0] - re[size], re[0] + re[size]};
    const std::complex<Real>* const roots = roots_->data();
    for (int64_t k = 1; 2 * k <= size; ++k) {
      const Complex term(re[k], im[k]);
      const Complex mirror(re[size - k], -im[size - k]);
      const Complex even = term + mirror;
      const Complex odd = times(term - mirror, swapped_root(roots[k]));
      in[k] = swapped(even + odd);
      in[size - k] = swapped(std::conj(even - odd));
    }
  }

  /// i times the conjugate of the root.
  static std::complex<Real> swapped_root(std::complex<Real> root) {
    return {root.imag(), root.real()};
  }

  void store(const Complex* out, const Part re, const Part im) const {
    const int64_t size = size_;
    if (is_real_ && !is_inverse_) {
      store_half_spectrum(out, re, im);
    } else if (!is_real_) {
      for (int64_t k = 0; k < size; ++k) {
        (is_inverse_ ? im : re).set(k, out[k].real());
        (is_inverse_ ? re : im).set(k, out[k].imag());
      }
    } else if (size == length_) {
      for (int64_t k = 0; k < size; ++k) {
        re.set(k, out[k].imag());
      }
    } else {
      for (int64_t k = 0; k < size; ++k) {
        re.set(2 * k, out[k].imag());
        re.set((2 * k) + 1, out[k].real());
      }
    }
  }

  void store_half_spectrum(const Complex* out, const Part re, const Part im) const {
    const int64_t size = size_;
    const auto set = [&](int64_t k, const Complex& term) {
      re.set(k, term.real());
      im.set(k, term.imag());
    };
    if (size == length_) {
      set(0, {out[0].real(), Number()});
      for (int64_t k = 1; 2 * k < size; ++k) {
        set(k, out[k]);
      }
      return;
    }
    set(0, {out[0].real() + out[0].imag(), Number()});
    set(size, {out[0].real() - out[0].imag(), Number()});
    const Number half = static_cast<Real>(0.5);
    const std::complex<Real>* const roots = roots_->data();
    for (int64_t k = 1; 2 * k <= size; ++k) {
      const Complex term = out[k] * half;
      const Complex mirror = std::conj(out[size - k]) * half;
      const Complex even = term + mirror;
      const Complex odd = times(term - mirror, std::conj(swapped_root(roots[k])));
      set(k, even + odd);
      set(size - k, std::conj(even - odd));
    }
  }

  int64_t length_;
  bool is_inverse_;
  bool is_real_;
  /// The length of the complex transform.
  int64_t size_;
  std::shared_ptr<const Plan<Number>> plan_;
  std::shared_ptr<const std::vector<std::complex<Real>>> roots_;
};

template <class Real>
void transform(const ir::prim::Fft<Array>& call, std::span<const Array> results, int threads) {
  // Several rows of this length would not stay in cache together.
  constexpr int64_t long_row = 1 << 14;
  const Array& signal = call.is_inverse ? results.front() : call.parts.front();
  const int64_t length = signal.sizes.back();
  const int64_t count = batch_size(signal, signal.rank() - 1);
  if (count == 0) {
    return;
  }
  if (count == 1 || (length >= long_row && length % (2 * Lanes<Real>::count) == 0)) {
    Transformer<Real, Real>(length, call.is_inverse, call.is_real)
        .run(call.parts, results, count, threads);
  } else {
    Transformer<Real, Lanes<Real>>(length, call.is_inverse, call.is_real)
        .run(call.parts, results, count, threads);
  }
}

}  // namespace

void run_fft(const ir::Call<Array>& call, std::span<const Array> results, int threads) {
  const auto given = ir::as<ir::prim::Fft>(call);
  given.parts.front().dtype == DType::f32 ? transform<float>(given, results, threads)
                                          : transform<double>(given, results, threads);
}

}  // namespace frit::runtime
