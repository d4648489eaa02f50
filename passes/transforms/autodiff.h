#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "passes/transforms/graphs.h"

// Differentiates a functional graph, in either mode, as it emits the graph's calls. Each call is
// looked up in the table of derivative.h. One that has no row there is replaced by its
// `simpler_form`, and so on until rows are found.
//
// A cotangent is as in PyTorch: for complex values, it is multiplied by the conjugate of the
// Jacobian's transpose.
namespace frit::passes {

/// A tangent or a cotangent, with the dtype and sizes of its value. A missing one is exactly zero,
/// even where the derivative is infinite.
using Tangent = std::optional<Value>;
using Tangents = std::vector<Tangent>;

struct Pushed {
  ValueList results;
  Tangents tangents;
};

/// Takes a cotangent for each result, and emits one for each operand. It is called at most once.
using Pullback = std::function<Tangents(const Tangents& cotangents)>;

struct Taped {
  ValueList results;
  Pullback pullback;
};

/// Forward mode.
Pushed push_forward(Builder& builder, const ir::Graph& graph, const ValueList& inputs,
                    const Tangents& tangents);

/// Reverse mode, with respect to the active inputs. This emits the forward pass.
Taped record(Builder& builder, const ir::Graph& graph, const ValueList& inputs,
             const Flags& active);

/// Converts and broadcasts what a rule gave for a value of this type.
Value fitted_tangent(const Value& tangent, const ir::TensorType& type);
/// The same for a cotangent, which is first summed along any axis that the type does not have.
Value fitted_cotangent(Value cotangent, const ir::TensorType& type);

Flags are_present(const Tangents& tangents);
ValueList present(const Tangents& tangents);
/// The reverse of the two above: deals the values to the positions that are flagged.
Tangents dealt(const ValueList& values, const Flags& flags);
/// One tangent for each of `values`, with zeros for any that is missing.
ValueList or_zeros(const Tangents& tangents, const ValueList& values);

}  // namespace frit::passes
