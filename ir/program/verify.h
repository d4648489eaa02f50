#pragma once

#include <cstdint>
#include <functional>
#include <unordered_set>
#include <vector>

#include "ir/program/loops.h"
#include "ir/program/program.h"

namespace frit::ir {

/// Checks that statements and expressions use only the axes and accumulators that are in scope,
/// and raises an internal error otherwise. It serves every form that is made of loops.
class ScopeChecker {
 public:
  /// Called for each load, and for the address of each store after the values of its block.
  using Access = std::function<void(const ExprNode& element, bool is_store)>;

  explicit ScopeChecker(Access on_access) : on_access_(std::move(on_access)) {}

  /// Brings the axes into scope while `body` runs.
  template <class Body>
  void within(std::span<const SymInt> axes, const Body& body) {
    bind(axes);
    body();
    unbind(axes.size());
  }
  /// The accumulator is in scope from now until `forget_accumulators`.
  void declare(std::uint32_t accumulator) { accumulators_.insert(accumulator); }
  void forget_accumulators();

  /// A null expression passes.
  void check(Expr value);
  void check(const Block& block);
  void check_store(Expr address);

  /// One more than the highest number of any symbol, and of any check, that has been seen.
  [[nodiscard]] std::size_t symbol_count() const { return symbol_count_; }
  [[nodiscard]] std::size_t check_count() const { return check_count_; }

 private:
  void bind(std::span<const SymInt> axes);
  void unbind(std::size_t count);
  void check(const SymInt& index);
  void check_values(const Statement& statement);

  Access on_access_;
  std::vector<int> axes_;
  std::unordered_set<std::uint32_t> accumulators_;
  /// For each expression, the epoch in which it last passed. An epoch ends when a scope does.
  std::vector<std::uint32_t> passed_;
  std::uint32_t epoch_ = 1;
  std::vector<Expr> pending_;
  std::size_t symbol_count_ = 0;
  std::size_t check_count_ = 0;
};

/// Raises an internal error unless every kernel is well scoped, every step names buffers and
/// kernels that exist, every launch gives its kernel what it takes, and no step writes an input
/// that the boundary does not list as written.
void verify(const Program& program);

}  // namespace frit::ir
