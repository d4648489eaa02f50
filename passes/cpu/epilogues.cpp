#include "passes/cpu/epilogues.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "ir/program/accesses.h"
#include "ir/sizes/guards.h"
#include "passes/cpu/tiles.h"
#include "passes/loops/coalesce.h"
#include "passes/loops/decisions.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using ir::BufferId;
using ir::Expr;
using ir::Shape;
using ir::SymInt;

constexpr double fewest_columns = 8;
constexpr double most_thin_rows = 12;
/// A tile is as wide as a block of the matmul. Packing its own columns calls for a wider one.
constexpr std::int64_t packed_tile_columns = 64;
constexpr std::int64_t fewest_unpacked_tile_columns = 128;
constexpr std::int64_t most_unpacked_tile_columns = 512;
/// For an epilogue that transposes: whole register tiles of the matmul, and whole cache lines.
constexpr std::int64_t transposing_tile_rows = 48;

/// Null unless the call is a matmul that has no groups.
ir::Matmul* matmul_in(ir::LibraryCall* library_call) {
  auto* matmul = library_call == nullptr ? nullptr : std::get_if<ir::Matmul>(&library_call->work);
  return matmul != nullptr && !matmul->segments ? matmul : nullptr;
}

/// Each block reads the whole left operand again, and packs it if it is transposed. So a tall
/// matmul takes as many columns at a time as fit in half of L2.
std::int64_t widest_unpacked_tile(const ir::Matmul& matmul, const ir::Target& target) {
  constexpr double longest_k_block_bytes = 2048;
  const auto element_bytes = static_cast<double>(size_of(matmul.narrow_left.value_or(DType::f32)));
  const double column_bytes =
      std::clamp(typical(matmul.k) * element_bytes, 1.0, longest_k_block_bytes);
  const double fitting = static_cast<double>(target.l2_bytes) / 2 / column_bytes;
  const auto columns = static_cast<std::uint64_t>(std::min(fitting, typical(matmul.m)));
  return std::clamp(static_cast<std::int64_t>(std::bit_floor(columns)),
                    fewest_unpacked_tile_columns, most_unpacked_tile_columns);
}

/// No tile may straddle two groups of a convolution.
std::optional<std::int64_t> tile_columns_for(const ir::Matmul& matmul, std::int64_t panel,
                                             std::int64_t unpacked_tile_columns) {
  const SymInt columns = ir::floor_div(matmul.n, matmul.groups);
  if (matmul.prologue && matmul.prologue->tile_columns > 1) {
    return matmul.prologue->tile_columns;
  }
  const bool reads_panels = matmul.is_packed || matmul.prologue || !matmul.windows.empty();
  // With few rows, threads share a matmul by its columns, which narrow tiles divide more evenly.
  const bool is_thin = typical(matmul.m) <= most_thin_rows;
  const std::int64_t usual =
      std::max(reads_panels || is_thin ? packed_tile_columns : unpacked_tile_columns, panel);
  if (typical(columns) < fewest_columns) {
    return std::nullopt;
  }
  if (!columns.is_constant()) {
    return matmul.groups == 1 ? std::optional(usual) : std::nullopt;
  }
  const SymInt even = ir::ceil_div(columns, ir::ceil_div(columns, usual));
  const std::int64_t width = ir::ceil_div(even, panel).constant() * panel;
  if (matmul.groups == 1 || columns.constant() % width == 0) {
    return width;
  }
  return columns.constant() <= 2 * usual ? std::optional(columns.constant()) : std::nullopt;
}

/// The stage as a kernel whose outer axes count the matmul's rows, around one axis for its
/// columns. None unless `sums` reads each element of the matmul once.
std::optional<Kernel> by_rows_and_columns(const Stage& stage, Expr sums, const SymInt& columns,
                                          LoopContext& context) {
  Shape unplaced = stage.axes;
  Shape rows;
  Shape within_row;
  SymInt stride = 1;
  SymInt offset = 0;
  while (!unplaced.empty()) {
    const auto next = std::ranges::find_if(
        unplaced, [&](const SymInt& axis) { return ir::stride_of(sums->index, axis) == stride; });
    if (next == unplaced.end()) {
      return std::nullopt;
    }
    Shape& axes = !rows.empty() || stride == columns ? rows : within_row;
    axes.insert(axes.begin(), *next);
    offset = offset + *next * stride;
    stride = stride * ir::extent_of(*next);
    unplaced.erase(next);
  }
  if (offset != sums->index || stride != context.storages[sums->slot].layout.numel() ||
      ir::product(extents_of(within_row)) != columns) {
    return std::nullopt;
  }
  Kernel kernel = kernel_of(stage, context);
  kernel.outer = rows;
  kernel.sweeps.front().axes = within_row;
  coalesce_axes(kernel, context);
  return kernel.sweeps.front().axes.size() == 1 ? std::optional(kernel) : std::nullopt;
}

