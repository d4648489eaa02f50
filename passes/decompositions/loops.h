#pragma once

#include <functional>
#include <vector>

#include "passes/decompositions/value.h"

// Loops for decompositions. A body is a graph of its own, so it sees only the values that it is
// given: first those that change, and then the `constants`.
namespace frit::passes {

using LoopBody = std::function<std::vector<Value>(const std::vector<Value>& given)>;
using LoopTest = std::function<Value(const std::vector<Value>& given)>;

/// Each element of `state` is replaced by that of `step` for as long as `is_active` holds for it.
/// All of the state has one shape.
std::vector<Value> iterate(const LoopTest& is_active, const LoopBody& step,
                           const std::vector<Value>& state, const std::vector<Value>& constants);

/// `body` takes the position, the carry, a slice of `sequence` and the constants. It gives the next
/// carry, and then any slices to stack. The results are the last carry and those stacks.
std::vector<Value> scan_over(const LoopBody& body, const Value& carry, const Value& sequence,
                             const std::vector<Value>& constants = {});

/// The same, for `count` iterations with no sequence, and a carry of any number of values.
std::vector<Value> repeat_for(const ir::SymInt& count, const LoopBody& body,
                              const std::vector<Value>& carry, const std::vector<Value>& constants);

}  // namespace frit::passes
