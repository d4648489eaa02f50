#pragma once

#include <frit/error.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/program/boundary.h"
#include "ir/program/launch.h"
#include "ir/program/library_call.h"
#include "ir/sizes/sym_int.h"

namespace frit::ir {

struct LoopNest;

/// Memory that steps read and write.
struct Buffer {
  enum class Kind : std::uint8_t { input, destination, temporary };
  Kind kind = Kind::temporary;
  /// The number of the input, of the destination, or of the arena slot.
  std::size_t index = 0;
  /// Bytes to element 0 from the start of a slot, or of a destination that a temporary borrows.
  SymInt origin;
};

using Step = std::variant<Launch, LibraryCall>;

inline bool joins_previous(const Step& step) {
  const auto* library_call = std::get_if<LibraryCall>(&step);
  return library_call != nullptr && library_call->matmul() != nullptr &&
         library_call->matmul()->joins_previous;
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
