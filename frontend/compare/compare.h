#pragma once

#include <frit/compare.h>

#include "frontend/compile/variant_cache.h"

namespace frit::frontend {

inline constexpr double default_search_seconds = 120;

/// The variant that a call would run, which is null if the call is past `max_variants` and would
/// run eagerly.
VariantCache::Match match_for_call(VariantCache& cache, const detail::Body& body,
                                   const detail::Leaves& arguments);

/// Runs the variant that `prepare` gives against the body. What `prepare` raises counts as raised
/// by the compiled side, and with no variant that side runs the body too. After a mismatch, the
/// search for its cause starts nothing new once `search_seconds` have passed; with 0 there is none.
/// The variant's last `hidden_results` tensors are not among the body's, and are not compared.
Report compare_variant(const std::function<VariantCache::Match()>& prepare,
                       const detail::Body& body, const detail::Leaves& arguments,
                       const Tolerance& tolerance, int threads,
                       double search_seconds = default_search_seconds,
                       std::size_t hidden_results = 0);

}  // namespace frit::frontend
