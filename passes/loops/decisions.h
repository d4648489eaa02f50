#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph/graph.h"
#include "passes/loops/reasons.h"
#include "passes/loops/stages.h"

namespace frit::passes {

/// What the passes did to one program and why, for an explanation of a call with given sizes. Nodes
/// are those of `lowered`.
struct Decisions {
  struct Access {
    ir::BufferId buffer = 0;
    /// It may be more than the buffer has, if some are visited twice.
    double elements = std::numeric_limits<double>::infinity();
    /// For a read, why it was not fused with the write.
    Reason reason;
  };

  /// An operation inside a branch or a loop.
  struct Part {
    /// Those of the nodes that it computes, leaving out views and constants.
    std::vector<std::string> sources;
    /// Of the last value that it writes.
    ir::TensorType type;
    /// How many launches and library calls it has.
    std::size_t leaf_count = 0;
  };

  /// An operation, or several that have been fused. What passes between those is listed too.
  struct Work {
    std::vector<std::uint32_t> nodes;
    std::vector<Access> reads;
    std::vector<Access> writes;
    double flops = 0;
    /// The launches and library calls that do it, at the given sizes.
    std::size_t step_count = 0;
    /// The launches and library calls in all of its branches and loops.
    std::size_t leaf_count = 0;
    /// For a branch or a loop, the operations inside it, in the order of its steps.
    std::vector<Part> parts = {};
  };

  struct Value {
    std::uint32_t node = 0;
    Reason reason;
  };

  /// Given: the sizes at which elements and operations are counted.
  std::vector<std::int64_t> symbols;

  /// The graph before library calls are selected, and what `freeze` has cut off.
  ir::Graph simplified;
  std::optional<ir::Graph> setup;
  /// The graph of the branch that the given sizes take.
  ir::Graph lowered;
  /// One for each operation, in the list that the latest pass has made.
  std::vector<Work> works;
  /// What each buffer holds, and why.
  std::unordered_map<ir::BufferId, Value> values;
  std::vector<Storage> storages;
  /// The nodes that lowering has put into expressions since it last added an operation.
  std::vector<std::uint32_t> evaluated;
  /// The same for the operations of the graphs that it has compiled.
  std::vector<Part> parts;

  void add(const Stage& stage);
  void add(const ir::LibraryCall& library_call, const ir::Graph& graph, const ir::Node& node);
  /// Takes what was decided for the graph of a branch or a loop.
  void add_parts(const Decisions& body, const std::vector<Storage>& all_storages);
  /// The works from `first` on were added to put this value in the buffer.
  void note_stored(ir::BufferId buffer, Value value, std::size_t first);
  /// The first reason that is given stands.
  void refuse(std::size_t reader, ir::BufferId buffer, Reason reason);
  void refuse_rest(std::size_t reader, Reason reason);
  void merge(std::size_t from, std::size_t into);
  /// Leaves these works alone, in this order.
  void keep(std::span<const std::size_t> order);

  /// At the given sizes. An extent that varies with an outer axis counts as it starts.
  [[nodiscard]] double product_of(const ir::Shape& sizes) const;
};

}  // namespace frit::passes
