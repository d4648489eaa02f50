#pragma once

#include <frit/compile.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/sizes/guards.h"
#include "runtime/core/array.h"

namespace frit::frontend {

/// One size, stride or integer argument: a constant, or a symbol that each call binds.
struct Slot {
  /// The value in the example call.
  std::int64_t value = 0;
  std::optional<int> symbol = {};
};

/// The tensors that may stand for one argument.
struct TensorPattern {
  /// The type that the trace sees, which may have symbols.
  ir::TensorType type;
  std::vector<Slot> sizes;
  /// The axes, outermost first.
  ir::Axes order;
  /// Empty if the elements are packed in that order. A symbol stands for a magnitude of at least 2.
  std::vector<Slot> strides;
  Device device = {};
};

struct ScalarPattern {
  Scalar::Kind kind;
  /// The value, if the scalar is a bool or an integer.
  Slot integer;
  /// Set if the trace read this float's value.
  std::optional<double> pinned_float = {};
};

/// The dtypes, sizes and layouts that a variant requires of a call's arguments. Guards are
/// separate.
struct Signature {
  std::string structure;
  std::vector<TensorPattern> tensors;
  std::vector<ScalarPattern> scalars;
  /// The names of the last tensors and scalars, if those are state: see TraceArguments.
  std::vector<std::string> state_tensors = {};
  std::vector<std::string> state_scalars = {};

  /// How many are the call's own arguments.
  [[nodiscard]] std::size_t own_tensors() const { return tensors.size() - state_tensors.size(); }
  [[nodiscard]] std::size_t own_scalars() const { return scalars.size() - state_scalars.size(); }

  /// Binds the symbols. On failure, says why if `reason` is not null.
  bool match(const detail::Leaves& arguments, std::span<std::int64_t> symbols,
             std::string* reason) const;
  /// The same for the call's own arguments alone, to which no state has been added yet.
  bool match_own(const detail::Leaves& arguments, std::span<std::int64_t> symbols,
                 std::string* reason) const;
  /// The same where state follows the first `own_tensors` tensors, and is left for later.
  bool match_first(const detail::Leaves& arguments, std::size_t own_tensors,
                   std::span<std::int64_t> symbols, std::string* reason) const;
  // The same for one of the arguments.
  bool match_tensor(const detail::Leaves& arguments, std::size_t position,
                    std::span<std::int64_t> symbols, std::string* reason) const;
  bool match_scalar(const detail::Leaves& arguments, std::size_t position,
                    std::span<std::int64_t> symbols, std::string* reason) const;
};

/// What decides which sizes of a new variant are symbolic.
struct Dynamism {
  const Options& options;
  /// Positions of integer arguments that are symbolic from the first compile on.
  std::span<const std::size_t> dynamic_scalars = {};
  /// The signatures of earlier variants. A size that differs from one of theirs becomes symbolic.
  std::span<const Signature* const> earlier = {};
  /// How many of the last tensors receive results. They take whatever sizes the results have.
  std::size_t destinations = 0;
  /// Ascending positions of tensor arguments that are frozen, as captured ones can be.
  std::span<const std::size_t> parameters = {};
  /// Whether integers that the body adds as state are symbolic at once.
  bool has_symbolic_state = false;
};

/// Makes a symbol in `scope` for each dynamic size, stride and integer.
Signature make_signature(const detail::Leaves& arguments, const Dynamism& dynamism,
                         ir::SymbolScope& scope);

/// Adds patterns for the state that the signature names and has none for yet.
void extend_signature(Signature& signature, const detail::Leaves& arguments,
                      const Dynamism& dynamism, ir::SymbolScope& scope);

/// Such as "size 1 of tensor 0".
std::string describe_symbol(const Signature& signature, int symbol);

}  // namespace frit::frontend
