#pragma once

#include <optional>
#include <span>

#include "frontend/compile/variant_cache.h"

namespace frit::frontend {

/// A variant's code assumes that what it writes overlaps no other input. For a call in which it
/// does, the traced graph is compiled again, with the inputs that overlap as views of one.
struct MergedCall {
  /// One of the variants in `Variant::merged`.
  VariantCache::Match match;
  detail::Leaves arguments;
};

/// Gives nothing if the call must run op by op: it is on a GPU, or the inputs that overlap differ
/// in dtype, or have memory between them that belongs to none.
std::optional<MergedCall> merge_overlaps(const Variant& variant, const Inputs& inputs,
                                         std::span<const std::int64_t> symbols);

/// The variant's results, from those of the merged call.
detail::Leaves results_of(const Variant& variant, const Inputs& inputs,
                          std::span<const std::int64_t> symbols, detail::Leaves merged);

}  // namespace frit::frontend