/// Whether some memory runs along the matmul's rows and not along its columns.
bool transposes(const Kernel& kernel) {
  const Sweep& sweep = kernel.sweeps.front();
  const auto runs_along_rows = [&](Expr access) {
    const auto stride = ir::stride_of(access->index, sweep.axes.front());
    return access->kind == ir::ExprNode::Kind::load && stride && std::abs(typical(*stride)) > 1 &&
           ir::stride_of(access->index, kernel.outer.back()) == SymInt(1);
  };
  return !kernel.outer.empty() &&
         (std::ranges::any_of(ir::stores_in(sweep.body), runs_along_rows) ||
          std::ranges::any_of(ir::expressions_in(sweep.body), runs_along_rows));
}

/// Schedules the work on one tile, and makes the tiles the items, in the order of ir::Epilogue.
Schedule schedule_tiles(Kernel kernel, BufferId sums, const ir::Epilogue& epilogue,
                        LoopContext& context) {
  Sweep& sweep = kernel.sweeps.front();
  const Tiles columns(sweep.axes.front(), epilogue.tile_columns, context);
  ir::AxisMap tiled{{sweep.axes.front(), columns.whole}};
  Shape items = kernel.outer;
  Shape within{columns.within};
  if (epilogue.tile_rows > 1) {
    const Tiles rows(items.back(), epilogue.tile_rows, context);
    tiled.emplace_back(items.back(), rows.whole);
    items.back() = rows.tile;
    within.push_back(rows.within);
  }
  items.insert(items.begin(), columns.tile);

  const Shape row_strides =
      ir::TensorType::contiguous(DType::f32, extents_of(kernel.outer)).strides;
  const SymInt row = ir::substitute(dot(kernel.outer, row_strides), ir::replacing(tiled));
  ir::Rewriter rewrite(context.pool, ir::replacing(tiled), [&](ir::ExprNode& node) {
    if (node.kind == ir::ExprNode::Kind::load && node.slot == sums) {
      node.index = row * epilogue.tile_columns + columns.within;
    }
    return Expr();
  });
  sweep.body = rewrite(sweep.body);
  sweep.axes.clear();
  kernel.outer = axes_in(within);

  return schedule_tile(std::move(kernel), items, context);
}

class Attacher {
 public:
  Attacher(std::vector<Operation>& operations, const ir::Target& target, LoopContext& context,
           KernelTable& kernels)
      : operations_(operations),
        target_(target),
        context_(context),
        kernels_(kernels),
        reads_(count_reads(operations, context)) {
    for (std::size_t index = 0; index < operations.size(); ++index) {
      auto* library_call = std::get_if<ir::LibraryCall>(&operations[index]);
      if (matmul_in(library_call) != nullptr) {
        matmuls_.emplace(library_call->result, index);
      }
    }
  }

  /// Puts the matmul in the stage's place, and returns the place that it leaves.
  std::optional<std::size_t> attach(std::size_t place) {
    const auto* stage = std::get_if<Stage>(&operations_[place]);
    std::vector<Expr> loads = stage == nullptr ? std::vector<Expr>() : stage->loads();
    std::erase_if(loads, [this](Expr load) { return !matmuls_.contains(load->slot); });
    const Reason unfit = loads.empty() ? Reason() : objection_to_fusing(*stage, context_);
    std::ranges::stable_sort(loads, std::greater{}, [](Expr load) { return load->slot; });
    std::optional<std::size_t> origin;
    bool has_tried = false;
    for (const Expr load : loads) {
      Reason reason = unfit.empty() ? objection_to_sums(load) : unfit;
      if (reason.empty()) {
        reason =
            std::exchange(has_tried, true) ? apart::not_latest_matmul : try_attach(place, load);
      }
      if (reason.empty()) {
        origin = matmuls_.at(load->slot);
      } else if (context_.decisions != nullptr) {
        context_.decisions->refuse(place, load->slot, reason);
      }
    }
    return origin;
  }

 private:
  [[nodiscard]] Reason objection_to_sums(Expr load) const {
    if (context_.storages[load->slot].is_result) {
      return apart::matmul_is_result;
    }
    if (reads_[load->slot] != 1) {
      return apart::matmul_is_shared;
    }
    return ir::is_true(load->operands[0]) ? Reason() : apart::not_one_to_one;
  }

