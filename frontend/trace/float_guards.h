#pragma once

#include <frit/detail/leaves.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/sizes/sym_int.h"

namespace frit::frontend {

/// The comparisons that a trace made of floats that come from its arguments, with the arithmetic
/// that led to them. A variant serves the calls in which they all come out the same.
class FloatGuards {
 public:
  struct Argument {
    /// Among the scalars.
    std::size_t position;
  };
  struct Operation {
    double (*apply)(double left, double right);
    /// The positions of earlier terms.
    std::size_t left;
    std::size_t right;
  };
  using Term = std::variant<double, Argument, ir::SymInt, Operation>;

  /// Returns the term's position.
  std::size_t add(Term term);
  /// What a comparison's outcome decides. A saved file needs no guard on one that only chooses
  /// between a non-finite number and an error.
  enum class Decides : std::uint8_t { result, error };
  /// Requires that a comparison, which is a term that gives 0 or 1, has this outcome.
  void require(std::size_t comparison, bool outcome, Decides decides = Decides::result);

  /// The guards are checked before a call runs, so this fixes each size in them that mentions one
  /// of the symbols that the call binds.
  void pin_sizes(std::span<const int> bound_symbols);

  [[nodiscard]] bool empty() const { return outcomes_.empty(); }
  /// On failure, says why if `reason` is not null.
  bool hold(const detail::Leaves& arguments, std::span<const std::int64_t> symbols,
            std::string* reason) const;

  /// The float arguments, and the sizes, that the outcomes which decide results depend on.
  [[nodiscard]] std::vector<std::size_t> arguments() const;
  [[nodiscard]] ir::Shape sizes() const;

 private:
  void mark(std::size_t comparison, std::vector<bool>& marks) const;

  struct Outcome {
    std::size_t comparison;
    bool holds;
  };

  std::vector<Term> terms_;
  /// For each term, whether an outcome depends on it, and whether one that decides a result does.
  std::vector<bool> is_needed_;
  std::vector<bool> decides_result_;
  std::vector<Outcome> outcomes_;
};

}  // namespace frit::frontend
