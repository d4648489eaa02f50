#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ir/program/program.h"
#include "runtime/core/frame.h"

namespace frit::runtime {

/// The launches and library calls that a call with these sizes may run, in the program's order.
std::vector<const ir::Step*> reachable_leaves(const ir::Steps& steps,
                                              std::span<const std::int64_t> symbols);

/// The place of a call among the steps of a program, on any device. It passes through each If on
/// sizes by itself, and stops at every other step. It returns to a While after each iteration.
class Cursor {
 public:
  Cursor(const ir::Steps& steps, Frame& frame) : frame_(frame), pending_{{steps}} { settle(); }

  [[nodiscard]] bool is_done() const { return pending_.empty(); }
  /// The next step, and those that follow it in its list.
  [[nodiscard]] std::span<const ir::Step> steps() const { return pending_.back().steps; }

  /// Passes this many launches and library calls.
  void advance(std::size_t count) {
    pending_.back().steps = steps().subspan(count);
    settle();
  }

  /// Performs the next step if it is a While or an If, and says whether it was. `is_set(address)`
  /// reads a flag.
  template <class IsSet>
  bool perform_control_flow(const IsSet& is_set) {
    const ir::Step& step = steps().front();
    if (const auto* loop = std::get_if<ir::While>(&step)) {
      const std::int64_t done = count_iteration(*loop);
      iterate(*loop, loop->count ? done < frame_.value_of(*loop->count)
                                 : is_set(frame_.address_of(loop->flag)));
      return true;
    }
    const auto* choice = std::get_if<ir::If>(&step);
    if (choice != nullptr) {
      enter(is_set(frame_.address_of(choice->flag.value())) ? choice->if_true : choice->if_false);
    }
    return choice != nullptr;
  }

 private:
  struct List {
    std::span<const ir::Step> steps;
    /// Whether the first step is a While that has begun.
    bool is_looping = false;
  };

  /// Sets the loop's counter to the number of iterations that are done, and gives that.
  std::int64_t count_iteration(const ir::While& loop);
  void iterate(const ir::While& loop, bool goes_on);
  void enter(const ir::Steps& branch);
  /// Leaves the lists that have ended, and enters the branches that sizes choose.
  void settle();

  Frame& frame_;
  /// The steps that remain of the program, and of each list that has been entered.
  detail::SmallVector<List, 4> pending_;
};

}  // namespace frit::runtime
