#include "passes/loops/in_place.h"

#include <algorithm>

#include "ir/sizes/bound_symbols.h"
#include "passes/loops/decisions.h"

namespace frit::passes {
namespace {

using ir::BufferId;
using ir::Expr;

std::vector<Expr> loads_in(const ir::Block& block) {
  std::vector<Expr> loads = ir::expressions_in(block);
  std::erase_if(loads, [](Expr value) {
    return value->kind != ir::ExprNode::Kind::load || value->slot == ir::scratch_buffer;
  });
  return loads;
}

/// A kernel's blocks in the order in which they start.
std::vector<const ir::Block*> blocks_in(const Kernel& kernel) {
  std::vector<const ir::Block*> blocks;
  for (const Sweep& sweep : kernel.sweeps) {
    blocks.push_back(&sweep.body);
    blocks.push_back(&sweep.after);
  }
  return blocks;
}

std::vector<BufferId> reads_of(const KernelStep& step) {
  if (const auto* library_call = std::get_if<ir::LibraryCall>(&step)) {
    return library_call->reads();
  }
  std::vector<BufferId> buffers;
  for (const ir::Block* block : blocks_in(std::get<Kernel>(step))) {
    for (const Expr load : loads_in(*block)) {
      buffers.push_back(load->slot);
    }
  }
  return buffers;
}

std::vector<BufferId> writes_of(const KernelStep& step) {
  if (const auto* library_call = std::get_if<ir::LibraryCall>(&step)) {
    return library_call->writes();
  }
  std::vector<BufferId> buffers;
  for (const ir::Block* block : blocks_in(std::get<Kernel>(step))) {
    for (const Expr address : ir::stores_in(*block)) {
      buffers.push_back(address->slot);
    }
  }
  std::erase(buffers, ir::scratch_buffer);
  return buffers;
}

/// Whether the step would still see the old value of `old` if its stores to `fresh` went there: it
/// reads each element only in the iteration that overwrites it, or in an earlier sweep of that row.
bool may_overwrite(const KernelStep& step, BufferId old, BufferId fresh) {
  const auto* kernel = std::get_if<Kernel>(&step);
  // One piece of a concatenation may overwrite what the next one reads.
  if (kernel == nullptr || std::ranges::count(writes_of(step), fresh) > 1) {
    return std::ranges::count(reads_of(step), old) == 0;
  }
  const std::vector<const ir::Block*> blocks = blocks_in(*kernel);
  Expr address;
  std::size_t storing = 0;
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    for (const Expr store : ir::stores_in(*blocks[block])) {
      if (store->slot == fresh) {
        address = store;
        storing = block;
      }
    }
  }
  const Sweep& writer = kernel->sweeps[storing / 2];
  const bool runs_once = kernel->outer.empty() && writer.all_axes().empty();
  const bool may_revisit = writer.accumulators.empty() && !writer.ordered.empty();
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    const ir::Shape theirs = kernel->sweeps[block / 2].all_axes();
    const ir::Shape ours = writer.all_axes();
    ir::AxisMap same_point;
    if (extents_of(theirs) == extents_of(ours) && block / 2 < storing / 2) {
      std::ranges::transform(theirs, ours, std::back_inserter(same_point),
                             [](const auto& from, const auto& to) { return std::pair(from, to); });
    }
    for (const Expr load : loads_in(*blocks[block])) {
      if (load->slot != old) {
        continue;
      }
      const bool is_same_element =
          ir::substitute(load->index, ir::replacing(same_point)) == address->index;
      if (block > storing || may_revisit || !(is_same_element || (runs_once && block == storing))) {
        return false;
      }
    }
  }
  return true;
}

/// The first step that may write an input. Until the last guard on a size that depends on data has
/// held, another variant may have to start the call again.
std::size_t first_to_write_inputs(const std::vector<KernelStep>& steps) {
  std::size_t first = 0;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const auto* call = std::get_if<ir::LibraryCall>(&steps[index]);
    const auto* binding = call != nullptr ? std::get_if<ir::BindSize>(&call->work) : nullptr;
    const auto waits = [binding](const ir::Guard& guard) {
      return ir::last_needed(guard, {&binding->symbol, 1}).has_value();
    };
    if (binding != nullptr && std::ranges::any_of(ir::SymbolScope::current()->guards(), waits)) {
      first = index + 1;
    }
  }
  return first;
}

