#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "frontend/model/model_file.h"
#include "ir/format/interface.h"
#include "ir/graph/interpret.h"

namespace frit::frontend::pruning {

/// Builds a new model from an old one, and keeps its weights and interface in step with its graph.
class Rewriter {
 public:
  using Results = std::vector<ir::ValueId>;
  /// Gives the new values for the results of an old placeholder or call. It may give none if
  /// nothing will read them. A placeholder that it does not copy is dropped.
  using Visit = std::function<Results(Rewriter& rewriter, std::uint32_t node)>;

  static ModelFile rewrite(const ModelFile& old, const Visit& visit);

  /// The new value that stands for an old one. It may be asked for only while a call is visited.
  ir::ValueId operator()(ir::ValueId old) const { return (*values_)(old); }

  /// Copies a placeholder or a call.
  Results copy(std::uint32_t node);
  /// The same for a call whose operands are already new values.
  Results copy(std::uint32_t node, ir::Call<ir::ValueId> call);
  /// A new weight that `op` computed from the old weight `origin`. It is named after both.
  ir::ValueId add_weight(runtime::Array array, ir::ValueId origin, const std::string& op);
  /// Dense zeros whose axes lie in the same order in memory.
  ir::ValueId add_zeros_like(const ir::TensorType& type);
  ir::ValueId add_clone(ir::ValueId value);

 private:
  explicit Rewriter(const ModelFile& old);
  ModelFile finish() &&;

  const ModelFile& old_;
  const ir::Graph& old_graph_;
  const ir::Values<ir::ValueId>* values_ = nullptr;
  ir::Graph graph_;
  std::vector<std::optional<runtime::Array>> weights_;
  /// For each old placeholder, its position among the new ones.
  std::vector<std::optional<std::size_t>> positions_;
  std::vector<ir::Interface::Input> new_inputs_;
  std::set<std::string> names_;
};

}  // namespace frit::frontend::pruning
