#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "ir/program/expr.h"

// How a serial kernel holds the tensors of a loop's body.
namespace frit::passes::serial {

/// Ends an attempt to make one kernel of a loop, which turns out not to fit. It never leaves
/// `lower_to_one_kernel`.
struct Declined : std::exception {};

inline void decline_unless(bool fits) {
  if (!fits) {
    throw Declined();
  }
}

/// A small tensor in registers, with an expression for each element. Along the kernel's batch axes
/// it holds only the current position. With a batch axis b, f32[1000, 2] has [b, 0] and [b, 1].
struct Table {
  static constexpr std::int64_t most_elements = 64;

  /// The batch axis of each dimension that has one, and 0 for the others.
  ir::Shape origin;
  std::vector<ir::Shape> points;
  /// One for each point.
  std::vector<ir::Expr> elements;

  /// A table with no elements yet, if what the batch axes leave of the sizes is small and static.
  /// A dimension is taken for the batch axis that has its size. That is only a guess, but a wrong
  /// one does no harm, because `at` checks every read.
  static std::optional<Table> blank(const ir::Shape& sizes, const ir::Shape& batch);

  /// Whether the index is at the current position along the table's batch axes.
  [[nodiscard]] bool holds(const ir::Shape& index) const;
  /// Declines unless it holds the index. One that is not constant selects among the elements.
  [[nodiscard]] ir::Expr at(const ir::Shape& index) const;
};

/// One element that is replaced if the condition holds.
struct Write {
  ir::Shape index;
  ir::Expr value;
  ir::Expr condition;

  /// The element at `read` afterwards, if it was `before`.
  [[nodiscard]] ir::Expr applied(const ir::Shape& read, ir::Expr before) const;
  [[nodiscard]] bool is(const Write& other) const;
};

/// A large tensor that the loop updates in place, a few elements at a time. Its value is that of a
/// buffer in a certain state, after some writes that have not been stored yet.
struct InMemory {
  ir::BufferId buffer = 0;
  std::int64_t state = 0;
  std::vector<Write> pending;
};

/// A tensor that is held elsewhere. It gives the element at an index, which need be in range only
/// where the condition holds.
using Reader = std::function<ir::Expr(const ir::Shape& index, ir::Expr condition)>;

using Tensor = std::variant<Reader, Table, InMemory>;

}  // namespace frit::passes::serial
