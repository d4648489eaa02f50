#include "passes/plan_memory.h"

#include <algorithm>

#include "passes/estimates.h"

namespace frit::passes {
namespace {

using ir::BufferId;
using ir::SymInt;

struct Span {
  SymInt origin;
  SymInt bytes;
};

Span span_of(const ir::TensorType& layout) {
  const SymInt element = size_of(layout.dtype);
  const ir::TensorType dense =
      ir::TensorType::dense(layout.dtype, layout.sizes, ir::stride_order(layout));
  if (dense.strides == layout.strides) {
    return {0, layout.numel() * element};
  }
  SymInt before = 0;
  SymInt after = 1;
  for (std::size_t axis = 0; axis < layout.sizes.size(); ++axis) {
    const SymInt reach = ir::max(layout.sizes[axis] - 1, 0) * layout.strides[axis];
    before = before - ir::min(reach, 0);
    after = after + ir::max(reach, 0);
  }
  return {before * element, (before + after) * element};
}

std::vector<BufferId> buffers_of(const ir::Step& step) {
  if (const auto* routine = std::get_if<ir::Routine>(&step)) {
    std::vector<BufferId> buffers = routine->reads();
    std::ranges::copy(routine->writes(), std::back_inserter(buffers));
    return buffers;
  }
  return std::get<ir::Launch>(step).buffers;
}

/// Takes the free slot that is nearest in size, and of equals the one freed last, as it is
/// likeliest to be in cache.
std::size_t take_slot(std::vector<std::size_t>& free, ir::Shape& slot_bytes, const SymInt& bytes) {
  if (free.empty()) {
    slot_bytes.push_back(bytes);
    return slot_bytes.size() - 1;
  }
  const double wanted = typical(bytes);
  // To look at every free slot would be quadratic.
  const auto considered = std::min<std::ptrdiff_t>(std::ssize(free), 128);
  const auto nearest = std::ranges::min_element(
      free.rbegin(), free.rbegin() + considered, {},
      [&](std::size_t slot) { return std::abs(typical(slot_bytes[slot]) - wanted); });
  const std::size_t slot = *nearest;
  free.erase(std::next(nearest).base());
  slot_bytes[slot] = ir::max(slot_bytes[slot], bytes);
  return slot;
}

}  // namespace

void plan_memory(ir::Program& program, const LoopContext& context) {
  const std::vector<Storage>& storages = context.storages;
  std::vector<std::optional<std::size_t>> last_use(storages.size());
  std::vector<std::vector<BufferId>> starting(program.steps.size());
  for (std::size_t step = 0; step < program.steps.size(); ++step) {
    for (const BufferId buffer : buffers_of(program.steps[step])) {
      const BufferId home = storages[buffer].home;
      if (storages[home].place.kind == ir::Buffer::Kind::temporary) {
        if (!last_use[home]) {
          starting[step].push_back(home);
        }
        last_use[home] = step;
      }
    }
  }

  std::vector<ir::Buffer> places;
  std::ranges::transform(storages, std::back_inserter(places), &Storage::place);
  std::vector<std::vector<std::size_t>> ending(program.steps.size());
  std::vector<std::size_t> free;
  std::vector<std::size_t> released;
  for (std::size_t step = 0; step < program.steps.size(); ++step) {
    if (!joins_previous(program.steps[step])) {
      free.insert(free.end(), released.begin(), released.end());
      released.clear();
    }
    for (const BufferId home : starting[step]) {
      const Span span = span_of(storages[home].layout);
      places[home].index = take_slot(free, program.slot_bytes, span.bytes);
      places[home].origin = span.origin;
      ending[last_use[home].value_or(step)].push_back(places[home].index);
    }
    released.insert(released.end(), ending[step].begin(), ending[step].end());
  }
  for (const Storage& storage : storages) {
    program.buffers.push_back(places[storage.home]);
  }
}

}  // namespace frit::passes
