#pragma once

#include <frit/error.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/program/boundary.h"
#include "ir/sizes/sym_int.h"
#include "ir/types/window.h"

namespace frit::ir {

struct LoopNest;

using BufferId = std::uint32_t;

/// Memory that steps read and write.
struct Buffer {
  enum class Kind : std::uint8_t { input, destination, temporary };
  Kind kind = Kind::temporary;
  /// The number of the input, of the destination, or of the arena slot.
  std::size_t index = 0;
  /// Bytes to element 0 from the start of a slot, or of a destination that a temporary borrows.
  SymInt origin;
};

/// The error to raise when a check in a kernel fails. See prim.check.
struct Failure {
  std::string message;
  std::optional<SymInt> limit;
};

/// One call of a generated kernel.
struct Launch {
  std::size_t kernel = 0;
  std::vector<BufferId> buffers;
  /// The values of the kernel's own symbols.
  Shape sizes;
  std::vector<Failure> failures;
  /// A CPU kernel takes any range of [0, items). On a GPU an item is one block's work, and the
  /// blocks stride over the items, so that a grid of any size from 1 to `items` is right.
  SymInt items;
  /// Roughly the instructions in one item, from which the grain is chosen.
  SymInt item_cost;
  /// For each thread of a CPU, or each block of a GPU's grid. There it is a multiple of 16.
  SymInt scratch_bytes;
  /// The threads in each block of a GPU's grid.
  int block_threads = 0;
  /// It does the work of the launch before it, for the sizes at which that has no items.
  bool is_alternative = false;
};

/// A tensor in a buffer.
struct Strided {
  BufferId buffer = 0;
  SymInt offset;
  Shape strides;
};

/// A pointwise kernel that finishes each tile of a product while it is in cache. The product's rows
/// fall into bands, and the items are [tile of columns, band, tile of rows in the band].
struct Epilogue {
  static constexpr std::size_t most_buffers = 16;
  /// What the product lends it, for the tiles that it transposes.
  static constexpr std::int64_t scratch_bytes = 65536;

  Launch launch;
  /// Which of the kernel's buffers holds the sums, in rows of `tile_columns`. Only the rows of the
  /// items at hand exist. The launch names the result in its place.
  std::size_t sums = 0;
  std::int64_t tile_rows = 1;
  std::int64_t tile_columns = 1;
  /// Only tiles of several rows need bands, at whose ends they stop.
  std::optional<SymInt> band_rows;
};

/// A left and a right matrix multiplied. A GPU's products have only the three sizes.
struct Product {
  static constexpr std::size_t most_joined = 4;

  SymInt rows;
  SymInt columns;
  SymInt depth;

  /// The right matrix's dtype, if it is a half.
  std::optional<DType> narrow_right;
  /// The right operand is in panels: see prim.packed_matmul.
  bool is_packed = false;
  /// If there are windows, this is a prim.convolution, and has its operands.
  Windows windows;
  std::int64_t groups = 1;
  bool is_transposed = false;
  /// The routine's result is then what this stores, in any layout.
  std::optional<Epilogue> epilogue;
  /// It runs at the same time as the step before it, which is also a product.
  bool joins_previous = false;
};

/// prim.sort, of a row of keys.
struct Sort {
  SymInt length;
  SymInt count;
};

/// prim.attention or its backward, with their operands. The last batch axis is the query heads.
struct Attention {
  /// What does not depend on sizes. See the primitive.
  struct Rules {
    enum class Bias : std::uint8_t { none, real, boolean };
    Bias bias = Bias::none;
    /// Set if there is an operand `allowed`.
    std::optional<double> fill;
    bool is_causal = false;
    std::optional<double> scale;
    bool zeroes_masked_rows = true;
    bool is_backward = false;
  };
  Rules rules;
  SymInt key_heads;
  SymInt queries;
  SymInt keys;
  SymInt width;
  SymInt value_width;
  /// All of the results, in any layout. Those that nothing reads, but for the first, are left out.
  std::array<std::optional<Strided>, 3> results;
};

/// Work for which the runtime has code of its own, done once for each element of a batch.
struct Routine {
  std::variant<Product, Sort, Attention> work;
  /// Of the operands.
  DType dtype = DType::f32;
  Shape batch;
  /// The batch axes come first in each.
  std::vector<Strided> operands;
  /// Filled in row-major order.
  BufferId result = 0;

  /// Null for other work.
  [[nodiscard]] const Product* product() const { return std::get_if<Product>(&work); }

  [[nodiscard]] std::vector<BufferId> reads() const {
    std::vector<BufferId> buffers;
    buffers.reserve(operands.size());
    for (const Strided& operand : operands) {
      buffers.push_back(operand.buffer);
    }
    if (const Product* own = product(); own != nullptr && own->epilogue) {
      for (const BufferId buffer : own->epilogue->launch.buffers) {
        if (buffer != result) {
          buffers.push_back(buffer);
        }
      }
    }
    return buffers;
  }

  [[nodiscard]] std::vector<BufferId> writes() const {
    std::vector<BufferId> buffers{result};
    if (const auto* attention = std::get_if<Attention>(&work)) {
      for (const std::optional<Strided>& each : attention->results) {
        if (each && each->buffer != result) {
          buffers.push_back(each->buffer);
        }
      }
    }
    return buffers;
  }
};

using Step = std::variant<Launch, Routine>;

inline bool joins_previous(const Step& step) {
  const auto* routine = std::get_if<Routine>(&step);
  return routine != nullptr && routine->product() != nullptr && routine->product()->joins_previous;
}

/// A compiled function, short of machine code.
struct Program {
  Boundary boundary;
  std::vector<Buffer> buffers;
  /// The arena's slots. Each holds temporaries that are never live together, and is as many bytes
  /// as the largest of them.
  std::vector<SymInt> slot_bytes;
  /// No two are the same.
  std::vector<std::shared_ptr<const LoopNest>> kernels;
  std::vector<Step> steps;
};

/// The launch list and the loops of each kernel.
std::string to_string(const Program& program);

}  // namespace frit::ir
