#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/sizes/sym_int.h"

namespace frit::ir {

/// Something that compiled code assumes of its symbols.
struct Guard {
  enum class Relation : std::uint8_t { equal, unequal, at_most };
  SymInt left;
  Relation relation;
  SymInt right;

  [[nodiscard]] bool holds(std::span<const std::int64_t> symbols) const;
  bool operator==(const Guard&) const = default;
};

std::string to_string(const Guard& guard);

/// The symbols of one compile, their example values, and the guards recorded so far. From its
/// construction to its destruction it answers the free functions below on the calling thread.
class SymbolScope {
 public:
  SymbolScope();
  /// A scope that starts with what `outer` knows. The guards that it records stay its own.
  explicit SymbolScope(const SymbolScope* outer);
  ~SymbolScope();
  SymbolScope(const SymbolScope&) = delete;
  SymbolScope& operator=(const SymbolScope&) = delete;

  /// The innermost scope on this thread, or null.
  static SymbolScope* current();

  /// Symbols are numbered from 0 in the order in which they are made.
  SymInt make_symbol(std::int64_t example, bool may_be_negative = false);

  [[nodiscard]] const std::vector<std::int64_t>& examples() const { return examples_; }
  [[nodiscard]] const std::vector<Guard>& guards() const { return guards_; }

  /// Records a guard, which must hold for the examples.
  void assume(const Guard& guard);
  [[nodiscard]] SymInt canonical(const SymInt& value) const;

  /// Whether `is_unit` and `is_empty` guard their answers.
  bool exact_layouts = false;
  /// Symbols that have other values than their examples in the code that is being compiled.
  std::vector<int> atypical_symbols;

 private:
  void equate(const SymInt& left, const SymInt& right);

  SymbolScope* outer_;
  std::vector<std::int64_t> examples_;
  std::vector<Guard> guards_;
  std::unordered_map<int, SymInt> solved_symbols_;
  std::unordered_map<SymInt, SymInt> equal_forms_;
};

// Questions about values. On constants they need no scope. Where the forms do not settle the
// answer, it comes from the example values and a guard is recorded.
bool guard_equal(const SymInt& left, const SymInt& right);
bool guard_less(const SymInt& left, const SymInt& right);
bool guard_at_most(const SymInt& left, const SymInt& right);
std::int64_t guard_value(const SymInt& value);

// Questions that record nothing.
/// One form for sizes that guards have made equal.
SymInt canonical(const SymInt& value);
Shape canonical_sizes(Shape sizes);
/// True only if the forms and the guards so far show it.
bool known_equal(const SymInt& left, const SymInt& right);
/// The value in the example call. For error messages, and to choose which guard to record.
std::int64_t example_of(const SymInt& value);
/// The value when no size is unusually small. For ordering strides and for cost models.
std::int64_t estimate(const SymInt& value);

// For deciding whether a layout permits a view. A symbolic size counts as neither 0 nor 1, with no
// guard, because a copy and a view hold the same values. Where the difference could be seen, the
// graph is inferred again with `exact_layouts` set.
bool is_unit(const SymInt& size);
bool is_empty(std::span<const SymInt> sizes);

}  // namespace frit::ir
