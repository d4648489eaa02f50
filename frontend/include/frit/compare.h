#pragma once

#include <frit/compile.h>

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace frit {

/// An element passes if |compiled - eager| <= absolute + relative * |eager|. A bound that is left
/// out follows from the tensor's dtype and magnitude. Integers and bools must always be equal.
struct Tolerance {
  std::optional<double> absolute = {};
  std::optional<double> relative = {};
};

/// How a compiled call differs from an eager one.
struct Report {
  /// One result, or one input that was written.
  struct Row {
    std::string name;
    /// Eager's dtype and sizes, such as "f32[2, 3]".
    std::string type;
    double absolute_error = 0;
    double relative_error = 0;
    double ulp_error = 0;
    /// The bounds that were applied.
    double absolute_tolerance = 0;
    double relative_tolerance = 0;
    /// How many elements are out of bounds.
    std::int64_t mismatches = 0;
    /// The element that uses most of its bound, and its values (real parts, if complex).
    std::vector<std::int64_t> worst_index;
    double worst_eager = 0;
    double worst_compiled = 0;
  };

  std::vector<Row> rows;
  /// Differences other than values: in count, dtype, sizes, aliasing, or what was raised.
  std::vector<std::string> problems;
  /// The message of the error that both sides raised, if they did.
  std::string shared_error;

  [[nodiscard]] bool ok() const;
};

/// Prints a table.
std::ostream& operator<<(std::ostream& stream, const Report& report);

namespace detail {

Report compare(const Function& function, const Body& body, const Leaves& arguments,
               const Tolerance& tolerance);

struct CompiledAccess {
  static const Function& function(const auto& compiled) { return compiled.function_; }
  static const Body& body(const auto& compiled) { return compiled.body_; }
};

}  // namespace detail

/// Runs the variant that a call would run, and the function eagerly, each on copies of the
/// arguments and with the same random numbers. The caller's tensors are left as they were.
template <class Result, class... Parameters>
Report compare(const Tolerance& tolerance, const Compiled<Result(Parameters...)>& compiled,
               const std::type_identity_t<Parameters>&... arguments) {
  return detail::compare(detail::CompiledAccess::function(compiled),
                         detail::CompiledAccess::body(compiled), detail::leaves_of(arguments...),
                         tolerance);
}

template <class Result, class... Parameters>
Report compare(const Compiled<Result(Parameters...)>& compiled,
               const std::type_identity_t<Parameters>&... arguments) {
  return compare(Tolerance{}, compiled, arguments...);
}

}  // namespace frit
