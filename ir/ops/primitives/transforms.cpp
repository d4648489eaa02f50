// The rows of the primitives in transforms.h.

#include "ir/ops/primitives/transforms.h"

#include <algorithm>

#include "ir/base/dtypes.h"
#include "ir/ops/rows.h"
#include "ir/ops/signatures.h"

namespace frit::ir {
namespace {

void check_differentiable(const Types& primals) {
  for (const TensorType& primal : primals) {
    if (!is_differentiable(primal.dtype)) {
      fail(Error::Kind::dtype, "cannot differentiate with respect to a tensor of dtype {}",
           name_of(primal.dtype));
    }
  }
}

Types first_results(const Subgraph& function, std::int64_t count) {
  Types results = function.output_types();
  if (count < 0 || count > std::ssize(results)) {
    fail(Error::Kind::argument, "the function has {} results, not {}", results.size(), count);
  }
  results.resize(count);
  return results;
}

Types vjp(const Subgraph& function, const Types& primals, const Types& captured,
          const Types& cotangents) {
  check_inputs(function, joined(primals, captured));
  check_differentiable(primals);
  check_same_types(first_results(function, std::ssize(cotangents)), "as a result", cotangents,
                   "as a cotangent", "tensor");
  return as_results(joined(function.output_types(), primals));
}

Types jvp(const Subgraph& function, const Types& primals, const Types& captured,
          const Types& tangents, std::int64_t count) {
  check_inputs(function, joined(primals, captured));
  check_differentiable(primals);
  check_same_types(primals, "as a primal", tangents, "as a tangent", "tensor");
  return as_results(joined(function.output_types(), first_results(function, count)));
}

void check_positions(const Axes& positions, std::size_t count) {
  const bool ascend =
      std::ranges::adjacent_find(positions, std::greater_equal()) == positions.end();
  if (!ascend || (!positions.empty() &&
                  (positions.front() < 0 || std::cmp_greater_equal(positions.back(), count)))) {
    fail(Error::Kind::argument, "positions must ascend and be below {}", count);
  }
}

Types vmap(const Subgraph& function, const SymInt& size, Types operands, const Axes& mapped,
           const Axes& shared) {
  Types results = function.output_types();
  check_positions(mapped, operands.size());
  check_positions(shared, results.size());
  for (const std::int64_t position : mapped) {
    operands[position] = slice_of(operands[position], size, "each mapped operand");
  }
  check_inputs(function, operands);
  for (std::int64_t position = 0; position < std::ssize(results); ++position) {
    if (!std::ranges::binary_search(shared, position)) {
      results[position] = stack_of(results[position], size);
    }
  }
  return as_results(std::move(results));
}

Types checkpoint(const Subgraph& function, const Types& operands) {
  check_inputs(function, operands);
  return as_results(function.output_types());
}

Results custom_derivative(const Call<TensorType>& call) {
  const auto custom = as<prim::CustomDerivative>(call);
  check_inputs(custom.function, joined(custom.arguments, custom.captured));
  const Types results = first_results(custom.function, custom.count);
  const Types outputs = custom.function.output_types();
  const Types given = custom.is_reverse
                          ? joined(Types(outputs.begin() + custom.count, outputs.end()), results)
                          : joined(custom.arguments, custom.arguments);
  check_inputs(custom.rule, joined(given, custom.rule_captured));
  check_same_types(custom.is_reverse ? custom.arguments : results, "for the function",
                   custom.rule.output_types(), "for its derivative rule",
                   custom.is_reverse ? "argument" : "result");
  return as_results(results);
}

OpTraits traits_of(prim::Kind kind) {
  return {.names = names_as_inferred, .kind = kind, .role = prim::Role::transform};
}

}  // namespace

std::vector<OpRow> transform_rows() {
  return {
      {"prim.vjp(Graph function, Tensor[] primals, Tensor[] captured, Tensor[] cotangents)"
       " -> Tensor[]",
       rule<vjp>, traits_of(prim::Kind::vjp)},
      {"prim.jvp(Graph function, Tensor[] primals, Tensor[] captured, Tensor[] tangents, "
       "int count) -> Tensor[]",
       rule<jvp>, traits_of(prim::Kind::jvp)},
      {"prim.vmap(Graph function, int size, Tensor[] operands, int[] mapped, int[] shared, "
       "bool is_opaque=False) -> Tensor[]",
       rule<vmap>, traits_of(prim::Kind::vmap)},
      {"prim.checkpoint(Graph function, Tensor[] operands) -> Tensor[]", rule<checkpoint>,
       traits_of(prim::Kind::checkpoint)},
      {"prim.custom_derivative(Graph function, Graph rule, Tensor[] arguments, Tensor[] captured, "
       "Tensor[] rule_captured, int count, bool is_reverse) -> Tensor[]",
       custom_derivative, traits_of(prim::Kind::custom_derivative)},
  };
}

}  // namespace frit::ir
