#pragma once

// Lowers a branch or a loop to an If or a While step. Each of its graphs goes through all the loop
// passes, as a function whose inputs and results are buffers of the graph around it:
//
//   c, ys = prim.for(body, n, carry=[c0], xs=[x])  ->  c = c0
//                                                      for s < n: body(c, x + s rows, ys + s rows)
//
// A body writes each carry in place if it can. Otherwise the carry has two halves, which swap roles
// in each iteration. So no iteration copies a carry, a row of the xs or a row of the ys.

#include "ir/graph/graph.h"
#include "passes/loops/stages.h"

namespace frit::passes {

class Elements;

/// What that needs from the lowering of the graph around the call.
class OuterLowering {
 public:
  OuterLowering() = default;
  OuterLowering(const OuterLowering&) = delete;
  OuterLowering& operator=(const OuterLowering&) = delete;

  /// Gives the elements of the graph's values, whether or not they are stored.
  virtual Elements& elements() = 0;
  /// Where the value is in memory. It is copied there if need be.
  virtual ir::Strided place_of(ir::ValueId value) = 0;
  /// A buffer for a result, in row-major order. If `first` is set, the buffer starts with that
  /// value, and may be the memory of that value if nothing else needs it.
  virtual ir::BufferId buffer_for(ir::ValueId result, std::optional<ir::ValueId> first) = 0;
  virtual void fill(ir::BufferId buffer, ir::ValueId value) = 0;
  /// Whether the value is an input that must keep its elements.
  [[nodiscard]] virtual bool is_read_only(ir::ValueId value) const = 0;
  /// Adds the work of a call, which leaves each of its results in one of these buffers.
  virtual void finish(const ir::Node& node, ir::LibraryCall work,
                      const std::vector<ir::BufferId>& results) = 0;

 protected:
  ~OuterLowering() = default;
};

void lower_control_flow(const ir::Graph& graph, const ir::Node& node, OuterLowering& outer,
                        LoopContext& context);

/// Whether an operand of a branch or a loop is read from a buffer. The others, which are the first
/// values of carries, are computed straight into the carry.
bool is_read_from_memory(const ir::Call<ir::ValueId>& call, std::size_t operand);

}  // namespace frit::passes
