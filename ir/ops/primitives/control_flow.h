#pragma once

#include <cstddef>
#include <tuple>
#include <vector>

#include "ir/ops/primitives/primitives.h"

// The primitives that take graphs: a branch and two loops. Unlike the other primitives, they also
// appear in traced graphs, where their own graphs are traced too.
//
// They are pure. A graph gets its inputs by value, so nothing outside sees what it writes, and the
// results, of which there is at least one, are new contiguous tensors. Types must agree in their
// dtypes and sizes alone.
namespace frit::ir::prim {

/// Runs one of two graphs on the operands. The graphs give results of the same types.
template <class T>
struct Cond {
  static constexpr Kind kind = Kind::cond;
  /// A bool of rank 0.
  T pred;
  Subgraph if_true;
  Subgraph if_false;
  std::vector<T> operands;
  auto fields() const { return std::tie(pred, if_true, if_false, operands); }
};

/// `while keep_going(carry..., captured...): carry = body(carry..., captured...)`. The results are
/// the last carry.
template <class T>
struct While {
  static constexpr Kind kind = Kind::while_loop;
  /// It gives one bool of rank 0.
  Subgraph keep_going;
  Subgraph body;
  std::vector<T> carry;
  std::vector<T> captured;
  auto fields() const { return std::tie(keep_going, body, carry, captured); }
};

/// The counted loop, which serves both fori_loop and scan. For each i below `count`:
///
///     carry..., ys[i]... = body(i, carry..., xs[i]..., captured...)
///
/// The index is an i64 of rank 0. The results are the last carry, and then the ys.
template <class T>
struct For {
  static constexpr Kind kind = Kind::for_loop;
  Subgraph body;
  /// It is not negative, and is the first size of each of the xs and ys.
  SymInt count;
  std::vector<T> carry;
  std::vector<T> xs;
  std::vector<T> captured;
  /// Whether i falls from count - 1 to 0. Iteration i still reads xs[i] and writes ys[i].
  bool reverse = false;
  /// If set, the loop index (ir/sizes/loop_index.h) that stands for i in the sizes and arguments of
  /// the body. Only passes/rolling/ makes such loops, and they have no xs and are not reversed.
  std::optional<SymInt> index = {};
  auto fields() const { return std::tie(body, count, carry, xs, captured, reverse, index); }
};

}  // namespace frit::ir::prim
