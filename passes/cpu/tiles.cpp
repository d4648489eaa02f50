#include "passes/cpu/tiles.h"

#include <ranges>

#include "passes/cpu/schedule.h"
#include "passes/loops/decisions.h"

namespace frit::passes {

Tiles::Tiles(const ir::SymInt& axis, std::int64_t length, LoopContext& context)
    : tile(context.new_index({ir::ceil_div(ir::extent_of(axis), length)}).front()),
      within(context.new_index({ir::min(length, ir::extent_of(axis) - tile * length)}).front()),
      whole(tile * length + within) {}

Schedule schedule_tile(Kernel kernel, const ir::Shape& items, LoopContext& context) {
  Schedule schedule = schedule_for_cpu(std::move(kernel), context.target, context);
  for (const ir::SymInt& axis : std::views::reverse(schedule.parallel)) {
    schedule.body = {ir::Loop{.axis = axis, .body = std::move(schedule.body)}};
  }
  schedule.parallel = axes_in(items);
  schedule.item_cost = 1;
  return schedule;
}

Reason objection_to_fusing(const Stage& stage, const LoopContext& context) {
  if (stage.kind != Stage::Kind::map) {
    return apart::not_pointwise;
  }
  if (context.storages[stage.buffer()].copy_of) {
    return apart::reader_updates;
  }
  std::size_t loads = 0;
  for (const ir::Expr value : stage.expressions()) {
    if (value->kind == ir::ExprNode::Kind::check) {
      return apart::reader_checks;
    }
    loads += value->kind == ir::ExprNode::Kind::load ? 1 : 0;
  }
  return loads < ir::FusedKernel::most_buffers ? Reason() : apart::too_many_operands;
}

std::vector<int> count_reads(const std::vector<Operation>& operations, const LoopContext& context) {
  std::vector<int> reads(context.storages.size());
  for (const Operation& operation : operations) {
    if (const auto* call = std::get_if<ir::LibraryCall>(&operation)) {
      for (const ir::BufferId buffer : call->reads()) {
        ++reads[buffer];
      }
      continue;
    }
    for (const ir::Expr load : std::get<Stage>(operation).loads()) {
      ++reads[load->slot];
    }
  }
  return reads;
}

std::vector<Operation> without_moved(std::vector<Operation> operations,
                                     const std::vector<bool>& has_moved, LoopContext& context) {
  std::vector<Operation> remaining;
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < operations.size(); ++place) {
    if (!has_moved[place]) {
      remaining.push_back(std::move(operations[place]));
      places.push_back(place);
    }
  }
  if (context.decisions != nullptr) {
    context.decisions->keep(places);
  }
  return remaining;
}

}  // namespace frit::passes
