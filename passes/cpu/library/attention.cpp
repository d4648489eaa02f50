#include "passes/cpu/library/rows.h"
#include "passes/graph/halves.h"

namespace frit::passes {
namespace {

bool has_widened_keys_and_values(const Candidate& call) {
  const auto given = call.as<prim::Attention>();
  const std::optional<DType> half = half_behind(call.graph, given.key);
  return half && half == half_behind(call.graph, given.value);
}

/// A cache of halves is read where it lies, with no f32 copy.
std::vector<Value> with_narrow_keys_and_values(const Candidate& call, const Values& values) {
  const auto given = call.as<prim::Attention>();
  auto narrow = ir::as<prim::Attention>(call.node.call.map(values));
  narrow.key = narrowed(call.graph, given.key, values);
  narrow.value = narrowed(call.graph, given.value, values);
  return emit_many(narrow);
}

}  // namespace

std::vector<LibraryRow> cpu_attention_rows() {
  return {
      {prim::Kind::attention, has_widened_keys_and_values, with_narrow_keys_and_values},
      {prim::Kind::attention},
      {prim::Kind::attention_backward},
  };
}

}  // namespace frit::passes
