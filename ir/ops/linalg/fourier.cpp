// Fourier transforms, short-time transforms and their windows.

#include "ir/ops/linalg/fourier.h"

#include <ranges>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using Optional = std::optional<TensorType>;
using Real = FourierTransform::Real;

struct Family {
  std::string_view name;
  Real real;
  bool is_inverse;
};

constexpr auto transform_families = std::to_array<Family>({
    {"fft_fft", Real::neither, false},
    {"fft_ifft", Real::neither, true},
    {"fft_rfft", Real::input, false},
    {"fft_irfft", Real::result, true},
    {"fft_hfft", Real::result, false},
    {"fft_ihfft", Real::input, true},
});

DType complex_dtype_for(DType dtype) {
  if (is_half(dtype)) {
    fail(Error::Kind::dtype, "{} is too imprecise: cast it to f32", name_of(dtype));
  }
  return promote(dtype, DType::c64);
}

double scaling_for(const std::string& norm, bool is_inverse) {
  if (norm != "backward" && norm != "forward" && norm != "ortho") {
    fail(Error::Kind::argument, "norm must be 'backward', 'forward' or 'ortho', got '{}'", norm);
  }
  return norm == "ortho" ? 0.5 : (norm == "backward") == is_inverse ? 1 : 0;
}

/// Without axes, the lengths are those of the last ones.
Axes transformed_axes(std::int64_t rank, const std::optional<Shape>& lengths,
                      const std::optional<Axes>& dim) {
  const std::int64_t count = dim ? std::ssize(*dim) : lengths ? std::ssize(*lengths) : rank;
  if (count > rank || (lengths && std::ssize(*lengths) != count)) {
    fail(Error::Kind::shape, "the input must have each axis, and each axis must have one length");
  }
  return dim ? wrap_axes(*dim, rank) : axis_range(rank - count, rank);
}

/// As in PyTorch, the transformed axes are innermost in memory, with a halved one last of all.
Results transformed(const Call<TensorType>& call) {
  const TensorType& input = call.operands.front();
  const FourierTransform transform = fourier_transform_of(call);
  const DType complex = complex_dtype_for(input.dtype);
  Shape sizes = input.sizes;
  for (std::size_t index = 0; index < transform.axes.size(); ++index) {
    sizes[transform.axes[index]] = transform.lengths[index];
  }
  if (transform.real == Real::input) {
    sizes[transform.axes.back()] = floor_div(transform.lengths.back(), 2) + 1;
  }
  const auto depth = [&](std::int64_t axis) {
    const bool is_halved = transform.real != Real::neither && axis == transform.axes.back();
    return std::ranges::count(transform.axes, axis) + (is_halved ? 1 : 0);
  };
  Axes order = stride_order(input);
  std::ranges::stable_sort(order, {}, depth);
  return TensorType::dense(transform.real == Real::result ? real_dtype(complex) : complex, sizes,
                           order);
}

TensorType shifted(const TensorType& input, const std::optional<Axes>& dim) {
  for (const std::int64_t axis : dim.value_or(Axes())) {
    wrap_axis(axis, input.rank());
  }
  return TensorType::contiguous(input.dtype, input.sizes);
}

TensorType vector_of(const SymInt& length, std::optional<DType> dtype) {
  require_floating_or_complex(dtype.value_or(DType::f32));
  return TensorType::contiguous(dtype.value_or(DType::f32), {length});
}

template <bool is_real>
TensorType frequencies(const SymInt& n, double /*d*/, std::optional<DType> dtype) {
  if (guard_less(n, 0)) {
    fail(Error::Kind::argument, "n must not be negative, got {}", example_of(n));
  }
  return vector_of(is_real ? floor_div(n, 2) + 1 : n, dtype);
}

Results window(const Call<TensorType>& call) {
  return vector_of(call.get<SymInt>(0), call.get<std::optional<DType>>(call.arguments.size() - 1));
}

/// The complex dtype in which a signal and its window meet.
DType windowed_dtype(const Call<TensorType>& call) {
  require_floating_or_complex(call.operands.front().dtype);
  return promote(complex_dtype_for(call.operands.front().dtype), call.operands.back().dtype);
}