class Planner {
 public:
  Planner(std::vector<KernelStep> steps, LoopContext& context)
      : steps_(std::move(steps)),
        context_(context),
        home_(context.storages.size()),
        last_read_(home_.size(), -1),
        writers_(home_.size()),
        is_written_input_(home_.size()),
        is_dropped_(steps_.size()),
        is_taken_(home_.size()),
        is_overwritten_(home_.size()) {
    std::ranges::transform(context.storages, home_.begin(), &Storage::home);
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      for (const BufferId buffer : reads_of(steps_[index])) {
        last_read_[buffer] = static_cast<std::int64_t>(index);
      }
      for (const BufferId buffer : writes_of(steps_[index])) {
        writers_[buffer].push_back(index);
      }
    }
    for (const Storage& storage : context.storages) {
      if (storage.replaces) {
        is_written_input_[*storage.replaces] = true;
      }
    }
  }

  std::vector<KernelStep> run() {
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      for (const BufferId buffer : writes_of(steps_[index])) {
        if (writers_[buffer].front() == index) {
          drop_copy(buffer);
        }
      }
    }
    std::vector<KernelStep> copies;
    for (BufferId buffer = 0; buffer < home_.size(); ++buffer) {
      const auto input = context_.storages[buffer].replaces;
      if (input && !move_to_input(buffer, *input) && !writers_[buffer].empty() &&
          !context_.storages[*input].has_spare) {
        // The value may have been laid out under another shape, for a reshape of the input.
        const BufferId target = context_.new_storage(context_.storages[buffer].layout);
        context_.storages[target].place = context_.storages[*input].place;
        const Stage copy = copy_stage(context_, buffer, target);
        copies.emplace_back(kernel_of(copy, context_));
        if (Decisions* decisions = context_.decisions) {
          decisions->add(copy);
          decisions->refuse(decisions->works.size() - 1, buffer, apart::is_written_back);
          decisions->values.emplace(target, decisions->values.at(buffer));
        }
      }
    }
    std::ranges::move(copies, std::back_inserter(steps_));
    is_dropped_.resize(steps_.size());
    std::vector<KernelStep> result;
    std::vector<std::size_t> kept;
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      if (!is_dropped_[index]) {
        result.push_back(std::move(steps_[index]));
        kept.push_back(index);
      }
    }
    if (context_.decisions != nullptr) {
      context_.decisions->keep(kept);
    }
    for (BufferId buffer = 0; buffer < home_.size(); ++buffer) {
      context_.storages[buffer].home = root_of(buffer);
    }
    return result;
  }

 private:
  [[nodiscard]] BufferId root_of(BufferId buffer) const {
    while (home_[buffer] != buffer) {
      buffer = home_[buffer];
    }
    return buffer;
  }

  /// Whether nothing needs `old` once the steps from `first` on start to write `fresh` over it.
  [[nodiscard]] bool is_dead(BufferId old, BufferId fresh, std::size_t first) const {
    const auto writing = static_cast<std::int64_t>(first);
    return last_read_[old] < writing ||
           (last_read_[old] == writing && may_overwrite(steps_[first], old, fresh));
  }

  /// If the buffer is a copy of a dead base with one update, lets the update write to the base.
  void drop_copy(BufferId buffer) {
    const Storage& storage = context_.storages[buffer];
    const std::vector<std::size_t>& writers = writers_[buffer];
    if (!storage.copy_of || writers.size() != 2) {
      return;
    }
    const BufferId base = *storage.copy_of;
    const BufferId root = root_of(base);
    ir::Buffer& place = context_.storages[root].place;
    const bool is_temporary =
        place.kind == ir::Buffer::Kind::temporary && !context_.storages[root].within;
    const bool is_free =
        is_temporary || (is_written_input_[root] && writers[1] >= first_input_write_ &&
                         storage.place.kind == ir::Buffer::Kind::temporary &&
                         storage.replaces.value_or(root) == root);
    if (is_free && !is_overwritten_[base] && !context_.storages[base].is_result &&
        is_dead(base, buffer, writers[1])) {
      place = is_temporary ? storage.place : place;
      home_[buffer] = root;
      is_dropped_[writers[0]] = true;
      is_taken_[root] = is_overwritten_[base] = true;
    }
  }

  /// Lets the new value of an input be computed in the input, if the old one is dead by then.
  bool move_to_input(BufferId buffer, BufferId input) {
    const BufferId root = root_of(buffer);
    if (root == input) {
      return true;
    }
    if (writers_[root].empty() || is_taken_[input] || writers_[root].front() < first_input_write_ ||
        !is_dead(input, root, writers_[root].front())) {
      return false;
    }
    home_[root] = input;
    return true;
  }

  std::vector<KernelStep> steps_;
  std::size_t first_input_write_ = first_to_write_inputs(steps_);
  LoopContext& context_;
  std::vector<BufferId> home_;
  std::vector<std::int64_t> last_read_;
  std::vector<std::vector<std::size_t>> writers_;
  std::vector<bool> is_written_input_;
  std::vector<bool> is_dropped_;
  /// The buffers that an update already overwrites.
  std::vector<bool> is_taken_;
  /// The same for values. Two carries of one loop may start from one value.
  std::vector<bool> is_overwritten_;
};

}  // namespace

std::vector<KernelStep> write_in_place(std::vector<KernelStep> steps, LoopContext& context) {
  return Planner(std::move(steps), context).run();
}

}  // namespace frit::passes
