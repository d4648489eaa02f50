#include "runtime/core/cursor.h"

namespace frit::runtime {

std::vector<const ir::Step*> reachable_leaves(const ir::Steps& steps,
                                              std::span<const std::int64_t> symbols) {
  std::vector<const ir::Step*> leaves;
  ir::for_each_taken(steps, symbols, [&leaves](const ir::Step& step) {
    ir::for_each_leaf({&step, 1}, [&leaves](const ir::Step& leaf) { leaves.push_back(&leaf); });
  });
  return leaves;
}

std::int64_t Cursor::count_iteration(const ir::While& loop) {
  const bool has_begun = std::exchange(pending_.back().is_looping, true);
  std::int64_t& counter = frame_.counter_of(loop);
  return counter = has_begun ? counter + 1 : 0;
}

void Cursor::iterate(const ir::While& loop, bool goes_on) {
  if (goes_on) {
    pending_.push_back({loop.body});
    settle();
  } else {
    pending_.back().is_looping = false;
    advance(1);
  }
}

void Cursor::enter(const ir::Steps& branch) {
  pending_.back().steps = steps().subspan(1);
  pending_.push_back({branch});
  settle();
}

void Cursor::settle() {
  while (!pending_.empty()) {
    List& list = pending_.back();
    if (list.steps.empty()) {
      pending_.pop_back();
      continue;
    }
    const auto* choice = std::get_if<ir::If>(&list.steps.front());
    if (choice == nullptr || choice->flag) {
      return;
    }
    list.steps = list.steps.subspan(1);
    pending_.push_back({frame_.branch_of(*choice)});
  }
}

}  // namespace frit::runtime
