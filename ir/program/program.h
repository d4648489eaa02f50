#pragma once

#include <frit/error.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/program/boundary.h"
#include "ir/program/launch.h"
#include "ir/program/library_call.h"
#include "ir/sizes/guards.h"
#include "ir/sizes/sym_int.h"

namespace frit::ir {

struct LoopNest;

/// Memory that steps read and write.
struct Buffer {
  enum class Kind : std::uint8_t { input, destination, temporary };
  Kind kind = Kind::temporary;
  /// The number of the input, of the destination, or of the arena slot.
  std::size_t index = 0;
  /// Bytes to element 0 from the start of that memory.
  SymInt origin;
};

/// A test of a call's sizes, which holds if all of its guards do.
struct Condition {
  std::vector<Guard> guards;

  [[nodiscard]] bool holds(std::span<const std::int64_t> symbols) const;
};

struct Step;
using Steps = std::vector<Step>;

/// Runs one of two lists of steps. They share the program's buffers and kernels, so a branch may
/// read what earlier steps wrote, and later steps may read what both branches write.
struct If {
  Condition condition;
  Steps if_true;
  Steps if_false;
  /// If set, the bool in this buffer chooses, and the condition has no guards.
  std::optional<BufferId> flag = {};

  [[nodiscard]] const Steps& taken(std::span<const std::int64_t> symbols) const {
    return condition.holds(symbols) ? if_true : if_false;
  }
};

/// Repeats its body `count` times or, with no count, for as long as the bool in `flag` is true.
struct While {
  /// The symbol that holds the number of iterations that are done, during the loop and after it.
  /// The origins of buffers use it to move along a tensor, or to take turns between two halves.
  int counter = 0;
  std::optional<SymInt> count = {};
  BufferId flag = 0;
  Steps body;
};

/// Launches and library calls are the leaves of a program. The other steps hold steps.
struct Step : std::variant<Launch, LibraryCall, If, While> {
  using variant::variant;

  [[nodiscard]] const variant& kind() const { return *this; }
};

/// A range of the arena. It holds temporaries that are never live together.
struct Slot {
  struct Outcome {
    Condition condition;
    bool holds = true;
  };
  SymInt bytes;
  /// The branches that the slot belongs to. A call that takes another does not allocate it.
  std::vector<Outcome> only_if;

  [[nodiscard]] bool is_needed(std::span<const std::int64_t> symbols) const;
};

/// Null unless the step binds a size.
inline const BindSize* size_binding_in(const Step& step) {
  const auto* library_call = std::get_if<LibraryCall>(&step);
  return library_call != nullptr ? std::get_if<BindSize>(&library_call->work) : nullptr;
}

inline bool joins_previous(const Step& step) {
  const auto* library_call = std::get_if<LibraryCall>(&step);
  return library_call != nullptr && library_call->matmul() != nullptr &&
         library_call->matmul()->joins_previous;
}

/// A compiled function, short of machine code.
struct Program {
  Boundary boundary;
  std::vector<Buffer> buffers;
  std::vector<Slot> slots;
  /// No two are the same.
  std::vector<std::shared_ptr<const LoopNest>> kernels;
  Steps steps;
  /// The symbols that its steps bind, in ascending order. See ir/sizes/bound_symbols.h.
  std::vector<int> bound_symbols;
  /// How many symbols there are, with the counters of its loops. It is 0 if it has no loop.
  int symbols_with_counters = 0;
};

/// Whether it is a While, or an If on a flag: sizes alone do not say which steps it runs.
bool is_control_flow(const Step& step);
/// Whether any of the steps is, in any branch.
bool has_control_flow(const Steps& steps);

/// Visits the launches and library calls of every branch and loop, in order.
void for_each_leaf(std::span<const Step> steps, const std::function<void(const Step&)>& visit);
std::size_t count_leaves(std::span<const Step> steps);

/// Visits the steps that a call with these sizes runs, in order. Control flow is one such step.
template <class Visit>
void for_each_taken(const Steps& steps, std::span<const std::int64_t> symbols, const Visit& visit) {
  for (const Step& step : steps) {
    if (const auto* choice = std::get_if<If>(&step); choice != nullptr && !choice->flag) {
      for_each_taken(choice->taken(symbols), symbols, visit);
    } else {
      visit(step);
    }
  }
}
std::size_t count_taken(const Steps& steps, std::span<const std::int64_t> symbols);

/// Such as "s1 == 3 and s2 <= 64".
std::string to_string(const Condition& condition);
std::string to_string(const LibraryCall& call, const std::function<std::string(BufferId)>& name);
std::string to_string(const Steps& steps, const std::function<std::string(BufferId)>& name);
/// The slots, the steps, the results, and then the loops of each kernel.
std::string to_string(const Program& program);

}  // namespace frit::ir
