#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph/graph.h"
#include "passes/loops/assemble.h"
#include "passes/loops/sweeps.h"

namespace frit::passes {

struct LibraryRow;
class OuterLowering;

/// What the passes ask of one kind of device. They are otherwise the same for all.
class Backend {
 public:
  struct Traits {
    /// Whether a matmul runs its pointwise reader on each tile, before the tile is stored.
    bool has_epilogues = false;
    /// Whether a stage that joins a kernel brings along its other producers of the same rows.
    bool fuses_producers = false;
    /// Whether the small pieces of a concatenation share kernels even if they do not interleave.
    bool joins_small_pieces = false;
    /// Kernels whose offsets differ only by multiples of this share code, which takes those
    /// multiples as arguments.
    std::int64_t shared_offset_multiple = 1;
    /// The most buffers and sizes that a kernel can take.
    std::size_t most_arguments = SIZE_MAX;
    /// Stages are not fused into a kernel of more loads than this.
    std::size_t most_loads = SIZE_MAX;
    /// Whether what depends only on frozen inputs is computed once, by a program of its own.
    bool freezes = false;
    /// Of each temporary in the arena, in bytes.
    std::int64_t alignment = 0;
  };

  explicit Backend(Traits traits) : traits(traits) {}
  virtual ~Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  /// The library calls that the device has code for. See passes/graph/select_library_calls.h.
  [[nodiscard]] virtual std::vector<LibraryRow> library() const = 0;
  /// The part of the backend's cost model that the shared passes use.
  [[nodiscard]] virtual CostModel costs_for(const ir::Target& target) const = 0;

  /// Runs just before lowering. It gives a graph to lower instead, if it changes anything.
  [[nodiscard]] virtual std::optional<ir::Graph> before_lowering(const ir::Graph& /*graph*/) const {
    return std::nullopt;
  }
  /// Lowers a loop to one kernel and gives true, if the device can run it well that way.
  virtual bool lower_loop(const ir::Graph& /*graph*/, const ir::Node& /*node*/,
                          OuterLowering& /*outer*/, LoopContext& /*context*/) const {
    return false;
  }
  /// Splits a reduction or a scan that would leave the device idle. Any other stage stays whole.
  virtual std::vector<Stage> split(Stage stage, LoopContext& context) const = 0;
  /// Runs between lowering and fusion.
  virtual void before_fusion(std::vector<Operation>& /*operations*/, KernelTable& /*kernels*/,
                             LoopContext& /*context*/) const {}
  /// The steps that the device runs for one fused kernel or library call.
  virtual ir::Steps schedule(KernelStep step, KernelTable& kernels, LoopContext& context) const = 0;
  /// Runs on all the steps of a graph, before their memory is planned.
  virtual void after_scheduling(ir::Steps& /*steps*/, const LoopContext& /*context*/) const {}

  const Traits traits;
};

}  // namespace frit::passes
