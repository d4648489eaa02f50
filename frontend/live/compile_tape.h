#pragma once

#include <cstddef>
#include <span>

#include "frontend/compile/variant_cache.h"
#include "frontend/live/tape.h"

namespace frit::frontend::live {

/// Traces the tape's steps, and compiles them to a variant that has a script. Captured tensors
/// become further arguments, and so does each number that differs from its counterpart in one of
/// the `earlier` variants. After `x * 0.5`, the tape of `x * 0.25` gives `x * number0`.
///
/// `example` holds the call's own arguments, and `frozen` the positions of the inputs to freeze.
Variant compile_tape(const Tape& tape, const detail::Leaves& example, const Options& options,
                     VariantCache::Variants earlier, std::span<const std::size_t> frozen);

}  // namespace frit::frontend::live