  /// Gives no reason if it succeeds.
  Reason try_attach(std::size_t place, Expr sums) {
    const Stage& stage = std::get<Stage>(operations_[place]);
    auto& library_call = std::get<ir::LibraryCall>(operations_[matmuls_.at(sums->slot)]);
    auto& matmul = std::get<ir::Matmul>(library_call.work);
    const auto element_bytes = static_cast<int>(size_of(library_call.dtype));
    auto kernel = by_rows_and_columns(stage, sums, matmul.n, context_);
    // The scratch that a transposing epilogue is lent holds only narrow tiles.
    const bool is_transposing = kernel && transposes(*kernel);
    const auto width = tile_columns_for(
        matmul, target_.panel_columns(element_bytes),
        is_transposing ? fewest_unpacked_tile_columns : widest_unpacked_tile(matmul, target_));
    if (!width) {
      return apart::too_few_columns;
    }
    if (!kernel) {
      return apart::not_one_to_one;
    }
    ir::Epilogue epilogue;
    epilogue.tile_columns = *width;
    if (is_transposing) {
      if (ir::product(library_call.batch) != 1) {
        return apart::transposes_too_much;
      }
      epilogue.tile_rows = transposing_tile_rows;
      epilogue.band_rows = ir::extent_of(kernel->outer.back());
    }
    const Schedule schedule = schedule_tiles(*std::move(kernel), sums->slot, epilogue, context_);
    const std::int64_t lent = epilogue.tile_rows > 1 ? ir::Epilogue::scratch_bytes : 0;
    if (schedule.scratch_bytes.bounds().high > lent) {
      return apart::transposes_too_much;
    }
    epilogue.launch = kernels_.launch_of(schedule);
    std::vector<BufferId>& buffers = epilogue.launch.buffers;
    epilogue.tile = std::ranges::find(buffers, sums->slot) - buffers.begin();
    library_call.result = buffers.at(epilogue.tile) = stage.buffer();
    matmul.epilogue = std::move(epilogue);
    operations_[place] = std::move(library_call);
    return {};
  }

  std::vector<Operation>& operations_;
  const ir::Target& target_;
  LoopContext& context_;
  KernelTable& kernels_;
  std::vector<int> reads_;
  /// The place of each matmul, by its result.
  std::unordered_map<BufferId, std::size_t> matmuls_;
};

}  // namespace

std::vector<Operation> attach_epilogues(std::vector<Operation> operations, const ir::Target& target,
                                        LoopContext& context, KernelTable& kernels) {
  const auto is_library_call = [](const Operation& each) {
    return std::holds_alternative<ir::LibraryCall>(each);
  };
  if (std::ranges::none_of(operations, is_library_call)) {
    return operations;
  }
  Attacher attacher(operations, target, context, kernels);
  std::vector<bool> has_moved(operations.size());
  for (std::size_t place = 0; place < operations.size(); ++place) {
    if (const auto origin = attacher.attach(place)) {
      has_moved[*origin] = true;
      if (context.decisions != nullptr) {
        context.decisions->refuse_rest(place, apart::reader_is_epilogue);
        context.decisions->merge(*origin, place);
      }
    }
  }
  return without_moved(std::move(operations), has_moved, context);
}

void join_sibling_matmuls(std::vector<ir::Step>& steps, const LoopContext& context) {
  const auto home = [&](BufferId buffer) { return context.storages[buffer].home; };
  const auto disturbs = [&](const ir::LibraryCall& writer, const ir::LibraryCall& other) {
    return home(other.result) == home(writer.result) ||
           std::ranges::count(other.reads(), home(writer.result), home) > 0;
  };
  std::vector<const ir::LibraryCall*> joined;
  for (ir::Step& step : steps) {
    auto* library_call = std::get_if<ir::LibraryCall>(&step);
    ir::Matmul* matmul = matmul_in(library_call);
    if (matmul == nullptr) {
      joined.clear();
      continue;
    }
    // Blocks are shared out by number, so they must be about equally long.
    const auto is_sibling = [&](const ir::LibraryCall* other) {
      const auto& theirs = std::get<ir::Matmul>(other->work);
      return other->operands[0].buffer == library_call->operands[0].buffer &&
             other->batch == library_call->batch && theirs.m == matmul->m &&
             theirs.k == matmul->k && theirs.is_packed == matmul->is_packed &&
             theirs.prologue.has_value() == matmul->prologue.has_value() &&
             !disturbs(*other, *library_call) && !disturbs(*library_call, *other);
    };
    matmul->joins_previous = !joined.empty() && joined.size() < ir::Matmul::most_joined &&
                             std::ranges::all_of(joined, is_sibling);
    if (!matmul->joins_previous) {
      joined.clear();
    }
    joined.push_back(library_call);
  }
}

}  // namespace frit::passes
