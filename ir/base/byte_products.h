#pragma once

#include "ir/base/target.h"

// How a CPU multiplies bytes.
namespace frit::ir {

/// Whether an instruction adds four products of bytes to a sum of 32 bits.
inline bool has_byte_dot_products(const Target& target) {
  return target.has(Target::Feature::avx512_vnni) || target.has(Target::Feature::avx_vnni);
}

/// Whether the best that it has is one that adds two products in 16 bits, and saturates.
inline bool saturates_byte_products(const Target& target) {
  return !has_byte_dot_products(target) && target.has(Target::Feature::avx2) &&
         target.vector_bytes >= 32;
}

}  // namespace frit::ir
