#pragma once

#include <frit/device.h>
#include <frit/dtype.h>
#include <frit/error.h>
#include <frit/scalar.h>
#include <frit/size.h>

#include <atomic>
#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace frit {

class Index;
class Operand;
class Tensor;

namespace detail {

struct TensorState;

// `prepare` and `compare` run the user's function, and then put back the handles that it changed.
// While any thread does so, handles tell the journals when they change or die.
extern std::atomic<int> open_journals;
void note_change(Tensor& handle) noexcept;
void note_death(const Tensor& handle) noexcept;

template <class Element>
consteval DType element_dtype() {
  if constexpr (std::same_as<Element, bool>) {
    return DType::boolean;
  } else if constexpr (std::unsigned_integral<Element> && sizeof(Element) <= 2) {
    return sizeof(Element) == 1 ? DType::u8 : DType::u16;
  } else if constexpr (std::unsigned_integral<Element>) {
    return sizeof(Element) == 4 ? DType::u32 : DType::u64;
  } else if constexpr (std::signed_integral<Element> && sizeof(Element) <= 2) {
    return sizeof(Element) == 1 ? DType::i8 : DType::i16;
  } else if constexpr (std::signed_integral<Element>) {
    return sizeof(Element) == 4 ? DType::i32 : DType::i64;
  } else if constexpr (std::same_as<Element, float> || std::same_as<Element, double>) {
    return sizeof(Element) == 4 ? DType::f32 : DType::f64;
  } else {
    static_assert(requires(Element value) { value.imag(); }, "no dtype has this element type");
    return element_dtype<typename Element::value_type>() == DType::f32 ? DType::c64 : DType::c128;
  }
}

}  // namespace detail

/// The dtype of a C++ type, std::complex included.
template <class Element>
inline constexpr DType dtype_of = detail::element_dtype<std::remove_cv_t<Element>>();

/// How `Tensor::wrap` sees the caller's memory.
struct WrapOptions {
  /// In elements; they may be zero or negative. Empty stands for contiguous.
  std::vector<std::int64_t> strides = {};
  /// Called once, when the last view is dropped or if wrapping fails.
  std::function<void()> deleter = {};
  bool read_only = false;
  /// Whose memory it is.
  Device device = {};
};

/// A handle to a strided view of memory. Copies share the elements, and a const handle may be
/// written through. Inside a compiled function, tensors have types but their values cannot be read.
class Tensor {
 public:
  /// A handle to nothing. Only `defined` and assignment work on it.
  Tensor() = default;
  Tensor(const Tensor& other) = default;
  Tensor(Tensor&& other) noexcept : state_(other.take_state()) {}
  ~Tensor() {
    if (detail::open_journals.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      detail::note_death(*this);
    }
  }

  /// Assigning to a variable makes it another handle to `other`, and writes no elements.
  Tensor& operator=(const Tensor& other) &;
  Tensor& operator=(Tensor&& other) & noexcept;
  /// Assigning to a temporary writes its elements: `slice(x, 0, 1, 3) = y` is a `copy_`. Raises if
  /// the temporary is a copy that nothing else can see, such as the result of `index`.
  Tensor operator=(const Operand& values) &&;  // NOLINT(misc-unconventional-assign-operator)

  /// A view of the caller's memory, with no copy. `data` is the element whose indices are all zero.
  /// Memory that a compiled function wraps is copied when an op reads it, as it may soon be gone.
  static Tensor wrap(void* data, DType dtype, const Sizes& sizes, WrapOptions options = {});
  /// A pointer to const gives a read-only tensor.
  template <class Element>
  static Tensor wrap(Element* data, const Sizes& sizes, WrapOptions options = {}) {
    options.read_only |= std::is_const_v<Element>;
    return wrap(const_cast<std::remove_const_t<Element>*>(data), dtype_of<Element>, sizes,
                std::move(options));
  }

  /// A vector.
  template <class Element, std::size_t extent>
  static Tensor wrap(std::span<Element, extent> elements) {
    return wrap(elements.data(), {elements.size()});
  }

  /// A contiguous tensor with no memory, for `Compiled::prepare`.
  static Tensor meta(const Sizes& sizes, DType dtype = DType::f32, Device device = {});

