#include "frontend/scalar.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <ostream>

#include "frontend/access.h"
#include "frontend/dispatch.h"
#include "frontend/trace.h"
#include "ir/fail.h"
#include "ir/guards.h"

namespace frit {
namespace {

using detail::Access;
using frontend::Trace;

bool is_float(const Scalar& scalar) {
  return scalar.kind() == Scalar::Kind::floating;
}

template <class Element>
Tensor eager_number(Element value) {
  runtime::Array array = runtime::Array::allocate(ir::TensorType::number(dtype_of<Element>));
  std::memcpy(array.data, &value, sizeof(value));
  return frontend::make_tensor(std::move(array));
}

Trace& trace_of(const detail::TracedFloat& traced) {
  const auto& tensor = std::get<detail::TracedTensor>(frontend::state_of(traced.value).content);
  return Trace::owning(tensor.trace, "scalar");
}

/// The value in the example call, with no guard.
double example_of(const Scalar& scalar) {
  if (is_float(scalar)) {
    return Access::real(scalar);
  }
  return static_cast<double>(ir::example_of(frontend::sym_int_of(scalar.to_size())));
}

void add_origins(const Scalar& scalar, detail::TracedFloat& result) {
  const auto add_all = [](auto& list, const auto& items) {
    for (const auto& item : items) {
      if (std::ranges::find(list, item) == list.end()) {
        list.push_back(item);
      }
    }
  };
  if (const auto& traced = Access::traced(scalar)) {
    add_all(result.arguments, traced->arguments);
    add_all(result.sizes, traced->sizes);
  } else if (scalar.is_symbolic()) {
    add_all(result.sizes, ir::Shape{frontend::sym_int_of(scalar.to_size())});
  }
}

/// Arithmetic in f64, which goes into the graph if either side is symbolic.
template <class Apply>
Scalar float_arithmetic(std::string_view op, Apply apply, const Scalar& left, const Scalar& right) {
  Scalar result = apply(example_of(left), example_of(right));
  if (left.is_symbolic() || right.is_symbolic()) {
    // Two plain numbers would give the default dtype.
    const Tensor wide = frontend::dispatch("to", frontend::number_of(left), DType::f64);
    detail::TracedFloat traced{frontend::as_number(frontend::dispatch(op, wide, right))};
    add_origins(left, traced);
    add_origins(right, traced);
    Access::traced(result) = std::make_shared<detail::TracedFloat>(std::move(traced));
  }
  return result;
}

template <class Apply>
Scalar arithmetic(std::string_view op, Apply apply, const Scalar& left, const Scalar& right) {
  if (is_float(left) || is_float(right)) {
    return float_arithmetic(op, apply, left, right);
  }
  return apply(left.to_size(), right.to_size());
}

}  // namespace

Tensor frontend::number_of(const Scalar& scalar) {
  if (const auto& traced = Access::traced(scalar)) {
    trace_of(*traced);
    return traced->value;
  }
  if (Trace::current() != nullptr) {
    return dispatch("number", scalar);
  }
  if (scalar.kind() == Scalar::Kind::boolean) {
    return eager_number(scalar.to_size() != 0);
  }
  return is_float(scalar) ? eager_number(scalar.to_double())
                          : eager_number<std::int64_t>(scalar.to_size());
}

Tensor frontend::as_number(const Tensor& tensor) {
  return type_of(tensor).is_number ? tensor : dispatch("as_number", tensor);
}

Scalar frontend::float_power(const Scalar& base, const Scalar& exponent) {
  return float_arithmetic("pow", [](double a, double b) { return std::pow(a, b); }, base, exponent);
}

double Scalar::to_double() const {
  if (kind_ != Kind::floating) {
    return static_cast<double>(static_cast<std::int64_t>(integer_));
  }
  if (traced_) {
    Trace& trace = trace_of(*traced_);
    for (const std::size_t argument : traced_->arguments) {
      trace.pin_float(argument);
    }
    std::ranges::for_each(traced_->sizes, ir::guard_value);
  }
  return real_;
}

Size Scalar::to_size() const {
  if (kind_ == Kind::floating) {
    fail(Error::Kind::argument, "expected an integer, got the float {}", real_);
  }
  return integer_;
}

Scalar& Scalar::operator+=(const Scalar& other) {
  return *this = arithmetic("add", std::plus(), *this, other);
}

Scalar& Scalar::operator-=(const Scalar& other) {
  // Tensors refuse to subtract a bool, but numbers do not.
  const Scalar amount = other.kind_ == Kind::boolean ? Scalar(other.integer_) : other;
  return *this = arithmetic("sub", std::minus(), *this, amount);
}

Scalar& Scalar::operator*=(const Scalar& other) {
  return *this = arithmetic("mul", std::multiplies(), *this, other);
}

Scalar& Scalar::operator/=(const Scalar& other) {
  return *this = float_arithmetic("div", std::divides(), *this, other);
}

bool detail::equal_scalars(const Scalar& left, const Scalar& right) {
  if (is_float(left) || is_float(right)) {
    return left.to_double() == right.to_double();
  }
  return left.to_size() == right.to_size();
}

bool detail::less_scalars(const Scalar& left, const Scalar& right, bool or_equal) {
  const auto less = [or_equal](const auto& a, const auto& b) { return or_equal ? a <= b : a < b; };
  if (is_float(left) || is_float(right)) {
    return less(left.to_double(), right.to_double());
  }
  return less(left.to_size(), right.to_size());
}

std::ostream& operator<<(std::ostream& stream, const Scalar& scalar) {
  if (scalar.kind() == Scalar::Kind::boolean) {
    return stream << (scalar.to_size() != 0 ? "true" : "false");
  }
  if (!is_float(scalar)) {
    return stream << scalar.to_size();
  }
  return scalar.is_symbolic() ? stream << "<traced float>" : stream << scalar.to_double();
}

}  // namespace frit
