#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "ir/base/target.h"
#include "ir/graph/graph.h"
#include "ir/program/expr.h"
#include "ir/program/loops.h"
#include "ir/program/program.h"
#include "ir/program/rewrite.h"
#include "passes/loops/cost_model.h"

namespace frit::passes {

class Backend;
class KernelTable;
struct Decisions;

/// One loop nest that fills one buffer, before fusion.
struct Stage {
  enum class Kind : std::uint8_t {
    map,     ///< Stores the value at each point of `axes`.
    reduce,  ///< Stores its reduction over `ordered`.
    scan,    ///< Stores its running reduction along `ordered`.
    update,  ///< Overwrites some elements of a buffer that an earlier stage filled.
  };
  Kind kind = Kind::map;
  /// Independent axes, outermost first.
  ir::Shape axes;
  /// Axes along which one iteration follows another, outermost first.
  ir::Shape ordered;
  std::optional<ir::Reduction> reduction;
  ir::Expr address;
  ir::Expr value;
  /// For an arg-reduction, the logical index.
  ir::Expr position;

  [[nodiscard]] ir::BufferId buffer() const { return address->slot; }
  [[nodiscard]] ir::Shape all_axes() const { return joined(axes, ordered); }
  /// Everything that it evaluates.
  [[nodiscard]] std::vector<ir::Expr> expressions() const;
  [[nodiscard]] std::vector<ir::Expr> loads() const;
};

/// A place in the memory of a buffer.
struct Placement {
  ir::BufferId buffer = 0;
  /// From the buffer's first element. It may depend on the counters of loops.
  ir::SymInt bytes = {};
};

/// What the passes know of one buffer. Several storages may come to share their memory.
struct Storage {
  ir::TensorType layout;
  ir::Buffer place;
  /// Its value outlives the call.
  bool is_result = false;
  /// The input whose final value this is.
  std::optional<ir::BufferId> replaces;
  /// The storage that this one starts as an exact copy of, before an update changes a part.
  std::optional<ir::BufferId> copy_of;
  /// The storage whose memory it uses. That is itself, unless it is written in place.
  ir::BufferId home = 0;
  /// Set if it is a part of another storage, as the inputs and outputs of a loop's body are.
  std::optional<Placement> within = {};
  /// For an input: if its new value cannot be computed in place, it need not be copied back.
  bool has_spare = false;
};

/// What the passes from lowering onward share. Buffer `n` is input `n`, for each input.
struct LoopContext {
  ir::ExprPool pool;
  std::vector<Storage> storages;
  std::vector<ir::Failure> failures;
  int axis_count = 0;
  ir::Target target;
  const Backend& backend;
  CostModel costs;
  /// Where the passes note what they decide. Null unless an explanation was asked for.
  Decisions* decisions = nullptr;
  /// The kernels of the program that is being made.
  KernelTable* kernels = nullptr;
  /// Runs the passes on the graph of a branch or a loop, whose inputs are the buffers from `first`.
  std::function<ir::Steps(const ir::Graph& graph, const ir::Boundary& boundary, ir::BufferId first)>
      compile_body = {};

  ir::SymInt new_axis(const ir::SymInt& extent) { return ir::SymInt::axis(axis_count++, extent); }
  /// An axis for each size, but 0 for a size of 1.
  ir::Shape new_index(const ir::Shape& sizes);
  ir::BufferId new_storage(ir::TensorType layout);
  ir::Expr element(ir::BufferId buffer, const ir::Shape& index, ir::Expr condition = {});
};

using Operation = std::variant<Stage, ir::LibraryCall>;

/// The entries of an index that are axes.
ir::Shape axes_in(const ir::Shape& index);
ir::Shape extents_of(const ir::Shape& axes);
bool contains(const ir::Shape& axes, const ir::SymInt& axis);
ir::Shape without(ir::Shape axes, const ir::Shape& removed);
ir::SymInt dot(const ir::Shape& index, const ir::Shape& strides);

/// The numbers of the expressions on whose values a loop's length depends.
std::vector<int> data_behind(const ir::SymInt& extent);

/// Whether the length of one of the stage's loops comes from data.
bool is_segmented(const Stage& stage);

/// A stage that copies one storage to another of the same sizes.
Stage copy_stage(LoopContext& context, ir::BufferId from, ir::BufferId to);

/// Replaces axes in the stage, its axis lists included.
void rename(Stage& stage, ir::Rewriter& rewrite);

/// Puts `high * extent_of(low) + low` for `axis`, and the two in its place in the lists.
void split_axis(Stage& stage, const ir::SymInt& axis, const ir::SymInt& high,
                const ir::SymInt& low);

/// Finds the iteration of `producer` that writes element `offset` of its buffer, as a value for
/// each axis of the address. For `y[8*i + j]` and an offset `k`, that is i = k / 8 and j = k % 8.
/// There is no answer if the buffer has gaps.
std::optional<ir::AxisMap> writing_iteration(const Stage& producer, const ir::SymInt& offset);

}  // namespace frit::passes
