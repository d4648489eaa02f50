// The rows of the primitives in control_flow.h.

#include "ir/ops/control_flow.h"

#include <algorithm>
#include <span>

#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using Types = std::vector<TensorType>;
using TypeSpan = std::span<const TensorType>;

/// With example values for symbolic sizes, so that a trace and eager give the same words.
std::string describe(const TensorType& type) {
  TensorType shown = TensorType::contiguous(type.dtype, type.sizes);
  std::ranges::transform(shown.sizes, shown.sizes.begin(), example_of);
  return to_string(shown);
}

/// Raises unless the lists agree in their dtypes and sizes. `what` names an item of either.
void check_same_types(TypeSpan left, std::string_view in_left, TypeSpan right,
                      std::string_view in_right, std::string_view what) {
  if (left.size() != right.size()) {
    fail(Error::Kind::argument, "the number of {}s is {} {}, but {} {}", what, left.size(), in_left,
         right.size(), in_right);
  }
  for (std::size_t index = 0; index < left.size(); ++index) {
    const bool is_same_dtype = left[index].dtype == right[index].dtype;
    if (!is_same_dtype || !std::ranges::equal(left[index].sizes, right[index].sizes, guard_equal)) {
      fail(is_same_dtype ? Error::Kind::shape : Error::Kind::dtype, "{} {} is {} {}, but {} {}",
           what, index, describe(left[index]), in_left, describe(right[index]), in_right);
    }
  }
}

void check_inputs(const Subgraph& graph, TypeSpan given) {
  check_same_types(graph.input_types(), "in the graph", given, "in the call", "input");
}

void check_flag(const TensorType& flag, std::string_view what) {
  if (flag.dtype != DType::boolean || flag.rank() != 0) {
    fail(Error::Kind::dtype, "{} must be a bool of rank 0, got {}", what, describe(flag));
  }
}

Types joined(Types first, const Types& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Types as_results(Types types) {
  if (types.empty()) {
    fail(Error::Kind::argument, "there must be at least one result");
  }
  for (TensorType& type : types) {
    Names names = std::move(type.names);
    type = TensorType::contiguous(type.dtype, type.sizes);
    type.names = std::move(names);
  }
  return types;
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
               const Types& captured) {
  if (guard_less(count, 0)) {
    fail(Error::Kind::argument, "count must not be negative, got {}", example_of(count));
  }
  Types inputs = joined({TensorType::contiguous(DType::i64, {})}, carry);
  for (const TensorType& x : xs) {
    if (x.rank() == 0 || !guard_equal(x.sizes.front(), count)) {
      fail(Error::Kind::shape, "each of xs must have {} as its first size, got {}",
           example_of(count), describe(x));
    }
    inputs.push_back(TensorType::contiguous(x.dtype, Shape(x.sizes.begin() + 1, x.sizes.end())));
  }
  check_inputs(body, joined(std::move(inputs), captured));

  const Types outputs = body.output_types();
  const TypeSpan next = TypeSpan(outputs).first(std::min(carry.size(), outputs.size()));
  check_same_types(carry, "before the body", next, "after it", "carry");
  Types results = carry;
  for (TensorType y : TypeSpan(outputs).subspan(carry.size())) {
    y.sizes.insert(y.sizes.begin(), count);
    if (!y.names.empty()) {
      y.names.emplace(y.names.begin());
    }
    results.push_back(std::move(y));
  }
  return as_results(std::move(results));
}

Names as_inferred(const Call<TensorType>& /*call*/, const TensorType& result) {
  return result.names;
}

OpTraits traits_of(prim::Kind kind) {
  return {
      .names = as_inferred, .kind = kind, .role = prim::Role::control_flow, .is_row_major = true};
}

}  // namespace

std::vector<OpRow> control_flow_rows() {
  return {
      {"prim.cond(Tensor pred, Graph if_true, Graph if_false, Tensor[] operands) -> Tensor[]",
       rule<cond>, traits_of(prim::Kind::cond)},
      {"prim.while(Graph keep_going, Graph body, Tensor[] carry, Tensor[] captured) -> Tensor[]",
       rule<while_loop>, traits_of(prim::Kind::while_loop)},
      {"prim.for(Graph body, int count, Tensor[] carry, Tensor[] xs, Tensor[] captured, "
       "bool reverse=False) -> Tensor[]",
       rule<for_loop>, traits_of(prim::Kind::for_loop)},
  };
}

}  // namespace frit::ir
