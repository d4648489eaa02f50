#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "frontend/model/model_file.h"
#include "ir/format/interface.h"
#include "ir/graph/value_map.h"

namespace frit::frontend::pruning {

/// Builds a new model from an old one, node by node. A placeholder that is not copied is dropped.
class Rewriter {
 public:
  explicit Rewriter(const ModelFile& old);

  /// The new value that stands for an old one.
  ir::ValueId& operator[](ir::ValueId old) { return values_[old]; }

  /// Copies a placeholder or a call.
  void copy(std::uint32_t node);
  /// The same for a call whose operands are already new values.
  void copy(std::uint32_t node, ir::Call<ir::ValueId> call);
  /// A new weight, named after an old placeholder and the op that made it of that.
  ir::ValueId add_weight(runtime::Array array, ir::ValueId origin, const std::string& op);
  /// Dense zeros whose axes lie in the same order in memory.
  ir::ValueId add_zeros_like(const ir::TensorType& type);
  ir::ValueId add_clone(ir::ValueId value);

  ModelFile finish() &&;

 private:
  const ModelFile& old_;
  const ir::Graph& old_graph_;
  ir::ValueMap<ir::ValueId> values_;
  ir::Graph graph_;
  std::vector<std::optional<runtime::Array>> weights_;
  /// For each old placeholder, its position among the new ones.
  std::vector<std::optional<std::size_t>> positions_;
  std::vector<ir::Interface::Input> new_inputs_;
  std::set<std::string> names_;
};

}  // namespace frit::frontend::pruning
