#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ops/call.h"

// How the names of axes pass from an op's operands to its results. They live in traced graphs and
// in arrays alone: a functional graph has none, so neither has a kernel.
namespace frit::ir {

/// The position of the axis that has this name. Raises, speaking for `op`, if there is none.
std::int64_t axis_named(const TensorType& type, std::string_view name, std::string_view op);

/// One for each axis, even if none has a name.
Names names_of(const TensorType& type);

/// The names as a type holds them. Raises unless they are distinct identifiers or "", one an axis.
Names checked_names(Names names, std::int64_t rank);

/// As `with_names` takes them: "N,C,,W".
std::string join_names(const Names& names);
Names split_names(std::string_view text);

/// Gives the results of a call their names, by the op's rule.
void name_results(const Call<TensorType>& call, std::vector<TensorType>& results);

/// Gives the rule to those of the rows that have none.
std::vector<OpRow> with_names_rule(NamesRule rule, std::vector<OpRow> rows);

// The rules. "The input" is the first operand that is not a number, and `dim` is the first
// parameter that takes axes.

/// The input's, axis by axis from the front; further axes are unnamed.
Names leading_names(const Call<TensorType>& call, const TensorType& result);
/// The input's, axis by axis from the back.
Names trailing_names(const Call<TensorType>& call, const TensorType& result);
/// Those of all operands, aligned at the back. Two names for one axis are an error.
Names unified_names(const Call<TensorType>& call, const TensorType& result);
/// The input's, less those along `dim` if the result has fewer axes.
Names reduced_names(const Call<TensorType>& call, const TensorType& result);
/// Unified, with an unnamed axis at `dim`.
Names inserted_names(const Call<TensorType>& call, const TensorType& result);

/// Makes a rule of a plain function over the op's parameters.
template <auto function>
Names naming(const Call<TensorType>& call, const TensorType& /*result*/) {
  return unpack(function, call);
}

/// Aligned at the back, with a name winning over "".
Names unify(const Names& left, const Names& right);
Names names_along(const TensorType& type, const Axes& axes);

}  // namespace frit::ir
