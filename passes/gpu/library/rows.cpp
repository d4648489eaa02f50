#include "passes/gpu/library/rows.h"

#include <algorithm>

#include "passes/graph/halves.h"

namespace frit::passes::gpu {

std::vector<LibraryRow> library_rows() {
  std::vector<LibraryRow> rows{{prim::Kind::sort}};
  for (const auto part : {matmul_rows, attention_rows, convolution_rows, linalg_rows}) {
    std::ranges::copy(part(), std::back_inserter(rows));
  }
  return rows;
}

bool is_for_cuda(const Candidate& call) {
  return call.target.architecture == ir::Target::Architecture::cuda;
}

std::optional<DType> half_of_operands(const Candidate& call) {
  const std::vector<ir::ValueId>& operands = call.node.call.operands;
  const std::optional<DType> half = half_behind(call.graph, operands[0]);
  return half == half_behind(call.graph, operands[1]) ? half : std::nullopt;
}

bool is_only_rounded(const Candidate& call, DType half) {
  const ir::Node* reader = call.only_readers[call.result().node];
  while (reader != nullptr && ir::role_of(reader->call) == prim::Role::view) {
    reader = call.only_readers[call.graph.position_of(*reader)];
  }
  return reader != nullptr && ir::kind_of(reader->call) == prim::Kind::cast &&
         reader->types.front().dtype == half;
}

}  // namespace frit::passes::gpu
