#include "passes/cpu/prologues.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "passes/cpu/quantized_columns.h"
#include "passes/cpu/tiles.h"
#include "passes/loops/decisions.h"

namespace frit::passes {
namespace {

using ir::BufferId;
using ir::Shape;
using ir::SymInt;

/// The columns that a matmul with a prologue takes at a time. It needs two such blocks or more.
constexpr std::int64_t block_columns = 64;

double bytes_of(const ir::TensorType& type) {
  return static_cast<double>(ir::example_of(type.numel()) * size_of(type.dtype));
}

bool expands(const Stage& stage, const LoopContext& context) {
  std::set<BufferId> sources;
  double read = 0;
  for (const ir::Expr load : stage.loads()) {
    read += sources.insert(load->slot).second ? bytes_of(context.storages[load->slot].layout) : 0;
  }
  return !sources.empty() && read < bytes_of(context.storages[stage.buffer()].layout);
}

/// The stage's work, cut into items that each fill some whole columns of the operand.
struct Items {
  Stage stage;
  Shape axes;
  std::int64_t columns = 1;
  /// Of K and of N, within an item.
  Shape strides;
};

/// How many of the stage's leading axes have this many elements together.
std::optional<std::int64_t> leading_axes(const Stage& stage, const SymInt& elements) {
  SymInt product = 1;
  std::int64_t count = 0;
  for (; product != elements && count < std::ssize(stage.axes); ++count) {
    product = product * ir::extent_of(stage.axes[count]);
  }
  return product == elements ? std::optional(count) : std::nullopt;
}

bool is_row_major(const Stage& stage) {
  const Shape extents = extents_of(stage.axes);
  return stage.address->index ==
         dot(stage.axes, ir::TensorType::contiguous(DType::f32, extents).strides);
}

/// For an operand that is contiguous along K. An item is one column.
std::optional<Items> by_column(Stage stage, const ir::Matmul& matmul) {
  const auto count = leading_axes(stage, matmul.n);
  if (!count) {
    return std::nullopt;
  }
  const Shape axes(stage.axes.begin(), stage.axes.begin() + *count);
  stage.axes.erase(stage.axes.begin(), stage.axes.begin() + *count);
  return Items{std::move(stage), axes, 1, {1, matmul.k}};
}

/// For an operand that is contiguous along N. An item is a block of columns, with its own rows.
std::optional<Items> by_block(Stage stage, const ir::Matmul& matmul, LoopContext& context) {
  const auto count = leading_axes(stage, matmul.k);
  if (!count) {
    return std::nullopt;
  }
  // The outermost axis of N is tiled, and the others must fit in a block.
  Shape within(stage.axes.begin() + *count, stage.axes.end());
  const SymInt outermost = within.front();
  const SymInt inner = ir::product(extents_of({within.begin() + 1, within.end()}));
  if (block_columns % inner.constant() != 0) {
    return std::nullopt;
  }
  const Tiles tiles(outermost, block_columns / inner.constant(), context);
  within.front() = tiles.within;
  const auto flat = [](const Shape& index, const Shape& axes) {
    return dot(index, ir::TensorType::contiguous(DType::f32, extents_of(axes)).strides);
  };
  const Shape rows(stage.axes.begin(), stage.axes.begin() + *count);
  const SymInt column = flat(within, {stage.axes.begin() + *count, stage.axes.end()});
  const SymInt offset = (tiles.tile * matmul.k + flat(rows, rows)) * block_columns + column;

  ir::Rewriter rewrite(context.pool, ir::replacing({{outermost, tiles.whole}}));
  stage.value = rewrite(stage.value);
  stage.address =
      context.pool.load(stage.address->dtype, stage.buffer(), offset, context.pool.truth(true));
  stage.axes = axes_in(joined(rows, within));
  return Items{std::move(stage), {tiles.tile}, block_columns, {block_columns, 1}};
}

std::optional<Items> items_of(const Stage& stage, const ir::Matmul& matmul,
                              const ir::Strided& operand, LoopContext& context) {
  const Shape strides(operand.strides.end() - 2, operand.strides.end());
  if (!is_row_major(stage) || ir::product(extents_of(stage.axes)) != matmul.k * matmul.n ||
      operand.offset != 0) {
    return std::nullopt;
  }
  if (strides == Shape{1, matmul.k}) {
    return by_column(stage, matmul);
  }
  return strides == Shape{matmul.n, 1} ? by_block(stage, matmul, context) : std::nullopt;
}

bool can_take_prologue(const ir::LibraryCall& call) {
  const ir::Matmul* matmul = call.matmul();
  return matmul != nullptr && !matmul->is_packed && matmul->windows.empty() && !matmul->segments &&
         ir::product(call.batch) == 1 && matmul->k.is_constant() && matmul->n.is_constant() &&
         matmul->n.constant() >= 2 * block_columns;
}

bool try_attach(const Stage& stage, ir::LibraryCall& call, LoopContext& context,
                KernelTable& kernels) {
  auto& matmul = std::get<ir::Matmul>(call.work);
  ir::Strided& operand = call.operands[1];
  if (context.storages[operand.buffer].is_result || !objection_to_fusing(stage, context).empty() ||
      !expands(stage, context)) {
    return false;
  }
  std::optional<Items> items = items_of(stage, matmul, operand, context);
  if (!items) {
    return false;
  }
  const Schedule schedule = schedule_tile(kernel_of(items->stage, context), items->axes, context);
  if (schedule.scratch_bytes.bounds().high > ir::FusedKernel::scratch_bytes) {
    return false;
  }
  ir::FusedKernel& prologue = matmul.prologue.emplace(kernels.launch_of(schedule));
  std::vector<BufferId>& buffers = prologue.launch.buffers;
  prologue.tile = std::ranges::find(buffers, operand.buffer) - buffers.begin();
  prologue.tile_columns = items->columns;
  if (items->columns == 1 && call.dtype == DType::f32 && !matmul.narrow_right) {
    matmul.quantized = recognize_quantized_columns(items->stage, items->axes, buffers);
  }
  // The operand's own buffer no longer exists.
  operand.buffer = buffers.at(prologue.tile) = stage.loads().front()->slot;
  std::ranges::copy(items->strides, operand.strides.end() - 2);
  return true;
}

}  // namespace

std::vector<Operation> attach_prologues(std::vector<Operation> operations, LoopContext& context,
                                        KernelTable& kernels) {
  std::vector<int> reads;
  // The last stage that writes each storage. Only an update can follow another.
  std::unordered_map<BufferId, std::size_t> writers;
  std::vector<bool> has_moved(operations.size());
  for (std::size_t place = 0; place < operations.size(); ++place) {
    auto* call = std::get_if<ir::LibraryCall>(&operations[place]);
    if (call == nullptr) {
      writers[std::get<Stage>(operations[place]).buffer()] = place;
      continue;
    }
    const auto writer =
        can_take_prologue(*call) ? writers.find(call->operands[1].buffer) : writers.end();
    if (writer == writers.end()) {
      continue;
    }
    if (reads.empty()) {
      reads = count_reads(operations, context);
    }
    const auto [buffer, origin] = *writer;
    if (reads[buffer] == 1 &&
        try_attach(std::get<Stage>(operations[origin]), *call, context, kernels)) {
      has_moved[origin] = true;
      if (context.decisions != nullptr) {
        context.decisions->merge(origin, place);
      }
    }
  }
  return without_moved(std::move(operations), has_moved, context);
}

}  // namespace frit::passes