  /// Takes ownership, even when it raises.
  static Tensor from_dlpack(DLManagedTensor* managed);
  /// Shares the memory. The caller calls the result's deleter.
  [[nodiscard]] DLManagedTensor* to_dlpack() const;
  /// The same with the structure of DLPack 1, which can mark a tensor read-only.
  static Tensor from_dlpack_versioned(DLManagedTensorVersioned* managed);
  [[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned() const;

  [[nodiscard]] bool defined() const { return state_ != nullptr; }
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] std::int64_t rank() const;
  [[nodiscard]] Size size(const Dim& dim) const;
  [[nodiscard]] Sizes sizes() const;
  [[nodiscard]] Sizes strides() const;
  [[nodiscard]] Size numel() const;
  [[nodiscard]] bool is_contiguous() const;

  /// Python's `x[i, 1:-1, :]` is `x(i, Slice(1, -1), all)`. See `Index`. Unless an index is a
  /// tensor the result is a view, so it can be assigned to.
  template <class... Indices>
  Tensor operator()(const Indices&... indices) const;
  Tensor operator[](const Index& index) const;

  [[nodiscard]] Device device() const;
  /// This tensor if it is on `device`, and otherwise a copy there.
  [[nodiscard]] Tensor to(Device device) const;
  /// This tensor if it has `dtype`, and otherwise a converted copy. It is a template so that
  /// `to({})` means the CPU, and not the first dtype.
  [[nodiscard]] Tensor to(std::same_as<DType> auto dtype) const { return converted(dtype); }

  /// One for each axis, with "" for an unnamed one.
  [[nodiscard]] std::vector<std::string> names() const;
  /// A view whose axes have these names: distinct identifiers, or "". `{}` removes all names.
  [[nodiscard]] Tensor with_names(const std::vector<std::string>& names) const;

  // What follows reads values, and so raises inside a compiled function.

  /// The element whose indices are all zero. On a GPU, an address in the device's memory.
  [[nodiscard]] void* data() const;
  /// The same, checking the dtype and, unless `Element` is const, that the memory may be written.
  template <class Element>
  [[nodiscard]] Element* data() const {
    return static_cast<Element*>(checked_data(dtype_of<Element>, !std::is_const_v<Element>));
  }

  /// The only element, converted.
  template <class Element = double>
  [[nodiscard]] Element item() const {
    Element value{};
    read(&value, dtype_of<Element>, 1);
    return value;
  }

  /// The elements in row-major order, converted.
  template <class Element = double>
  [[nodiscard]] std::vector<Element> to_vector() const {
    using Stored = std::conditional_t<std::same_as<Element, bool>, std::uint8_t, Element>;
    std::vector<Stored> values(readable_count());
    read(values.data(), dtype_of<Element>, values.size());
    if constexpr (std::same_as<Element, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

 private:
  friend detail::Access;
  std::shared_ptr<const detail::TensorState> take_state() noexcept {
    if (detail::open_journals.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      detail::note_change(*this);
    }
    return std::move(state_);
  }
  [[nodiscard]] Tensor at(std::initializer_list<Index> indices) const;
  [[nodiscard]] Tensor converted(DType dtype) const;
  [[nodiscard]] void* checked_data(DType dtype, bool writable) const;
  [[nodiscard]] std::size_t readable_count() const;
  void read(void* values, DType dtype, std::size_t count) const;

  std::shared_ptr<const detail::TensorState> state_;
};

/// Prints the type and the values, with long axes cut short; in a compiled function, the type.
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

namespace detail {
Tensor copy_values(const void* values, DType given, std::size_t count, const Sizes& sizes,
                   DType dtype);
/// A tensor of rank 0 that promotes as a plain complex number.
Tensor complex_number(const Scalar& real, const Scalar& imag);
}  // namespace detail

/// A new tensor that holds `values` in row-major order.
template <class Element>
Tensor tensor(const std::vector<Element>& values, const Sizes& sizes,
              DType dtype = dtype_of<Element>) {
  if constexpr (std::same_as<Element, bool>) {
    return tensor(std::vector<std::uint8_t>(values.begin(), values.end()), sizes, dtype);
  } else {
    return detail::copy_values(values.data(), dtype_of<Element>, values.size(), sizes, dtype);
  }
}
template <class Element>
Tensor tensor(std::initializer_list<Element> values, const Sizes& sizes,
              DType dtype = dtype_of<Element>) {
  return detail::copy_values(values.begin(), dtype_of<Element>, values.size(), sizes, dtype);
}

/// Of rank 1.
template <class Element>
Tensor tensor(const std::vector<Element>& values) {
  return tensor(values, {values.size()});
}
template <class Element>
Tensor tensor(std::initializer_list<Element> values) {
  return tensor(values, {values.size()});
}

/// What an op takes where either a tensor or a number will do.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  template <detail::ScalarLike Number>
  Operand(const Number& number) : scalar_(number) {}
  /// A std::complex.
  template <class Complex>
    requires std::floating_point<typename Complex::value_type> &&
             requires(Complex number) { number.imag(); }
  Operand(const Complex& number) : tensor_(detail::complex_number(number.real(), number.imag())) {}

  [[nodiscard]] bool is_tensor() const { return !scalar_.has_value(); }
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  [[nodiscard]] const Scalar& scalar() const { return scalar_.value(); }

 private:
  Tensor tensor_;
  std::optional<Scalar> scalar_;
};

/// Python's `start:stop:step`, with `{}` for a bound that is left out. A bound may be a tensor that
/// holds one integer, and the step may be negative.
struct Slice {
  explicit Slice(std::optional<Operand> start = {}, std::optional<Operand> stop = {}, Size step = 1)
      : start(std::move(start)), stop(std::move(stop)), step(std::move(step)) {}

  std::optional<Operand> start;
  std::optional<Operand> stop;
  Size step;
};

/// Python's `None` and `...` in an index.
inline constexpr struct NewAxis {
} newaxis;
inline constexpr struct Ellipsis {
} ellipsis;

/// An integer, a `Slice`, `all`, `newaxis`, `ellipsis`, or a tensor of positions or of bools.
class Index {
 public:
  template <detail::SizeLike Integer>
    requires(!std::same_as<Integer, bool>)
  Index(const Integer& position) : value_(Size(position)) {}
  Index(Slice slice) : value_(std::move(slice)) {}
  Index(Tensor tensor) : value_(std::move(tensor)) {}
  Index(NewAxis axis) : value_(axis) {}
  Index(Ellipsis rest) : value_(rest) {}
  /// `all` is also the name of a reduction, so that function stands for a whole axis.
  Index(Tensor (*function)(const Tensor&, const Dims&, bool));

  [[nodiscard]] const auto& value() const { return value_; }

 private:
  std::variant<Size, Slice, Tensor, NewAxis, Ellipsis> value_;
};

template <class... Indices>
Tensor Tensor::operator()(const Indices&... indices) const {
  return at({Index(indices)...});
}

}  // namespace frit
