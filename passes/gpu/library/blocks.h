#pragma once

#include <functional>
#include <vector>

#include "ir/base/target.h"
#include "passes/decompositions/value.h"

namespace frit::passes::gpu {

/// Divides work on rows into blocks, so that its temporaries take bounded memory. If they are small
/// anyway, there is one block and no loop.
class Blocks {
 public:
  /// What one block sees. Past the last row, the positions repeat it.
  struct Block {
    /// The rows, as i64.
    Value positions;
    /// False for the repeats. It is missing if the block has all the rows, and no others.
    std::optional<Value> is_valid;

    /// The block's part of a tensor that has all the rows along `axis`.
    [[nodiscard]] Value take(const Value& x, std::int64_t axis) const;
    /// A part that has the block's rows along `axis`, with zeros for the repeats.
    [[nodiscard]] Value without_repeats(const Value& x, std::int64_t axis) const;
  };
  /// Takes the carry and then the constants. Gives the next carry, and then any parts of results.
  using Body = std::function<std::vector<Value>(const Block& block, const std::vector<Value>&)>;

  /// Each row needs `row_elements` temporaries of `dtype`. Guards whether there is a loop.
  Blocks(ir::SymInt rows, const ir::SymInt& row_elements, DType dtype, const ir::Target& target);

  [[nodiscard]] bool is_whole() const { return !block_rows_; }

  /// Gives the last carry, and then each result with its parts joined along its last axis but one.
  [[nodiscard]] std::vector<Value> run(const Body& body, const std::vector<Value>& carry,
                                       const std::vector<Value>& constants) const;

 private:
  ir::SymInt rows_;
  std::optional<std::int64_t> block_rows_;
};

}  // namespace frit::passes::gpu
