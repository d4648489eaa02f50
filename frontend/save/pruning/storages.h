#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "frontend/model/model_file.h"
#include "ir/graph/value_map.h"

namespace frit::frontend::pruning {

/// The memory that some values of a model share.
struct Storage {
  /// The placeholder, or the result that is no view, which owns the memory.
  ir::ValueId base;
  /// The node that writes it last, or 0 if none does.
  std::uint32_t last_write = 0;
  /// How many of the graph's outputs lie in it.
  int times_returned = 0;
  /// The weights that lie in it. Those that overlap are in one storage if any of them is written.
  std::vector<ir::ValueId> weights = {};
};

/// Which values of a model may share memory in some call, and what they are made from.
class Storages {
 public:
  explicit Storages(const ModelFile& model);

  const Storage& operator[](ir::ValueId value) const { return storages_[bases_[value]]; }

  /// Whether a node is made from weights and literals alone, with no argument, symbol or key. Its
  /// layout is then the same in every call, though its memory may be written.
  [[nodiscard]] bool is_closed(std::uint32_t node) const { return is_closed_[node]; }

 private:
  void join_overlapping_weights(const ModelFile& model);

  ir::ValueMap<ir::ValueId> bases_;
  /// Each storage is under the value that is its base.
  ir::ValueMap<Storage> storages_;
  std::vector<bool> is_closed_;
};

/// Null unless the value is the placeholder of a weight.
const runtime::Array* weight_of(const ModelFile& model, ir::ValueId value);

bool has_symbolic_argument(const ir::Node& node);

}  // namespace frit::frontend::pruning
