#pragma once

#include <cstddef>
#include <memory>

namespace frit::runtime {

/// As `allocate`, for what a call drops before it returns. Each thread keeps a few small blocks for
/// this, so that a warm call neither allocates nor locks.
std::shared_ptr<std::byte> allocate_temporary(std::size_t bytes);

}  // namespace frit::runtime