Results stft(const Call<TensorType>& call) {
  const TensorType& input = call.operands.front();
  const auto [n_fft, hop_length, win_length] = framing_of(call);
  const DType dtype = windowed_dtype(call);
  if (input.rank() != 1 && input.rank() != 2) {
    fail(Error::Kind::shape, "expected a signal or a batch of signals, got rank {}", input.rank());
  }
  const bool is_complex_signal = std::ranges::any_of(call.operands, is_complex, &TensorType::dtype);
  const bool onesided = call.get<std::optional<bool>>(8).value_or(!is_complex_signal);
  const auto return_complex = call.get<std::optional<bool>>(9);
  if (is_complex_signal ? onesided : !return_complex) {
    fail(Error::Kind::argument,
         "a real signal needs return_complex, and a complex one cannot "
         "be onesided");
  }
  const SymInt margin = call.get<bool>(5) ? floor_div(n_fft, 2) : 0;
  const SymInt length = input.sizes.back() + (2 * margin);
  if (guard_less(length, n_fft)) {
    fail(Error::Kind::shape, "the signal is shorter than n_fft, which is {}", example_of(n_fft));
  }
  if (call.get<bool>(5)) {
    const auto pad = make_call<TensorType>(
        "pad", TensorType::contiguous(input.dtype, {1, 1, input.sizes.back()}),
        Shape{margin, margin}, call.get<std::string>(6));
    pad.op->rule(pad);
  }
  Shape sizes(input.sizes.begin(), input.sizes.end() - 1);
  sizes.push_back(onesided ? floor_div(n_fft, 2) + 1 : n_fft);
  sizes.push_back(floor_div(length - n_fft, hop_length) + 1);
  Axes order = axis_range(0, std::ssize(sizes));
  std::swap(order.end()[-2], order.back());
  if (return_complex.value_or(true)) {
    return TensorType::dense(dtype, sizes, order);
  }
  order.push_back(std::ssize(sizes));
  return TensorType::dense(real_dtype(dtype), joined(sizes, {2}), order);
}

Results istft(const Call<TensorType>& call) {
  const TensorType& input = call.operands.front();
  const auto [n_fft, hop_length, win_length] = framing_of(call);
  const DType dtype = windowed_dtype(call);
  if (!is_complex(input.dtype) || (input.rank() != 2 && input.rank() != 3)) {
    fail(Error::Kind::argument, "expected a complex spectrogram, or a batch of them");
  }
  const SymInt& bins = input.sizes.end()[-2];
  const auto given = call.get<std::optional<bool>>(7);
  const bool onesided = given ? *given : !guard_equal(bins, n_fft);
  if (!guard_equal(bins, onesided ? floor_div(n_fft, 2) + 1 : n_fft) ||
      guard_less(input.sizes.back(), 1)) {
    fail(Error::Kind::shape,
         "expected at least one frame, of n_fft / 2 + 1 frequencies if they "
         "are onesided and otherwise of n_fft");
  }
  if (guard_less(win_length, hop_length)) {
    fail(Error::Kind::argument, "hop_length must not exceed win_length");
  }
  const bool return_complex = call.get<bool>(9);
  const bool has_complex_window = call.operands.size() > 1 && is_complex(call.operands[1].dtype);
  if (return_complex ? onesided : has_complex_window) {
    fail(Error::Kind::argument,
         "a complex signal needs both sides of the spectrum, and a complex "
         "window needs return_complex");
  }
  const SymInt margin = call.get<bool>(5) ? floor_div(n_fft, 2) : 0;
  Shape sizes(input.sizes.begin(), input.sizes.end() - 2);
  sizes.push_back(call.get<std::optional<SymInt>>(8).value_or(
      n_fft + (hop_length * (input.sizes.back() - 1)) - (2 * margin)));
  return TensorType::contiguous(return_complex ? dtype : real_dtype(dtype), sizes);
}

}  // namespace

