#include "runtime/core/cursor.h"

namespace frit::runtime {

std::int64_t Cursor::count_iteration(const ir::While& loop) {
  const bool has_begun = std::exchange(pending_.back().is_looping, true);
  open_ += has_begun ? 0 : 1;
  std::int64_t& counter = frame_.counter_of(loop);
  return counter = has_begun ? counter + 1 : 0;
}

void Cursor::iterate(const ir::While& loop, bool goes_on) {
  if (goes_on) {
    pending_.push_back({loop.body});
    settle();
  } else {
    pending_.back().is_looping = false;
    --open_;
    advance(1);
  }
}

void Cursor::enter(const ir::Steps& branch) {
  pending_.back().steps = steps().subspan(1);
  pending_.push_back({.steps = branch, .is_branch = true});
  ++open_;
  settle();
}

void Cursor::settle() {
  while (!pending_.empty()) {
    List& list = pending_.back();
    if (list.steps.empty()) {
      open_ -= list.is_branch ? 1 : 0;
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
