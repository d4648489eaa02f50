#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/program/expr.h"

namespace frit::ir {

/// Memory private to one thread, which holds what one sweep over a row leaves for the next.
inline constexpr BufferId scratch_buffer = std::numeric_limits<BufferId>::max();
/// A GPU's shared memory. On a GPU, both this and scratch belong to a whole block of threads.
inline constexpr BufferId shared_buffer = scratch_buffer - 1;

struct Statement;

/// In a run of statements with no loop between them, every value is read before any is stored.
using Block = std::vector<Statement>;

struct Store {
  /// The load that would read this element. Nothing is stored where its condition fails.
  Expr address;
  Expr value;
  /// If set, the value is combined with the element that is there; on a GPU, atomically.
  std::optional<Reduction> combine;
  /// A non-temporal store, which bypasses a CPU's caches and does not fetch the line first.
  bool is_streamed = false;
};

/// Computes a value here, for its checks or because later loops share it.
struct Evaluate {
  Expr value;
};

/// Asks for an element's cache line ahead of its use. The address need not be valid.
struct Prefetch {
  Expr address;
};

/// Combines one value into an accumulator.
struct Accumulate {
  /// The expression that reads the accumulator. For a scan on a CPU, it gives the value after this
  /// step. On a GPU, it gives the value just before this thread's share of the step.
  Expr accumulator;
  Expr value;
  /// For an arg-reduction, the logical index of the value. For a product of floats on a GPU, it may
  /// be a power of two that scales the value. Otherwise it is null.
  Expr position;
};

/// The running value of a reduction or a scan.
struct Accumulator {
  /// A GPU keeps the exponent of a product of floats apart, and can give the two as `frexp` would.
  enum class Result : std::uint8_t { value, significand, exponent };

  std::uint32_t id = 0;
  Reduction reduction = Reduction::sum;
  DType dtype = DType::f32;
  bool is_scan = false;
  /// If a vector loop inside feeds it, it holds `unroll` vectors of `lanes` partial results.
  int lanes = 1;
  int unroll = 1;
  /// On a GPU, the threads that share it, and how far apart they are. Both are powers of two.
  int threads = 1;
  int thread_stride = 1;
  Result result = Result::value;
};

/// Starts accumulators. Their results can be read after this statement.
struct Reduce {
  std::vector<Accumulator> accumulators;
  Block body;
};

/// Runs `axis` from 0 to its extent, `unroll` vectors of `lanes` at a time. Vector loops do not
/// nest, with one exception: two of them around a single copy make a transpose in registers.
struct Loop {
  SymInt axis;
  int lanes = 1;
  int unroll = 1;
  Block body;
  /// A point may run twice, so the last vector can move back to end with the axis, with no mask.
  bool may_repeat = false;
};

/// A branch inside a kernel. Its condition is the same in every lane.
struct Branch {
  Expr condition;
  Block if_true;
  Block if_false;
};

/// Waits for the other threads of a GPU's block, and sees what they have stored.
struct Barrier {};

/// Counts the points of `axis` at which a condition holds, by binary search. The condition must
/// hold on a prefix of the axis.
struct Search {
  /// An expression of kind `accumulator`, which can be read after this statement.
  Expr count;
  SymInt axis;
  Expr condition;
};

/// Gives a variable of the enclosing recurrence the value that it has in the next iteration.
struct Assign {
  /// An expression of kind `accumulator`. Its index has the axes along which the variable differs.
  Expr variable;
  Expr value;
};

/// A loop on a CPU whose iterations pass values on in registers. Its variables keep their values
/// throughout an iteration, and their last values can be read after this statement. Inside a vector
/// loop, all lanes go through it together.
struct Recurrence {
  /// Counts the iterations, and ends the loop at its extent.
  std::optional<SymInt> axis;
  /// Null, or one of the variables. The loop ends once that is false in every lane.
  Expr condition;
  /// Declares the variables, with their first values.
  std::vector<Assign> variables;
  Block body;
};

struct Statement : std::variant<Store, Evaluate, Prefetch, Accumulate, Reduce, Loop, Branch,
                                Barrier, Search, Assign, Recurrence> {
  using variant::variant;
};

/// A scheduled kernel. Its buffers, symbols and checks are numbered from 0.
struct LoopNest {
  /// Each point of these axes is one item, independent of the others. The last axis runs fastest.
  /// On a GPU the first is the item, and the others number the threads of a block, which all
  /// go through the same statements.
  Shape parallel;
  Block body;
  std::unique_ptr<ExprPool> pool;
  std::int64_t shared_bytes = 0;
  /// Such a kernel may never end, so it asks the runtime from time to time whether to stop.
  bool has_recurrence = false;
};

inline const SymInt& extent_of(const SymInt& axis) {
  return axis.as_atom()->left;
}

/// The blocks directly inside a statement.
std::vector<const Block*> blocks_of(const Statement& statement);
std::vector<Block*> blocks_of(Statement& statement);

/// What a statement itself evaluates, not counting its blocks or the element that it stores.
std::vector<Expr> values_of(const Statement& statement);

/// Visits every statement, outer ones first.
void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit);

/// Everything that is evaluated anywhere in the block, operands first.
std::vector<Expr> expressions_in(const Block& block);

/// The addresses of the block's stores.
std::vector<Expr> stores_in(const Block& block);

/// Two nests have the same text only if they compute the same, so it serves as a cache key.
std::string to_string(const LoopNest& nest);

}  // namespace frit::ir
