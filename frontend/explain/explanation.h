#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/compile/variant.h"
#include "passes/loops/reasons.h"

namespace frit::frontend {

/// What the compiler made of each op. Node numbers refer to the traced graph.
struct Explanation {
  enum class Fate : std::uint8_t {
    input,
    constant,
    /// It became index arithmetic.
    view,
    computed,
    /// It is computed once, from frozen inputs.
    frozen,
    /// It was unused, an identity, or the same as an earlier op.
    removed,
  };

  /// What one of the program's buffers holds.
  struct Value {
    /// For what is computed once, the frozen input that it comes from.
    std::optional<std::size_t> node;
    std::string type;
    bool is_frozen = false;
    passes::Reason why_stored;
    /// Such as "result 0", if the caller sees it.
    std::string purpose;
  };

  struct Access {
    ir::BufferId value = 0;
    double bytes = 0;
    /// For a read of anything but an input: the step that wrote it, and why the two were not fused.
    std::optional<std::size_t> writer;
    passes::Reason why_apart;
  };

  /// One kernel or library call inside a branch or a loop.
  struct Part {
    std::string name;
    std::string type;
    std::size_t leaf_count = 0;
  };

  struct Step {
    /// kernel, matmul, convolution, attention, sort, linalg or fft.
    std::string_view kind;
    std::string name;
    /// The type of the step's largest result.
    std::string type;
    /// The traced nodes that the step computes, in ascending order. An op may be in several steps.
    std::vector<std::size_t> nodes;
    std::vector<Access> reads;
    std::vector<Access> writes;
    double bytes = 0;
    double flops = 0;
    /// The launches and library calls that do it.
    ir::Steps launches;
    /// The branches of the program that these are in, such as "if s1 == 3". Empty if in none.
    std::string condition;
    /// Empty unless it is a branch or a loop. Each has its share of the leaves of `launches`.
    std::vector<Part> parts;
  };

  std::vector<Fate> fates;
  std::vector<Value> values;
  std::vector<Step> steps;
};

/// Runs the passes again, so that a compile need keep no notes. Bytes and operations are counted
/// for these values of the symbols.
Explanation explain(const Variant& variant, std::span<const std::int64_t> symbols);

}  // namespace frit::frontend
