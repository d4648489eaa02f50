#pragma once

#include <frit/compile.h>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace frit {

namespace detail {
struct Reproducer;
}  // namespace detail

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

  /// Where a mismatch begins.
  struct Cause {
    enum class Kind : std::uint8_t {
      /// The op differs when it is compiled alone.
      op,
      /// The op differs only when it is compiled together with some that come before it.
      fusion,
      /// The op differs as little as rounding does, and the result is sensitive to that.
      rounding,
      /// The compiled code does what was traced, but the function now does something else.
      trace,
      /// No part of the program was found that shows the difference.
      whole_program,
      /// A frozen weight was written in a way that was not seen. `node` is its name.
      stale_weight,
      /// The op chose another of several equal elements than PyTorch's did, and that matters.
      tie,
    };
    /// The largest errors in the first tensor that differs.
    struct Errors {
      double eager = 0;
      double compiled = 0;
    };

    Kind kind = Kind::whole_program;
    /// The op's name, and its line in `dump("graph")`. Both are empty if no op is named.
    std::string op = {};
    std::string node = {};
    /// The line of the program that made the op, if it is known.
    std::string source = {};
    std::string explanation = {};
    /// Against a run of the same graph in f64, if that would be more exact.
    std::optional<Errors> from_f64 = {};
  };

  std::vector<Row> rows;
  /// Differences other than values: in count, dtype, sizes, aliasing, or what was raised.
  std::vector<std::string> problems;
  /// The message of the error that both sides raised, if they did.
  std::string shared_error;
  std::optional<Cause> cause = {};
  std::shared_ptr<const detail::Reproducer> reproducer = {};

  [[nodiscard]] bool ok() const;
  /// Writes the graph that differs and its inputs, for `frit minimize`: given "case.json", that
  /// file and "case.safetensors". Raises if compiled code matched its graph.
  void save(const std::string& path, SaveOptions options = {}) const;
};

/// Prints a table, and the cause.
std::ostream& operator<<(std::ostream& stream, const Report& report);

namespace detail {

Report compare(const Function& function, const Body& body, const Leaves& arguments,
               const Tolerance& tolerance);

/// The same for a user's function, which may assign what it captured.
Report compare_with_state(const Function& function, const Body& body, const Leaves& arguments,
                          const Tolerance& tolerance);

struct CompiledAccess {
  static const Function& function(const auto& compiled) { return compiled.function_; }
  static const Body& body(const auto& compiled) { return compiled.body_; }
};

}  // namespace detail

/// Runs the variant that a call would run, and the function eagerly, each on copies of the
/// arguments and with the same random numbers. It compares the results, and the tensors that
/// the function writes or assigns. The caller's tensors and tensor variables are left as they were.
/// Only after a mismatch does it compile more, to find the cause.
template <class Result, class... Parameters>
Report compare(const Tolerance& tolerance, const Compiled<Result(Parameters...)>& compiled,
               const std::remove_cvref_t<Parameters>&... arguments) {
  return detail::compare_with_state(detail::CompiledAccess::function(compiled),
                                    detail::CompiledAccess::body(compiled),
                                    detail::leaves_of(arguments...), tolerance);
}

template <class Result, class... Parameters>
Report compare(const Compiled<Result(Parameters...)>& compiled,
               const std::remove_cvref_t<Parameters>&... arguments) {
  return compare(Tolerance{}, compiled, arguments...);
}

}  // namespace frit
