#pragma once

#include <frit/error.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/boundary.h"
#include "ir/sym_int.h"

namespace frit::ir {

struct LoopNest;

using BufferId = std::uint32_t;

/// Memory that steps read and write.
struct Buffer {
  enum class Kind : std::uint8_t { input, destination, temporary };
  Kind kind = Kind::temporary;
  /// The number of the input, of the destination, or of the arena slot.
  std::size_t index = 0;
  /// Bytes from the start of a slot to element 0, which a negative stride puts further in.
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
  /// The kernel takes any range of [0, items).
  SymInt items;
  /// Roughly the instructions in one item, from which the grain is chosen.
  SymInt item_cost;
  SymInt scratch_bytes;
};

/// A batch of matrices in a buffer. There is a stride for each batch axis, then rows and columns.
struct Matrices {
  BufferId buffer = 0;
  SymInt offset;
  Shape strides;
};

/// result = left * right, in f32 or f64. The result is contiguous.
struct Product {
  DType dtype = DType::f32;
  Shape batch;
  SymInt rows;
  SymInt columns;
  SymInt depth;
  Matrices left;
  Matrices right;
  Matrices result;
};

using Step = std::variant<Launch, Product>;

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