FourierTransform fourier_transform_of(const Call<TensorType>& call) {
  const TensorType& input = call.operands.front();
  const Family& family = *std::ranges::find_if(
      transform_families, [&](const Family& each) { return call.op->name.starts_with(each.name); });
  const bool has_one_axis = call.op->name == family.name;
  std::optional<Shape> lengths;
  if (!std::holds_alternative<None>(call.arguments[1])) {
    lengths = has_one_axis ? Shape{call.get<SymInt>(1)} : call.get<Shape>(1);
  }
  const auto dim =
      has_one_axis ? Axes{call.get<std::int64_t>(2)} : call.get<std::optional<Axes>>(2);
  FourierTransform transform{
      .axes = transformed_axes(input.rank(), lengths, dim),
      .real = family.real,
      .is_inverse = family.is_inverse,
      .scaling = scaling_for(call.get<std::optional<std::string>>(3).value_or("backward"),
                             family.is_inverse)};
  if (family.real != Real::neither && transform.axes.empty()) {
    fail(Error::Kind::argument, "there must be an axis to transform");
  }
  if (family.real == Real::input && is_complex(input.dtype)) {
    fail(Error::Kind::dtype, "expected a real input, got {}", name_of(input.dtype));
  }
  for (std::size_t index = 0; index < transform.axes.size(); ++index) {
    SymInt length = input.sizes[transform.axes[index]];
    if (lengths && (has_one_axis || !guard_equal((*lengths)[index], -1))) {
      length = (*lengths)[index];
    } else if (family.real == Real::result && index + 1 == transform.axes.size()) {
      length = 2 * (length - 1);
    }
    if (guard_less(length, 1)) {
      fail(Error::Kind::shape, "invalid number of data points ({})", example_of(length));
    }
    transform.lengths.push_back(length);
  }
  return transform;
}

std::vector<std::string> fourier_transform_names() {
  std::vector<std::string> names;
  for (const Family& family : transform_families) {
    for (const std::string_view suffix : {"", "2", "n"}) {
      names.push_back(fmt::format("{}{}", family.name, suffix));
    }
  }
  return names;
}

Framing framing_of(const Call<TensorType>& call) {
  const auto n_fft = call.get<SymInt>(1);
  Framing framing{n_fft, call.get<std::optional<SymInt>>(2).value_or(floor_div(n_fft, 4)),
                  call.get<std::optional<SymInt>>(3).value_or(n_fft)};
  if (guard_less(framing.hop_length, 1) || guard_less(framing.win_length, 1) ||
      guard_less(n_fft, framing.win_length)) {
    fail(Error::Kind::argument, "hop_length must be positive, and win_length from 1 to n_fft");
  }
  const auto window = call.get<Optional>(4);
  if (window && (window->rank() != 1 || !guard_equal(window->sizes[0], framing.win_length))) {
    fail(Error::Kind::shape, "the window must be a vector of {} elements",
         example_of(framing.win_length));
  }
  return framing;
}

std::vector<OpRow> fourier_rows() {
  const std::string framing =
      "(Tensor input, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
      "bool center=True, ";
  std::vector<OpRow> rows = {
      {"fft_fftshift(Tensor input, axis[]? dim=None) -> Tensor", rule<shifted>},
      {"fft_ifftshift(Tensor input, axis[]? dim=None) -> Tensor", rule<shifted>},
      {"fft_fftfreq(int n, float d=1, *, dtype? dtype=None) -> Tensor", rule<frequencies<false>>},
      {"fft_rfftfreq(int n, float d=1, *, dtype? dtype=None) -> Tensor", rule<frequencies<true>>},
      {"stft" + framing +
           "str pad_mode='reflect', bool normalized=False, bool? onesided=None, "
           "bool? return_complex=None) -> Tensor",
       stft},
      {"istft" + framing +
           "bool normalized=False, bool? onesided=None, int? length=None, "
           "bool return_complex=False) -> Tensor",
       istft,
       {.may_raise = true}},
      {"hann_window(int window_length, bool periodic=True, *, dtype? dtype=None) -> Tensor",
       window},
      {"hamming_window(int window_length, bool periodic=True, float alpha=0.54, float beta=0.46, "
       "*, dtype? dtype=None) -> Tensor",
       window},
  };
  for (const std::string& name : fourier_transform_names()) {
    const char* axes = name.ends_with('2')   ? "int[]? s=None, axis[] dim=[-2, -1]"
                       : name.ends_with('n') ? "int[]? s=None, axis[]? dim=None"
                                             : "int? n=None, axis dim=-1";
    rows.push_back(
        {fmt::format("{}(Tensor input, {}, str? norm=None) -> Tensor", name, axes), transformed});
  }
  return rows;
}

}  // namespace frit::ir
