#pragma once

#include <frit/compare.h>

#include "frontend/variant_cache.h"

namespace frit::frontend {

/// Runs the variant that `prepare` gives against the body. What `prepare` raises counts as raised
/// by the compiled side.
Report compare_variant(const std::function<VariantCache::Match()>& prepare,
                       const detail::Body& body, const detail::Leaves& arguments,
                       const Tolerance& tolerance, int threads);

}  // namespace frit::frontend
