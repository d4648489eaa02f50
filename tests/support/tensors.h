#pragma once

#include <doctest/doctest.h>
#include <frit/compare.h>

#include <cmath>
#include <ostream>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace frit::testing {

std::string printed(const auto& value) {
  std::ostringstream stream;
  stream << value;
  return stream.str();
}

/// `make({2, 2}, {1, 2, 3, 4})`
inline Tensor make(const Sizes& sizes, const std::vector<double>& values,
                   DType dtype = DType::f32) {
  return tensor(values, sizes, dtype);
}

/// Holds first, first + step, ... in row-major order.
inline Tensor counting(const Sizes& sizes, DType dtype = DType::f32, double first = 0,
                       double step = 1) {
  std::vector<double> values(Tensor::meta(sizes).numel());
  for (std::size_t index = 0; index < values.size(); ++index) {
    values[index] = first + step * static_cast<double>(index);
  }
  return make(sizes, values, dtype);
}

/// Checks sizes and row-major values. NaN matches NaN. The tolerance is absolute below 1 and
/// relative above.
inline void check_values(const Tensor& actual, const Sizes& sizes,
                         const std::vector<double>& expected, double tolerance = 0) {
  INFO("got ", printed(actual));
  REQUIRE_EQ(printed(actual.sizes()), printed(sizes));
  const std::vector<double> values = actual.to_vector();
  REQUIRE_EQ(values.size(), expected.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    const double wanted = expected[index];
    const double bound = std::isinf(wanted) ? 0 : tolerance * std::fmax(1, std::fabs(wanted));
    const bool matches = values[index] == wanted || std::fabs(values[index] - wanted) <= bound ||
                         (std::isnan(values[index]) && std::isnan(wanted));
    if (!matches) {
      FAIL_CHECK("element ", index, " is ", values[index], ", not ", wanted);
      return;
    }
  }
}

/// The same, and the dtype.
inline void check_same(const Tensor& actual, const Tensor& expected, double tolerance = 0) {
  CHECK_EQ(actual.dtype(), expected.dtype());
  check_values(actual, expected.sizes(), expected.to_vector(), tolerance);
}

/// `check_error(Error::Kind::shape, "must match", [&] { return x + y; })`
void check_error(Error::Kind kind, std::string_view text, const auto& action) {
  try {
    static_cast<void>(action());
    FAIL_CHECK("nothing was raised; expected: ", std::string(text));
  } catch (const Error& error) {
    const std::string message = error.what();
    CHECK_MESSAGE(error.kind() == kind, message);
    CHECK_MESSAGE(message.find(text) != std::string::npos, message);
  }
}

inline void check_report(const Report& report) {
  CHECK_MESSAGE((report.ok() && report.shared_error.empty()), printed(report));
}

/// Checks that the function, compiled with static and then with dynamic sizes, agrees with eager.
void check_compiled(const auto& function, const auto&... arguments) {
  for (const bool dynamic : {false, true}) {
    CAPTURE(dynamic);
    check_report(compare(compile(function, {.dynamic = dynamic}), arguments...));
  }
}

}  // namespace frit::testing
