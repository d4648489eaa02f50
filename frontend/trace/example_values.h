#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "frontend/trace/trace.h"

namespace frit::frontend {

/// Finds what a value of a trace holds in the example call, by running the ops that lead to it.
/// That gives the sizes which depend on data their examples, so guards, errors and cost models can
/// treat them as any other size.
class ExampleValues {
 public:
  /// Gives the example of an input that is not a random key. It is called in eager mode.
  using ExampleOf = std::function<std::optional<Tensor>(const InputSource& source)>;

  ExampleValues(const Trace& trace, ExampleOf example_of)
      : trace_(trace), example_of_(std::move(example_of)) {}

  /// None if it depends on an input that has no example.
  std::optional<Tensor> operator()(ir::ValueId value);

 private:
  /// The nodes that have run for earlier values. A loop would take quadratic time to run them anew.
  struct Progress {
    std::map<std::uint32_t, std::vector<Tensor>> results;
    /// The inputs whose results are the caller's own memory, and so must not be written.
    std::set<std::uint32_t> borrowed;
    /// The last write that has run, by the node that allocated the memory.
    std::map<std::uint32_t, std::uint32_t> last_writes;
  };

  /// Whether the node has run, or would give now what it would have given in its turn.
  [[nodiscard]] bool can_follow(std::uint32_t index) const;
  [[nodiscard]] std::optional<runtime::Array> input_at(std::uint32_t placeholder) const;

  const Trace& trace_;
  ExampleOf example_of_;
  Progress progress_;
};

}  // namespace frit::frontend
