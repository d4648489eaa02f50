#pragma once

#include <frit/dtype.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/ops/call.h"
#include "ir/ops/subgraph.h"
#include "ir/program/launch.h"
#include "ir/sizes/guards.h"
#include "ir/types/window.h"

namespace frit::ir {

/// A tensor in a buffer.
struct Strided {
  BufferId buffer = 0;
  SymInt offset;
  Shape strides;
};

/// A pointwise kernel that a library call runs on a tile of values while the tile is in cache.
struct FusedKernel {
  static constexpr std::size_t most_buffers = 16;
  /// What the matmul lends it, for the tiles that it transposes.
  static constexpr std::int64_t scratch_bytes = 65536;

  Launch launch;
  /// Which of the kernel's buffers holds the tiles. Only the part that belongs to the items at hand
  /// exists, in the matmul's own memory. The launch names some other buffer in its place.
  std::size_t tile = 0;
  std::int64_t tile_columns = 1;
};

/// Finishes the sums of a matmul, which it reads in rows of `tile_columns`. The matmul's rows fall
/// into bands, and the items are [tile of columns, band, tile of rows in the band].
struct Epilogue : FusedKernel {
  std::int64_t tile_rows = 1;
  /// Only tiles of several rows need bands, at whose ends they stop.
  std::optional<SymInt> band_rows;
};

/// A right operand whose elements are `((code ^ flipped_bits) - zero) * scale` in f32. The codes of
/// a column are adjacent, and a byte holds the earlier of two nibbles in its low bits.
struct QuantizedColumns {
  /// K is a multiple of this, and so is a group of codes that share a scale.
  static constexpr std::int64_t step = 32;

  /// One of the prologue's buffers, and the number of the first element in it.
  struct Source {
    std::size_t buffer = 0;
    std::int64_t offset = 0;
  };

  Source codes;
  std::optional<Source> scales;
  /// 0 if all columns share one scale, or have none.
  std::int64_t scales_per_column = 0;
  int bits = 8;
  std::int64_t flipped_bits = 0;
  std::int64_t zero = 0;
};

/// A left and a right matrix multiplied. A GPU's matmuls have only the three sizes.
struct Matmul {
  static constexpr std::size_t most_joined = 4;

  /// The groups of a prim.grouped_matmul, whose last operand says where they end.
  struct Segments {
    SymInt count;
    /// Whether they divide K, and not M.
    bool divide_k = false;
  };

  /// An M by K matrix is multiplied by a K by N one.
  SymInt m;
  SymInt n;
  SymInt k;

  /// The operands' dtypes, where they are narrower than the sums. If the left one is, the matmul
  /// uses dot-product instructions.
  std::optional<DType> narrow_left;
  std::optional<DType> narrow_right;
  /// The right operand is in panels: see prim.packed_matmul.
  bool is_packed = false;
  /// If there are windows, this is a prim.packed_convolution, and has its operands.
  Windows windows;
  std::int64_t groups = 1;
  bool is_transposed = false;
  /// Whether the last operand holds the filters again, after Winograd's transform.
  bool has_winograd_panels = false;
  /// Computes the right operand, such as dequantised weights, so that it is never stored whole.
  /// Each item is a matrix of K by `tile_columns`, and the operand has the strides of those.
  std::optional<FusedKernel> prologue;
  /// What the prologue computes, if microkernels can unpack that themselves.
  std::optional<QuantizedColumns> quantized;
  /// The library call's result is then what this stores, in any layout.
  std::optional<Epilogue> epilogue;
  /// It runs at the same time as the step before it, which is also a matmul.
  bool joins_previous = false;
  /// A grouped matmul has no prologue or epilogue, and joins no other.
  std::optional<Segments> segments;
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
    bool gives_statistics = false;
    /// Set if `allowed` has one element for each block of so many queries and keys. The fill is
    /// then -inf.
    std::optional<std::array<std::int64_t, 2>> blocks;
  };
  Rules rules;
  SymInt key_heads;
  SymInt queries;
  SymInt keys;
  SymInt width;
  SymInt value_width;
  /// All of the results, in any layout. Those that nothing reads, but for the first, are left out.
  std::array<std::optional<Strided>, 3> results;
  /// The dtype of the keys and values, where they are halves and the queries are f32.
  std::optional<DType> narrow_keys;
  /// Scheduling turns the function into the kernel. The last operands are what it captures.
  std::optional<Subgraph> score_function;
  /// Its items are [batch..., tile of queries, key], and each maps a line of dot products in place.
  std::optional<FusedKernel> score_kernel;
};

/// prim.bind_size. It checks the guards that were waiting for the symbol, and allocates the memory
/// whose size was. The result is never stored.
struct BindSize {
  int symbol = 0;
  std::vector<Guard> guards;
};

/// A primitive that the runtime runs on whole arrays, as eager mode does: a factorisation, a solve
/// or an FFT. Its batch axes are among those of its operands, and the library call has none.
struct CustomCall {
  /// For people, such as "cholesky".
  std::string name;
  /// Only the dtypes and sizes of these types count.
  Call<TensorType> call;
  std::vector<TensorType> result_types;
  /// All of them, in any layout.
  std::vector<Strided> results;
};

struct Step;

/// Finished steps, such as those of a loop, which the passes between lowering and scheduling treat
/// as one library call. Its operands name the buffers that it reads. No program holds one.
struct Compound {
  std::shared_ptr<const std::vector<Step>> steps;
  std::vector<BufferId> writes;
};

/// Work for which the runtime has code of its own, done once for each element of a batch.
struct LibraryCall {
  std::variant<Matmul, Sort, BindSize, Attention, CustomCall, Compound> work;
  /// The dtype in which it computes. For attention it is that of the queries and the results.
  DType dtype = DType::f32;
  Shape batch;
  /// The batch axes come first in each.
  std::vector<Strided> operands;
  /// Filled in row-major order.
  BufferId result = 0;

  /// Null unless this step is a matmul.
  [[nodiscard]] const Matmul* matmul() const { return std::get_if<Matmul>(&work); }

  [[nodiscard]] std::vector<BufferId> reads() const {
    std::vector<BufferId> buffers;
    buffers.reserve(operands.size());
    for (const Strided& operand : operands) {
      buffers.push_back(operand.buffer);
    }
    if (const Matmul* own = matmul(); own != nullptr && own->epilogue) {
      for (const BufferId buffer : own->epilogue->launch.buffers) {
        if (buffer != result) {
          buffers.push_back(buffer);
        }
      }
    }
    if (const Matmul* own = matmul(); own != nullptr && own->prologue) {
      const std::vector<BufferId>& sources = own->prologue->launch.buffers;
      buffers.insert(buffers.end(), sources.begin(), sources.end());
    }
    return buffers;
  }

  [[nodiscard]] std::vector<BufferId> writes() const {
    if (const auto* compound = std::get_if<Compound>(&work)) {
      return compound->writes;
    }
    std::vector<BufferId> buffers{result};
    if (const auto* attention = std::get_if<Attention>(&work)) {
      for (const std::optional<Strided>& each : attention->results) {
        if (each && each->buffer != result) {
          buffers.push_back(each->buffer);
        }
      }
    }
    if (const auto* custom = std::get_if<CustomCall>(&work)) {
      for (const Strided& each : std::span(custom->results).subspan(1)) {
        buffers.push_back(each.buffer);
      }
    }
    return buffers;
  }
};

}  // namespace frit::ir
