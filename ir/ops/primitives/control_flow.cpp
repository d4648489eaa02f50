// The rows of the primitives in control_flow.h.

#include "ir/ops/primitives/control_flow.h"

#include <algorithm>
#include <span>

#include "ir/ops/rows.h"
#include "ir/ops/signatures.h"
#include "ir/sizes/loop_index.h"

namespace frit::ir {
namespace {

using TypeSpan = std::span<const TensorType>;

void check_flag(const TensorType& flag, std::string_view what) {
  if (flag.dtype != DType::boolean || flag.rank() != 0) {
    fail(Error::Kind::dtype, "{} must be a bool of rank 0, got {}", what, example_type(flag));
  }
}

Types cond(const TensorType& pred, const Subgraph& if_true, const Subgraph& if_false,
           const Types& operands) {
  check_flag(pred, "pred");
  check_inputs(if_true, operands);
  check_inputs(if_false, operands);
  check_same_types(if_true.output_types(), "in if_true", if_false.output_types(), "in if_false",
                   "result");
  return as_results(if_true.output_types());
}

Types while_loop(const Subgraph& keep_going, const Subgraph& body, const Types& carry,
                 const Types& captured) {
  const Types inputs = joined(carry, captured);
  check_inputs(keep_going, inputs);
  check_inputs(body, inputs);
  const Types flags = keep_going.output_types();
  if (flags.size() != 1) {
    fail(Error::Kind::argument, "keep_going must give one tensor, got {}", flags.size());
  }
  check_flag(flags.front(), "the result of keep_going");
  check_same_types(carry, "before the body", body.output_types(), "after it", "carry");
  return as_results(carry);
}

Types for_loop(const Subgraph& body, const SymInt& count, const Types& carry, const Types& xs,
               const Types& captured, bool /*reverse*/, const std::optional<SymInt>& index) {
  if (index && (index->as_atom() == nullptr || !is_loop_index(*index->as_atom()))) {
    fail(Error::Kind::argument, "only the compiler may give a loop an index");
  }
  if (guard_less(count, 0)) {
    fail(Error::Kind::argument, "count must not be negative, got {}", example_of(count));
  }
  Types inputs = joined({TensorType::contiguous(DType::i64, {})}, carry);
  for (const TensorType& x : xs) {
    inputs.push_back(slice_of(x, count, "each of xs"));
  }
  check_inputs(body, joined(std::move(inputs), captured));

  const Types outputs = body.output_types();
  const TypeSpan next = TypeSpan(outputs).first(std::min(carry.size(), outputs.size()));
  check_same_types(carry, "before the body", next, "after it", "carry");
  Types results = carry;
  for (const TensorType& y : TypeSpan(outputs).subspan(carry.size())) {
    results.push_back(stack_of(y, count));
  }
  return as_results(std::move(results));
}

OpTraits traits_of(prim::Kind kind) {
  return {.names = names_as_inferred,
          .kind = kind,
          .role = prim::Role::control_flow,
          .is_row_major = true};
}

}  // namespace

std::vector<OpRow> control_flow_rows() {
  return {
      {"prim.cond(Tensor pred, Graph if_true, Graph if_false, Tensor[] operands) -> Tensor[]",
       rule<cond>, traits_of(prim::Kind::cond)},
      {"prim.while(Graph keep_going, Graph body, Tensor[] carry, Tensor[] captured) -> Tensor[]",
       rule<while_loop>, traits_of(prim::Kind::while_loop)},
      {"prim.for(Graph body, int count, Tensor[] carry, Tensor[] xs, Tensor[] captured, "
       "bool reverse=False, int? index=None) -> Tensor[]",
       rule<for_loop>, traits_of(prim::Kind::for_loop)},
  };
}

}  // namespace frit::ir
