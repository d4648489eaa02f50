#pragma once

#include <frit/compare.h>

#include "frontend/variant_cache.h"

namespace frit::frontend {

inline constexpr double default_search_seconds = 120;

/// Runs the variant that `prepare` gives against the body. What `prepare` raises counts as raised
/// by the compiled side. After a mismatch, the search for its cause starts nothing new once
/// `search_seconds` have passed; with 0 there is none.
Report compare_variant(const std::function<VariantCache::Match()>& prepare,
                       const detail::Body& body, const detail::Leaves& arguments,
                       const Tolerance& tolerance, int threads,
                       double search_seconds = default_search_seconds);

}  // namespace frit::frontend
